"""The classes or tags that a session offers, and the text under which an answer is saved."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from lisse.cells.numbers import is_ambiguous_number, parse_quantities
from lisse.cells.text import MISSING_MARKERS, normalize_class, normalize_text, strip_cell
from lisse.errors import InputError, format_option
from lisse.preprocessing.labels import to_typed_classes
from lisse.preprocessing.tags import find_separator, split_tags
from lisse.preprocessing.task_choice import TaskName

_NO_TAGS = "none"
_MAX_NAME_LENGTH = 200
_CONTROL_OR_SURROGATE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


class LabelFormat:
    """Names keep their order during a session, so that a page can give each a fixed key.

    Args:
        offered_names: classes or tags that come first, whether or not a row has them.
        unlabeled_marker: a further spelling of an empty label.
    """

    def __init__(
        self, task: TaskName, offered_names: Sequence[str], unlabeled_marker: str, decimal_mark: str | None
    ) -> None:
        self.task = task
        self._marker_key, self._decimal_mark = normalize_class(unlabeled_marker), decimal_mark
        self._names: dict[str, str] = {}  # by `normalize_class`
        self._counts: Counter[str] = Counter()
        self._names_by_label: dict[str, list[str]] = {}
        for name in offered_names if task != "regress" else ():
            self._names.setdefault(normalize_class(name), self._spell_name(name))
        self._offered_count, self._is_initialized = len(self._names), False

    @property
    def name_counts(self) -> dict[str, int]:
        return {name: self._counts[key] for key, name in self._names.items()}

    def set_labels(self, label_counts: Mapping[str, int]) -> None:
        """`label_counts` has all labels, by spelling."""
        if self.task == "regress":
            return
        self._names_by_label = self._split_labels(label_counts)
        self._counts, spellings = Counter(), dict[str, str]()
        for label, names in self._names_by_label.items():
            for name in names:
                self._counts[key := normalize_class(name)] += label_counts[label]
                spellings.setdefault(key, name)
        new_names = [name for key, name in spellings.items() if key not in self._names]
        if not self._is_initialized:
            new_names = [new_names[index] for index in np.argsort(to_typed_classes(new_names))]
        self._names |= {normalize_class(name): name for name in new_names}
        self._is_initialized = True
        # An undone typo disappears, unless that would change the index of another name.
        while len(self._names) > self._offered_count and not self._counts[next(reversed(self._names))]:
            self._names.popitem()

    def split_label(self, label: str) -> list[str]:
        """Its class or its tags, spelled as in `name_counts`."""
        if not label or self.task == "regress":
            return []
        names = self._names_by_label.get(label) or self._split_labels([*self._names_by_label, label])[label]
        return [self._names.get(normalize_class(name), name) for name in names]

    def format_label(self, values: Sequence[str]) -> str:
        """`values` holds a class, a number, or any number of tags. Raises InputError for an invalid one."""
        if self.task == "multilabel":
            tags = {normalize_class(tag): tag for tag in map(self._spell_name, values)}
            return (find_separator(self._names_by_label) or "; ").join(tags.values()) or _NO_TAGS
        if len(values) != 1:
            raise InputError(f"a row takes one label, got {len(values)}")
        return self._spell_number(values[0]) if self.task == "regress" else self._spell_name(values[0])

    def _split_labels(self, labels: Collection[str]) -> dict[str, list[str]]:
        if self.task == "multilabel":
            return split_tags(labels)
        return {label: [strip_cell(label)] for label in labels}

    def _spell_name(self, text: str) -> str:
        if (key := normalize_class(name := strip_cell(text))) in self._names:
            return self._names[key]
        self._check_is_label(name)
        if len(name) > _MAX_NAME_LENGTH or _CONTROL_OR_SURROGATE.search(name):
            raise InputError(
                f"a name takes up to {_MAX_NAME_LENGTH} characters and no control code, got {name[:40]!r}"
            )
        if self.task == "multilabel" and split_tags([name])[name] != [name]:
            raise InputError(f"{name!r} would not be read as one tag; leave out separators such as ; , and |")
        return name

    def _spell_number(self, text: str) -> str:
        self._check_is_label(text := normalize_text(text))
        if not is_quantity(text):
            raise InputError(f"{text[:40]!r} is not a number")
        if not is_ambiguous_number(text):
            return text
        if "," not in text and self._decimal_mark != "," and text[-1].isdecimal():
            return text + "0"  # so that no later reader takes 1.234 for 1234
        raise InputError(
            f"{text!r} reads differently with a decimal point and a decimal comma; "
            "leave out the thousands separator, or add a zero to the decimals"
        )

    def _check_is_label(self, text: str) -> None:
        if normalize_text(text) in MISSING_MARKERS:
            raise InputError(f"{text!r} is read as no label; use another name, or skip the row")
        if normalize_class(text) == self._marker_key:
            raise InputError(f"{text!r} marks unlabeled rows, as {format_option('unlabeled')} says")


def is_quantity(text: str) -> bool:
    return math.isfinite(parse_quantities([text]).values[0])
