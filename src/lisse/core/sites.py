"""Sites: where the perturbation is added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lisse.core.containers import Key, is_float_array
from lisse.core.hugging_face import is_encoder_decoder
from lisse.core.inputs import Inputs, is_example_list


class ResolvedSite(NamedTuple):
    """A site in one model: the inputs at `input_keys`, or else the output of each call of `modules`.

    Attributes:
        output_keys: the entries to perturb, if a module returns several tensors.
        mask: the attention mask of the first perturbed tensor.
        token_ids: the inputs that hold token ids, each with its attention mask.
        unmatched_call_limit: a call that receives none of `token_ids` is perturbed only while fewer than
            this many tensors have been. None for no limit.
    """

    input_keys: tuple[Key, ...] = ()
    modules: tuple[nn.Module, ...] = ()
    output_keys: tuple[Key, ...] = ()
    mask: Tensor | None = None
    token_ids: Sequence[tuple[Tensor, Tensor | None]] = ()
    unmatched_call_limit: int | None = None


@dataclass(frozen=True, kw_only=True)
class Site(ABC):
    """The tensors to perturb, described without a model. Each gets its own r, within its own ball.

    Args:
        batch_dim: the axis of the perturbed tensors that runs over examples; 1 for time-first data.
    """

    batch_dim: int = 0

    @abstractmethod
    def resolve(self, root: nn.Module | None, inputs: Inputs) -> ResolvedSite:
        """Find the site. `root` is the model without its wrappers, or None for a plain function."""


@dataclass(frozen=True)
class Input(Site):
    """An input of the model, by name or position, or a list of such keys for several inputs.

    Without a `key` it is the only dense floating-point input that is not a mask. An input that is a list
    of tensors, such as a detector's images, holds one example in each.
    """

    key: Key | Sequence[Key] | None = None

    def resolve(self, root: nn.Module | None, inputs: Inputs) -> ResolvedSite:
        if self.key is not None:
            valid_keys = [
                key for key, value in inputs.values.items() if is_float_array(value) or is_example_list(value)
            ]
            keys = _list_keys(self.key)
            if not keys or not all(key in valid_keys for key in keys):
                raise ValueError(
                    f"{self.key!r} is not among the floating-point inputs, which are {valid_keys}."
                )
            return ResolvedSite(keys)
        features = inputs.get_features()
        if len(features) > 1:  # a block of no columns has nothing to perturb
            features = {key: value for key, value in features.items() if _has_entries(value)} or features
        if not features:
            raise ValueError(
                "The inputs hold no dense floating-point tensor to perturb. For token ids pass "
                "at=lisse.Embeddings(); otherwise convert them with .float() or .to_dense()."
            )
        if len(candidates := list(features)) > 1:
            hint = "" if inputs.by_name else " If they are one argument, a list of images, pass (images,)."
            raise ValueError(
                f"Any of the inputs {candidates} could be perturbed. Choose one with at=lisse.Input(key), "
                f"or all with at=lisse.Input({candidates}).{hint}"
            )
        return ResolvedSite(tuple(candidates))


@dataclass(frozen=True)
class Layer(Site):
    """The output of each call of a submodule, given by its name in `named_modules()` or as the module.

    Args:
        key: the entry, or a list of entries, if the layer returns several floating-point tensors. torch's
            recurrent and attention layers need none: their output sequence is perturbed.
    """

    name: str | nn.Module
    _: KW_ONLY
    key: Key | Sequence[Key] | None = None

    def resolve(self, root: nn.Module | None, inputs: Inputs) -> ResolvedSite:
        module = _get_submodule(root, self.name)
        default_keys = (0,) if isinstance(module, nn.RNNBase | nn.MultiheadAttention) else ()
        keys = default_keys if self.key is None else _list_keys(self.key)
        return ResolvedSite(modules=(module,), output_keys=keys)


@dataclass(frozen=True)
class Embeddings(Site):
    """The word vectors, as they leave the embedding table, without those that `attention_mask` hides.

    The tables are those of `get_input_embeddings()`, or else each `nn.Embedding` that is fed an integer
    input. Every look-up is perturbed, as in both towers of a Siamese network, except the decoder's in a
    Hugging Face encoder-decoder. If the inputs hold `inputs_embeds`, those are perturbed.

    Args:
        name: the table's name or module, where it cannot be found that way.
        or_input: perturb the input itself when it holds no token ids, or the model no table.
    """

    name: str | nn.Module | None = None
    _: KW_ONLY
    or_input: bool = False

    def resolve(self, root: nn.Module | None, inputs: Inputs) -> ResolvedSite:
        tensors = inputs.get_tensors()
        mask = self._orient(tensors.get("attention_mask"))
        if "inputs_embeds" in tensors:
            return ResolvedSite(("inputs_embeds",), mask=mask)
        token_ids = [(ids, self._orient(ids_mask)) for ids, ids_mask in inputs.list_token_ids()]
        modules = [] if root is None else list(root.modules())
        limit = 1 if inputs.has_decoder_inputs() or any(map(is_encoder_decoder, modules)) else None
        if self.name is not None:
            tables: Sequence[nn.Module] = [_get_submodule(root, self.name)]
        elif self.or_input and not token_ids:
            tables = []
        else:
            _require_module(root)
            embeddings = [module for module in modules if isinstance(module, nn.Embedding)]
            if not (tables := _find_declared_tables(modules, embeddings)):
                tables, limit = embeddings, 0 if len(embeddings) > 1 and token_ids else limit
        if not tables and self.or_input:
            return Input().resolve(root, inputs)._replace(mask=mask)
        if not tables:
            raise ValueError("The model has no nn.Embedding. Pass at=lisse.Input() or at=lisse.Layer(name).")
        return ResolvedSite(modules=tuple(tables), mask=mask, token_ids=token_ids, unmatched_call_limit=limit)

    def _orient(self, mask: Tensor | None) -> Tensor | None:
        return mask.transpose(0, 1) if mask is not None and self.batch_dim == 1 else mask


def _list_keys(key: Key | Sequence[Key]) -> tuple[Key, ...]:
    return tuple(dict.fromkeys(key)) if isinstance(key, (tuple, list)) else (key,)  # type: ignore[return-value]


def _has_entries(value: Tensor | Sequence[Tensor]) -> bool:
    return not isinstance(value, Tensor) or value.numel() > 0


def _find_declared_tables(modules: list[nn.Module], embeddings: list[nn.Embedding]) -> list[nn.Module]:
    """Return the tables that the model declares, and those tied to them, which T5 and BART really call."""
    declared = [table for module in modules if (table := _get_declared_table(module)) is not None]
    # An image tower declares its patch projection.
    declared = declared[:1] + [
        table for table in declared[1:] if any(isinstance(part, nn.Embedding) for part in table.modules())
    ]
    weight_ids = {id(weight) for table in declared for weight in table.parameters()}
    tables = dict.fromkeys([*declared, *(table for table in embeddings if id(table.weight) in weight_ids)])
    # LoRA wraps a table in another, and one look-up must not be perturbed twice.
    nested = {part for table in tables for part in table.modules() if part is not table}
    return [table for table in tables if table not in nested]


def _get_declared_table(module: nn.Module) -> nn.Module | None:
    with suppress(NotImplementedError):
        if callable(getter := getattr(module, "get_input_embeddings", None)):
            return table if isinstance(table := getter(), nn.Module) else None
    return None


def _require_module(root: nn.Module | None) -> nn.Module:
    if root is None:
        raise ValueError(
            "A layer cannot be looked up inside a plain function. Pass the nn.Module as the model, or give "
            "the site the layer itself, as in lisse.Layer(net.hidden) or lisse.Embeddings(net.words)."
        )
    return root


def _get_submodule(root: nn.Module | None, name: str | nn.Module) -> nn.Module:
    if isinstance(name, nn.Module):
        return name
    root = _require_module(root)
    if isinstance(root, torch.jit.ScriptModule):
        raise ValueError("TorchScript hides its layers. Pass the original module, or use at=lisse.Input().")
    try:
        return root.get_submodule(name)
    except AttributeError:
        names = [layer_name for layer_name, _ in root.named_modules() if layer_name]
        listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        raise ValueError(f"The model has no layer named {name!r}. It has: {listed}.") from None
