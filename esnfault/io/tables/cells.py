"""The cells of a table: numbers and times of day as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

Row = Sequence[str]

_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_TYPED = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ',.])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_CLOCK = re.compile(r"(?<![\d:])(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)")
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a little over one, or over a thousand?


def number(cell: str, mark: str | None = None) -> float | None:
    """The cell's value; NaN if it is left blank, None if it is text.

    `mark` is the decimal mark where it is known, and decides what "1,234" is.
    """
    if mark != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", cell).translate(_TYPED).strip().lstrip("'")
    if text.lower() in _MISSING:
        return math.nan
    grouped = _GROUPED.fullmatch(text)
    if grouped and not (AMBIGUOUS.fullmatch(text) and mark in (None, grouped[1])):
        text = text.replace(grouped[1], "")
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    value = number(cell)
    return value is not None and not math.isnan(value)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark in the first number that leaves no doubt."""
    for cell in cells:
        found = re.search(r"([.,])\d+(?:[eE][-+]?\d+)?$", cell.strip())
        is_clear = found and cell.count(found[1]) == 1 and not AMBIGUOUS.fullmatch(cell.strip())
        if found and is_clear and is_number(cell):
            return found[1]
    return None


def seconds(cell: str) -> float | None:
    """The time of day in a cell such as "2024-05-01 10:15:30.25"."""
    found = _CLOCK.search(cell)
    if not found:
        return None
    return 3600 * int(found[1] or 0) + 60 * int(found[2]) + float(found[3].replace(",", "."))


def plain(value: object) -> str:
    """A number without a needless ".0", and anything else as it prints."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def cell_at(row: Row, index: int) -> str:
    return row[index].strip().strip('"') if index < len(row) else ""


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(" \t\n\x1a")


def width_of(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)
