"""From an ensemble's outputs to probabilities, classes and labels."""

from dataclasses import dataclass

import numpy as np

from lisse.arrays import Array
from lisse.ensemble.predictors import CalibratedEnsemble
from lisse.ensemble.tasks import unflatten
from lisse.preprocessing.tags import TagContainer, TagStyle


@dataclass(frozen=True)
class ClassDecider:
    ensemble: CalibratedEnsemble
    classes: Array
    class_weights: Array
    tag_style: TagStyle | None

    def to_probabilities(self, outputs: Array, novelty: Array | None = None) -> Array:
        """(rows, groups, classes), by Bayes' rule. The more novel a row, the nearer to uniform they are."""
        weighted = unflatten(self.ensemble.task, outputs) * self.class_weights
        probabilities: Array = weighted / weighted.sum(-1, keepdims=True)
        if novelty is not None:
            probabilities += novelty[:, None, None] * (1 / probabilities.shape[-1] - probabilities)
        return probabilities

    def decide(self, outputs: Array, novelty: Array | None = None) -> tuple[Array, Array]:
        """The label of each row, and its probability."""
        probabilities = self.to_probabilities(outputs)
        values = self.ensemble.choose_classes(probabilities)
        if self.tag_style and self.tag_style.empty_text is None:
            values[np.arange(len(values)), probabilities[..., 1].argmax(1)] = 1
        return values, np.take_along_axis(
            self.to_probabilities(outputs, novelty), values[..., None], -1
        ).prod(1)

    def to_public(self, probabilities: Array) -> Array:
        return probabilities[..., 1] if self.tag_style else probabilities[:, 0]

    def to_labels(self, values: Array) -> Array:
        """In the form of the y that was fitted."""
        match self.tag_style:
            case None:
                return np.asarray(self.classes[values[:, 0]])
            case TagStyle(container=TagContainer.INDICATORS):
                return values.astype(np.int64)
            case TagStyle(container=TagContainer.LIST):
                return self.tag_style.to_lists(values, self.classes)
        return self.tag_style.to_texts(values, self.classes)


def compute_margins(probabilities: Array) -> Array:
    """From (rows, groups, classes), the smallest lead of a group's best class over its second."""
    return np.asarray(np.diff(np.partition(probabilities, -2)[..., -2:]).min((1, 2)))
