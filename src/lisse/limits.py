"""Limits that several layers share. Past an upper one, an error is better than running out of memory."""

from lisse.errors import InputError

MAX_COLUMNS = 10_000
MAX_LINE_LENGTH = 4_000_000
MAX_CLASSES = 1_000
MAX_IMAGE_BYTES = 1024**3  # Pillow limits the pixel count

# These four apply to training only, as prediction streams.
MAX_BYTES = 4 * 1024**3  # after decompression
MAX_ROWS = 5_000_000
MAX_CELLS = 200_000_000
MAX_PROBABILITIES = 500_000_000  # rows times classes

# A sheet is held in memory.
MAX_WORKBOOK_BYTES = 1024**3  # after decompression
MAX_SHEET_CELLS = 20_000_000

#: The fewest audit rows that give a useful interval. From this many on, an estimate uses no other label.
MIN_AUDIT_COUNT = 30
#: The fewest labels that can count as enough, and the number of further ones whose gain is then small.
SATURATION_LABEL_COUNT = 100


class LimitError(InputError):
    """The input is valid, but too large."""


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise LimitError(f"the file has at least {count:,} {unit}; the limit is {limit:,}")
