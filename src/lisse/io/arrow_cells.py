"""Conversions between Arrow arrays and cell text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lisse.cells.text import format_value
from lisse.errors import InputError
from lisse.io.values import format_duration, parse_tag_list

_NANOSECONDS_BY_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def get_plain_type(data_type: Any) -> Any:
    """The type of the same values that every compute function supports."""
    if pa.types.is_dictionary(data_type):
        return get_plain_type(data_type.value_type)
    if is_list_type(data_type):
        item_type = get_plain_type(data_type.value_type)
        is_plain = item_type == data_type.value_type and not pa.types.is_fixed_size_list(data_type)
        return data_type if is_plain else pa.list_(item_type)
    return pa.large_string() if pa.types.is_string_view(data_type) else data_type


def is_list_type(data_type: Any) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not isinstance(
        data_type, pa.MapType
    )


def has_text_form(data_type: Any) -> bool:
    data_type = get_plain_type(data_type)
    if is_list_type(data_type):
        item_type = data_type.value_type
        return pa.types.is_integer(item_type) or item_type in (pa.string(), pa.large_string(), pa.null())
    is_opaque = pa.types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType)
    return not is_opaque and "binary" not in str(data_type)


def format_column(column: Any, name: str) -> list[str]:
    if not has_text_form(column.type):
        return [""] * len(column)
    try:
        if is_list_type(column.type):
            return ["" if tags is None else format_value(tags) for tags in column.to_pylist()]
        column = column.cast(get_plain_type(column.type))
        if pa.types.is_duration(column.type):
            scale, counts = _NANOSECONDS_BY_UNIT[column.type.unit], column.cast(pa.int64()).to_pylist()
            return ["" if count is None else format_duration(count * scale // 1000) for count in counts]
        text = column.cast(pa.large_string()).fill_null("")
        text.validate(full=True)
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:  # invalid UTF-8, or an unknown time zone
        raise InputError(f"column {name!r} cannot be read ({error})") from error
    cells: list[str] = pc.replace_substring(text, "\0", "").to_numpy(zero_copy_only=False).tolist()
    return cells


def parse_class_names(names: Sequence[str], data_type: Any) -> Any:
    """Raises ArrowException if `data_type` cannot hold them."""
    if not is_list_type(data_type):
        return pa.array(names, pa.string()).cast(data_type)
    # A name that is not a list is a single tag.
    lists = [[name] if (tags := parse_tag_list(name)) is None else tags for name in names]
    return pa.array([list(map(str, tags)) for tags in lists], pa.list_(pa.string())).cast(data_type)


def infer_class_type(names: Sequence[str]) -> Any:
    """The most specific type that spells all of `names` as they are."""
    if names and all(parse_tag_list(name) is not None for name in names):
        candidates = [pa.list_(pa.int64()), pa.list_(pa.string())]
    else:
        candidates = [pa.int64(), pa.bool_()] if names else []
    for data_type in candidates:
        with suppress(pa.ArrowException):
            spellings = format_column(parse_class_names(names, data_type), "")
            if list(map(str.lower, spellings)) == list(map(str.lower, names)):
                return data_type
    return pa.string()
