"""What a Hugging Face model and its batches mean: where to perturb, what the logits are, what counts."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from lisse.core.heads import IGNORED_TARGET, Bernoulli, Categorical, Gaussian, Head
from lisse.core.hugging_face import shift_causal_target
from lisse.core.sites import Embeddings, Input, Layer, Site

Batch = Mapping[str, Any]

DEFAULT_SITES = (Input(), Embeddings(or_input=True))
HEADS: dict[str | None, Head] = {
    "regression": Gaussian(),
    "single_label_classification": Categorical(),
    "multi_label_classification": Bernoulli(),
}


class Task:
    """Read from the model, without its wrappers, and from one labeled batch.

    Args:
        has_custom_loss: the Trainer has a `compute_loss_func` or overrides `compute_loss`.
    """

    def __init__(
        self, model: Any, label_names: Sequence[str], example: Batch, *, has_custom_loss: bool
    ) -> None:
        self._model, self._example, self._has_custom_loss = model, example, has_custom_loss
        self.label_names = [*label_names, "labels", "shift_labels"]
        generates = hasattr(model, "can_generate") and model.can_generate()
        self.is_seq2seq = bool(generates and self._setting("is_encoder_decoder"))
        # Nothing predicts a causal model's first label, unless a tuned prompt stands before it.
        has_prompt = getattr(model, "peft_type", None) in ("PROMPT_TUNING", "P_TUNING")
        self._skips_first_label = generates and not self.is_seq2seq and not has_prompt

    def labels(self, batch: Batch) -> dict[str, Any]:
        return {name: batch[name] for name in self.label_names if name in batch}

    def features(self, batch: Batch) -> dict[str, Any]:
        return {name: value for name, value in batch.items() if name not in self.label_names}

    def site(self, given: Site) -> Site:
        """The word vectors, or else the pixels or samples, unless the user chose a site."""
        if given in DEFAULT_SITES:
            name = getattr(self._model, "main_input_name", "input_ids")
            main = self._example.get(name)
            is_continuous = isinstance(main, Tensor) and main.is_floating_point()
            if is_continuous and name != "inputs_embeds":
                return Input(name)
            is_time_first = self._setting("model_type") == "xlnet"
            return Embeddings(or_input=True, batch_dim=int(is_time_first))
        if isinstance(given, Layer | Embeddings) and isinstance(given.name, str):
            return replace(given, name=self._model.get_submodule(given.name))
        return given

    def word_table(self) -> nn.Module | None:
        try:
            table: nn.Module = self._model.get_input_embeddings()
        except (AttributeError, NotImplementedError):
            return None
        return table

    def head(self) -> Head:
        """The head that the model's own loss implies."""
        target = self._target(self._example)
        if target is None:
            return Categorical()
        if not target.is_floating_point():
            if self.is_seq2seq or self._has_label_per_token():
                return Categorical()
            if target.ndim == 3 and "pixel_values" in self._example:
                return Categorical(dim=1)
        if head := HEADS.get(self._setting("problem_type")):
            return head
        if target.numel() == len(target) or self._setting("num_labels") == 1:
            return Gaussian() if target.is_floating_point() else Categorical()
        if self._has_custom_loss or self._setting("num_labels") is None:
            raise ValueError(
                "Several labels per row are ambiguous under a loss of your own. Give the adversarial loss "
                "head=lisse.Categorical() for class probabilities, head=lisse.Bernoulli() for several "
                "classes at once, or head=lisse.Gaussian() for regression."
            )
        return Bernoulli() if target.is_floating_point() else Categorical()

    def count_labels(self, batch: Batch) -> Tensor:
        """How many losses the clean loss is the mean of."""
        target = batch.get("shift_labels", self._target(batch))
        if target is None:
            return _count_rows(batch)
        if target.is_floating_point():
            return torch.tensor(target.numel())
        if self._skips_first_label and "shift_labels" not in batch:
            if self._has_custom_loss:  # unlike the model's own, it may take labels that the caller shifted
                target = shift_causal_target(list(self._model.modules()), batch.get("input_ids"), target)
            else:
                target = target[..., 1:]
        counted: Tensor = target != IGNORED_TARGET
        return counted.sum()

    def count_outputs(self, batch: Batch) -> Tensor:
        """How many rows or tokens a term without labels is the mean over."""
        if (weight := self.decoder_weight(batch)) is not None:
            return weight.count_nonzero()
        if not self._has_label_per_token():
            return _count_rows(batch)
        ids, mask = batch["input_ids"], batch.get("attention_mask")
        if isinstance(mask, Tensor) and mask.shape == ids.shape:
            return mask.count_nonzero()
        return torch.tensor(ids.numel())

    def decoder_weight(self, batch: Batch) -> Tensor | None:
        """1 for a token of an encoder-decoder's output, and 0 for padding."""
        if not self.is_seq2seq:
            return None
        weight: Tensor | None = batch.get("decoder_attention_mask")
        if weight is not None:
            return weight
        if "labels" in batch:
            return torch.ne(batch["labels"], IGNORED_TARGET)
        return torch.ones_like(batch["decoder_input_ids"])

    def predictions(self, outputs: Any, inputs: Batch) -> Any:
        """The model's outputs in a form that a head reads."""
        if isinstance(outputs, tuple) and isinstance(outputs[0], Tensor) and outputs[0].ndim == 0:
            return outputs[1:]  # the loss came first
        if not isinstance(outputs, Mapping) or "input_ids" not in inputs:
            return outputs
        own_tokens = slice(-inputs["input_ids"].shape[-1], None)  # prompt tuning puts others before them
        if "start_logits" in outputs:  # an answer's start and its end are each a choice among the tokens
            logits = torch.stack([outputs["start_logits"], outputs["end_logits"]], 1)[..., own_tokens]
            if (mask := inputs.get("attention_mask")) is not None:
                logits = logits.masked_fill(mask[:, None] == 0, -math.inf)
            return {"logits": logits}
        if "logits" in outputs and not self.is_seq2seq and self._has_label_per_token():
            return {**outputs, "logits": outputs["logits"][:, own_tokens]}
        return outputs

    def check_runs_without_labels(self) -> None:
        for name, parameter in inspect.signature(self._model.forward).parameters.items():
            if name in self.label_names and parameter.default is parameter.empty:
                raise ValueError(
                    f"This loss runs the model without labels, but its forward requires {name!r}. Give that "
                    "argument a default of None, and return the logits either way."
                )

    def _has_label_per_token(self) -> bool:
        target, ids = self._target(self._example), self._example.get("input_ids")
        if target is None or ids is None or target.shape != ids.shape:
            return False
        # A text may happen to have as many tokens as there are classes.
        is_multiple = (
            target.is_floating_point() or self._setting("problem_type") == "multi_label_classification"
        )
        return not (is_multiple and target.shape[-1] == self._setting("num_labels"))

    def _setting(self, name: str) -> Any:
        return getattr(getattr(self._model, "config", None), name, None)

    def _target(self, batch: Batch) -> Tensor | None:
        return next((value for value in self.labels(batch).values() if isinstance(value, Tensor)), None)


def _count_rows(batch: Batch) -> Tensor:
    return torch.tensor(next(len(value) for value in batch.values() if isinstance(value, Tensor)))
