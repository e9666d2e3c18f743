"""Among columns whose cells seldom repeat: which hold free text, which image paths, and which identifiers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif"),
    *(".ppm", ".pgm", ".jp2", ".heic", ".heif"),
)
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_LETTERS = re.compile(r"[^\W\d_]+")
_TEXT_COLUMN_NAME = re.compile(
    r"(?<![a-z])(text|comment|review|title|headline|description|message|body|content|sentence|tweet"
    r"|query|question|utterance|feedback|summary|note|remark|caption)s?\d*$|文本|评论|评价|内容|标题|描述|备注|留言"
)
_TITLE_COLUMN_NAME = re.compile(
    r"(?<![a-z])(item|product|article|dish|meal|food|recipe|job|occupation)s?([\W_]*name)?$"
)
_PERSON_COLUMN_NAME = re.compile(
    r"name|nombre|\bnome?\b|customer|client|patient|passenger|employee|student|author"
)
_ADDRESS_COLUMN_NAME = re.compile(r"address|street|地址|住所")
# A URL; a path without spaces, unless it is text without them; any path that ends like a file name.
_URL_OR_PATH = re.compile(r"\w+://\S+|[!-~]*[/\\{][!-~]*|[^\s/\\]*[/\\].*\.[A-Za-z]\w{1,4}")
_EMAIL_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(\.[\w-]+)+")
_HONORIFIC = re.compile(r"\b(Mr|Mrs|Ms|Miss|Master|Dr|Prof)\b")
_NAME_PARTICLES = frozenset(
    {"de", "del", "la", "da", "do", "dos", "di", "van", "von", "der", "bin", "al", "y"}
)
_MIN_TITLE_WORDS, _MIN_LONG_TITLE_FRACTION = 5, 0.1


def is_free_text(column_name: str, sample: Sequence[str], is_high_cardinality: bool) -> bool:
    """`sample` holds distinct cells. Those that do repeat must be longer, or they are categories."""
    if not sample or _is_majority(not _has_words(text) for text in sample) or are_urls_or_paths(sample):
        return False
    name = to_snake_case(column_name)
    if is_high_cardinality and _TEXT_COLUMN_NAME.search(name):
        return True
    names_people = bool(_PERSON_COLUMN_NAME.search(name)) and not _TITLE_COLUMN_NAME.search(name)
    if (
        is_high_cardinality
        and not (names_people or _ADDRESS_COLUMN_NAME.search(name))
        and _are_titles(name, sample)
    ):
        return True
    if _ADDRESS_COLUMN_NAME.search(name) or _is_majority(
        _is_identifier(text, names_people) for text in sample
    ):
        return False
    min_length = 7 if is_high_cardinality else 13
    return _is_majority(text.count(" ") >= 3 or len(_UNSPACED.findall(text)) >= min_length for text in sample)


def are_urls_or_paths(sample: Sequence[str]) -> bool:
    """Read as text, they would leak the directory that names the class."""
    return are_image_paths(sample) or _is_majority(_URL_OR_PATH.fullmatch(text[:300]) for text in sample)


def are_image_paths(sample: Sequence[str]) -> bool:
    return _is_majority(text.lower().endswith(IMAGE_SUFFIXES) and "://" not in text for text in sample)


def are_email_addresses(sample: Sequence[str]) -> bool:
    return _is_majority(_EMAIL_ADDRESS.fullmatch(text[:300]) for text in sample)


def to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def sample_evenly(items: Sequence[Any], max_count: int = 50) -> Sequence[Any]:
    return items[:: len(items) // max_count + 1]


def _is_majority(results: Iterable[object]) -> bool:
    flags = list(map(bool, results))
    return sum(flags) > len(flags) / 2


def _has_words(text: str) -> bool:
    """False for hashes, codes and e-mail addresses."""
    return bool(_UNSPACED.search(text)) or any(
        _LETTERS.match(word) and not re.search(r"[\d@_]", word) for word in text.split(maxsplit=20)
    )


def _are_titles(column_name: str, sample: Sequence[str]) -> bool:
    """Short and capitalized, as names of people and streets are, but of any length and with few numbers."""
    if _is_majority(re.search(r"[\d@]", text) or _HONORIFIC.search(text) for text in sample):
        return bool(_TITLE_COLUMN_NAME.search(column_name)) and _is_majority(" " in text for text in sample)
    counts = [sum(word not in _NAME_PARTICLES for word in text.split(maxsplit=20)) for text in sample]
    is_long = sum(count >= _MIN_TITLE_WORDS for count in counts) > _MIN_LONG_TITLE_FRACTION * len(counts)
    return is_long or bool(_TITLE_COLUMN_NAME.search(column_name))


def _is_identifier(text: str, names_people: bool) -> bool:
    """A few capitalized words or codes: a name, a street, an account or a time, but no headline."""
    if len(text) > 200:
        return False
    parts = [part for part in text.split() if part not in _NAME_PARTICLES]
    words = [word for part in parts if not re.search(r"[\d@]", part) for word in _LETTERS.findall(part)[:1]]
    if len(parts) > 8 or _UNSPACED.search(text) or not all(word[0].isupper() for word in words):
        return False
    return len(words) <= 5 or len(words) < len(parts) or names_people or bool(_HONORIFIC.search(text))
