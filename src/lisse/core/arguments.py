"""The arguments of one call of a loss, prepared for the engine."""

from typing import Any

from lisse.core.containers import map_tensors
from lisse.core.forward_runner import ForwardRunner, Model, list_modules
from lisse.core.grad_mode import clone_inference_tensor
from lisse.core.hugging_face import shift_causal_target
from lisse.core.inputs import Inputs
from lisse.core.objective_builder import ObjectiveBuilder, ObjectiveSettings
from lisse.core.sites import Site


class CallArguments:
    """Create it with gradients enabled.

    Args:
        needs_labels: the loss uses `target`, or without one the model's own loss.
        is_training: the caller had gradients enabled.
    """

    def __init__(
        self,
        model: Model,
        inputs: Inputs,
        target: Any,
        clean: Any,
        mask: Any,
        weight: Any,
        *,
        needs_labels: bool,
        is_training: bool,
    ) -> None:
        self.model, self.modules, self.is_training = model, list_modules(model), is_training
        if needs_labels and target is None:
            inputs = inputs.include_labels()
        elif inputs.by_name:
            inputs = inputs.include_decoder_inputs(self.modules, target)
        if needs_labels:
            ids = inputs.values.get("input_ids" if inputs.by_name else 0)
            target = shift_causal_target(self.modules, ids, target)
        self.inputs = inputs.map(clone_inference_tensor)
        self.clean_forward: Model | None = clean if callable(clean) else None
        clean = None if callable(clean) else clean
        self.target, self.clean, self.mask, self.weight = [
            None if value is None else map_tensors(clone_inference_tensor, value)
            for value in (target, clean, mask, weight)
        ]

    def create_runner(self, site: Site | None) -> ForwardRunner:
        has_clean_forward = self.clean_forward is not None
        return ForwardRunner(self.model, self.modules, self.inputs, site, has_clean_forward=has_clean_forward)

    def create_objective(self, settings: ObjectiveSettings) -> ObjectiveBuilder:
        return ObjectiveBuilder(settings, self.target, self.weight, self.inputs.get_output_attention_mask())
