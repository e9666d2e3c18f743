"""The identity of each row of a table: a digest of its content, and its number among equal rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, count, islice

import pandas as pd

from lisse.arrays import Array
from lisse.cells.digests import Digests, combine_digests
from lisse.cells.text import normalize_class
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.sources import FileSource
from lisse.selection.annotations.content_digests import digest_cells, digest_text
from lisse.selection.annotations.file import FIXED_COLUMNS
from lisse.selection.annotations.row_ids import IdScheme, Purpose, RowId

_COLUMN_DIGEST_MODULUS = 2**32
_MAX_TRIED_COLUMN_SETS = 20_000


@dataclass(frozen=True)
class RowIdentities:
    scheme: IdScheme
    digests: Digests
    occurrences: Array

    def get_row_id(self, index: int, purpose: Purpose) -> RowId:
        return RowId(purpose, int(self.digests[index]), int(self.occurrences[index]), self.scheme)


def name_content_columns(names: Sequence[str], excluded_indices: Collection[int | None]) -> dict[str, int]:
    """The index of each of a table's columns, by its name in the annotations file.

    >>> name_content_columns(["Row", "kind", "text"], [1])
    {'Row_2': 0, 'text': 2}
    """
    columns, used_keys = {}, set(FIXED_COLUMNS)
    for index, name in enumerate(names):
        if index not in excluded_indices:
            candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
            unique_name = next(c for c in candidates if normalize_class(c) not in used_keys)
            used_keys.add(normalize_class(unique_name))
            columns[unique_name] = index
    return columns


def create_scheme(names: Collection[str], target_name: str, salt: int) -> IdScheme:
    return IdScheme(salt, len(names), sum(map(_digest_name, names)) % _COLUMN_DIGEST_MODULUS, target_name)


def find_identifying_columns(scheme: IdScheme, names: Sequence[str]) -> list[str] | None:
    """Those of `names` that `scheme` was created with; None if one is gone. The likeliest come first."""
    if (added_count := len(names) - scheme.column_count) < 0:
        return None
    digests = {name: _digest_name(name) for name in reversed(names)}
    excess = sum(digests.values()) - scheme.column_digest
    for added in islice(combinations(digests, added_count), _MAX_TRIED_COLUMN_SETS):
        if (excess - sum(map(digests.__getitem__, added))) % _COLUMN_DIGEST_MODULUS == 0:
            return list(digests.keys() - set(added))
    return None


def identify_rows(
    source: FileSource, columns: Mapping[str, int], scheme: IdScheme, conventions: Conventions
) -> RowIdentities:
    """`columns` are the identifying ones, in any order."""
    cells = (source.read_column(columns[name]) for name in sorted(columns, key=normalize_class))
    digests = digest_columns(cells, source, conventions)
    return RowIdentities(
        scheme, digests, pd.Series(digests).groupby(digests, sort=False).cumcount().to_numpy() + 1
    )


def digest_columns(columns: Iterable[Sequence[str]], source: FileSource, conventions: Conventions) -> Digests:
    base_directory = source.file.base_directory
    return reduce(combine_digests, (digest_cells(cells, conventions, base_directory) for cells in columns))


def _digest_name(name: str) -> int:
    return digest_text(normalize_class(name))
