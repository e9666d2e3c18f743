"""Normal forms of a cell's text, and the text of a value."""

import json
import re
import unicodedata

# Case matters: "Na" and "Nan" are an element and a name. "None" and "-" are often classes.
MISSING_MARKERS = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# Among numbers or dates these can mean nothing else.
_MISSING_VALUE_MARKERS = frozenset({"none", "missing", "unknown", "inf", "-inf", "-", "--", "–", "—", "."})
_INTEGER = re.compile(r"(?:\+|([-−]))?0*(\d+)(?:\.0*|,00?)?")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))
_FORMULA = re.compile(r"\s*(?:[=@].|[-+](?![\d.,]*$))", re.DOTALL)
_FORMULA_ESCAPE = re.compile(r"^'(?=[-+=@].*[^']$)")


def strip_cell(cell: str) -> str:
    """`cell` as it is displayed: without extra spaces, invisible characters or enclosing single quotes."""
    cell = " ".join((cell if cell.isascii() else cell.translate(_INVISIBLE)).split())
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def normalize_text(cell: str) -> str:
    """`strip_cell`, and also without full-width and other compatibility forms."""
    return strip_cell(cell if cell.isascii() else unicodedata.normalize("NFKC", cell.translate(_INVISIBLE)))


def normalize_name(cell: str) -> str:
    """The form under which two spellings of a name are equal."""
    text = normalize_text(cell).casefold()
    return text[:-1] if text.endswith(".") and text[-2:-1].isalnum() else text


def normalize_category(cell: str) -> str:
    """The form under which two spellings of a category are equal.

    >>> normalize_category(" Red."), normalize_category("007"), normalize_category("7.0")
    ('red', '7', '7')
    """
    key = normalize_name(cell)
    integer = _INTEGER.fullmatch(key)
    return "-" * bool(integer[1]) + integer[2] if integer else key


def normalize_class(cell: str) -> str:
    """`normalize_category`, and also without the prefix that `escape_formula` adds.

    >>> normalize_class("'+ve")
    '+ve'
    """
    return normalize_category(unescape_formula(cell))


def is_missing_value(text: str) -> bool:
    """Whether normalized `text` marks a missing value, given that its column holds numbers or dates."""
    return text in MISSING_MARKERS or text.casefold() in _MISSING_VALUE_MARKERS


def escape_formula(text: str) -> str:
    """`text` in a form that a spreadsheet displays and does not evaluate."""
    return "'" + text if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """`cell` without the prefix that `escape_formula` adds."""
    return _FORMULA_ESCAPE.sub("", cell) if cell.startswith("'") else cell


def format_value(value: object) -> str:
    """`value` as a cell, so that 2, 2.0 and "2" are equal. A list becomes JSON.

    >>> format_value(2.0), format_value(["a", 1])
    ('2', '["a",1]')
    """
    if isinstance(value, str):
        return value
    if getattr(value, "ndim", 0):
        value = value.tolist()  # type: ignore[attr-defined]
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return str(value).removesuffix(".0")
