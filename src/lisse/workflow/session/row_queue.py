"""The order in which listed rows are asked. Their labels are in the annotations file, and nowhere else."""

from collections import Counter
from collections.abc import Sequence

from lisse.selection.annotations.file import Annotation, AnnotationsFile
from lisse.selection.annotations.row_ids import Purpose, RowId
from lisse.workflow.session.options import SessionOptions
from lisse.workflow.session.snapshot import FileState, Snapshot, get_file_state, get_row_ids, get_row_key


class RowQueue:
    """Rows are named by `get_row_key`. It is not thread-safe."""

    def __init__(self, options: SessionOptions, snapshot: Snapshot) -> None:
        self._options = options
        self._order: list[str] = []
        self._skipped_ids: set[RowId] = set()  # a skipped query row is asked again if the audit draws it
        self._annotations: dict[str, Annotation] = {}
        self._row_ids: frozenset[RowId] = frozenset()
        self._labels: frozenset[tuple[RowId | None, str]] = frozenset()
        self.annotations_state: FileState = None
        #: Increases whenever a label in the annotations file changes.
        self.label_revision = 0
        self.read_annotations()
        self.set_snapshot(snapshot)

    @property
    def is_stale(self) -> bool:
        """Whether the snapshot lacks a change to the input, or to the rows that are listed."""
        input_state = get_file_state(self._options.path)
        return (input_state, self._row_ids) != (self.snapshot.input_state, self.snapshot.row_ids)

    def set_snapshot(self, snapshot: Snapshot) -> None:
        """New rows go to the end, so that the rows that a page has prefetched stay valid."""
        self.snapshot, self._order = snapshot, [key for key in self._order if key in snapshot.rows]
        known_keys = set(self._order)
        new_keys = [key for key in snapshot.rows if key not in known_keys]
        self._order += filter(self.get_label, new_keys)
        new_keys = [key for key in new_keys if not self.get_label(key)]
        self._order += interleave_keys(
            [key for key in new_keys if not self.is_audit(key)], list(filter(self.is_audit, new_keys))
        )

    def read_annotations(self, *, force: bool = False) -> None:
        """`force` is for after a write, as two quick ones can leave the same size and time."""
        state = get_file_state(self._options.annotations_path)
        if state == self.annotations_state and not force:
            return
        annotations = AnnotationsFile(self._options.annotations_path, self._options.encoding).annotations
        labeled_last = sorted(annotations, key=lambda annotation: bool(annotation.label))
        self._annotations = {get_row_key(a.row_id): a for a in labeled_last if a.row_id}
        labels = frozenset((a.row_id, a.label) for a in annotations if a.label)
        self.label_revision += labels != self._labels
        self.annotations_state, self._row_ids, self._labels = state, get_row_ids(annotations), labels

    def get_label(self, key: str) -> str:
        return self._annotations[key].label if key in self._annotations else ""

    def is_audit(self, key: str) -> bool:
        return self._get_row_id(key).purpose == Purpose.AUDIT

    def count_labels(self) -> Counter[str]:
        """By spelling, with those of the input."""
        return self.snapshot.fixed_labels + Counter(filter(None, map(self.get_label, self._order)))

    def list_pending_keys(self) -> list[str]:
        return [key for key in self._list_unlabeled_keys() if self._get_row_id(key) not in self._skipped_ids]

    def list_skipped_keys(self) -> list[str]:
        return [key for key in self._list_unlabeled_keys() if self._get_row_id(key) in self._skipped_ids]

    def set_skipped(self, key: str, is_skipped: bool) -> None:
        (self._skipped_ids.add if is_skipped else self._skipped_ids.discard)(self._get_row_id(key))

    def clear_skipped(self) -> None:
        self._skipped_ids.clear()

    def _list_unlabeled_keys(self) -> list[str]:
        """Audit rows are in the order of their draw, as only a prefix of that is a uniform sample."""
        rows = self.snapshot.rows
        audit_keys = iter(sorted(filter(self.is_audit, self._order), key=lambda k: rows[k].audit_priority))
        keys = [next(audit_keys) if self.is_audit(key) else key for key in self._order]
        return [key for key in keys if key in self._annotations and not self.get_label(key)]

    def _get_row_id(self, key: str) -> RowId:
        """With the purpose that the file has now, which a draw may have changed since the snapshot."""
        annotation = self._annotations.get(key)
        return (annotation and annotation.row_id) or self.snapshot.rows[key].row_id


def interleave_keys(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Each sequence keeps its order, and is spread evenly over the result.

    >>> "".join(interleave_keys("abcd", "XY"))
    'abXcdY'
    """
    fractions = {key: (index + 1) / len(keys) for keys in (first, second) for index, key in enumerate(keys)}
    return sorted(fractions, key=fractions.__getitem__)
