"""The options of `label_file` that only a classifier has, as its settings."""

import re
from collections.abc import Mapping
from typing import Any

from lisse.cells.numbers import parse_quantities
from lisse.cells.text import format_value, normalize_class
from lisse.errors import InputError, format_list, format_option
from lisse.preprocessing.labels import ClassLabels
from lisse.workflow.training_file import TrainingFile

#: "balanced", "labeled", or the proportions by class name, which may be written as "yes=0.03,no=0.97".
type ClassPrior = str | Mapping[Any, float]

_NAMED_PRIORS = ("balanced", "labeled")
_PROPORTION = re.compile(
    r"(.+?)=\s*([\d.]+(?:e-?\d+)?%?)\s*(?:,|$)"
)  # a name may hold commas and equals signs


def parse_class_prior(class_prior: ClassPrior | None) -> str | dict[str, float] | None:
    """Proportions come back by normalized class name.

    >>> parse_class_prior("<=50K=0.75, Rich, very=25%")
    {'<=50k': 0.75, 'rich, very': 0.25}
    """
    if class_prior is None or (isinstance(class_prior, str) and class_prior in _NAMED_PRIORS):
        return class_prior
    pairs = []
    if isinstance(class_prior, str):
        pairs = [] if _PROPORTION.sub("", class_prior).strip() else _PROPORTION.findall(class_prior)
    elif hasattr(class_prior, "items"):
        pairs = [(format_value(name), format_value(value)) for name, value in class_prior.items()]
    values = parse_quantities([value for _, value in pairs]).values.tolist()
    proportions = {normalize_class(name): value for (name, _), value in zip(pairs, values, strict=True)}
    if not pairs or len(proportions) < len(pairs) or not all(value > 0 for value in values):
        raise InputError(
            f"{format_option('class_prior')} must be 'balanced', 'labeled', or one positive proportion for "
            f"each class, as in 'yes=0.03,no=0.97'; got {class_prior!r}"
        )
    return proportions


def create_class_settings(
    training: TrainingFile, min_accuracy: float | None, class_prior: str | dict[str, float] | None
) -> dict[str, Any]:
    """`class_prior` is from `parse_class_prior`. Raises InputError for an option that the task lacks."""
    labels = training.labels.labels
    settings: dict[str, Any] = {"min_accuracy": min_accuracy, "class_prior": class_prior}
    if not isinstance(labels, ClassLabels):
        if given := [name for name, value in settings.items() if value is not None]:
            raise InputError(
                f"{format_option(given[0])} applies to classes, but {training.target.name!r} is read as "
                f"numbers; {format_option('task', 'classify')} overrides that"
            )
        return {}
    if labels.uses_names:
        settings["classes"] = labels.classes.tolist()
    if isinstance(class_prior, dict) and not labels.tag_style:
        names = training.target.class_names or ()
        keys = list(map(normalize_class, names))
        if class_prior.keys() != set(keys):
            unknown = [key for key in class_prior if key not in keys]
            missing = [name for name, key in zip(names, keys, strict=True) if key not in class_prior]
            cause = (
                f"names {unknown[0]!r}, which no row is labeled as" if unknown else f"lacks {missing[0]!r}"
            )
            listed = format_list(list(map(repr, names)), 20)
            raise InputError(f"{format_option('class_prior')} {cause}; the classes are {listed}")
        settings["class_prior"] = dict(zip(labels.classes.tolist(), map(class_prior.get, keys), strict=True))
    return settings
