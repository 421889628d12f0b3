"""The cells of a table: numbers and times of day as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

Row = Sequence[str]

_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_TYPED = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ',.])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
CLOCK = re.compile(r"(?<![\d:])(?:(\d\d?):)?(\d\d?):(\d\d)(?!\d)(?:([.,:])(\d+))?( ?[AaPp][Mm])?")
_DATE = re.compile(r"(?:19|20)\d\d([-_./]?)[01]\d\1[0-3]\d")
# After a date, a time may do without colons, as it does in a file's name.
_STAMP = re.compile(_DATE.pattern + r"[-_. T](\d\d)[-_.h]?(\d\d)[-_.m]?(\d\d)(?:[-_.,](\d+))?")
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


def time_of_day(cell: str) -> float | None:
    """The seconds since midnight in a cell such as "2024-05-01 10:15:30.25"."""
    if found := CLOCK.search(cell):
        hour, minute, second, mark, digits, half = found.groups("")
        digits = digits.zfill(3) if mark == ":" else digits  # a count of milliseconds
        hours = int(hour or 0) % 12 + 12 * ("p" in half.lower()) if half else int(hour or 0)
        return 3600 * hours + 60 * int(minute) + float(f"{second}.{digits}")
    if (found := _STAMP.search(cell)) and number(cell) is None:
        return 3600 * int(found[2]) + 60 * int(found[3]) + float(f"{found[4]}.{found[5] or 0}")
    return None


def seconds(cell: str) -> float | None:
    """A cell in a column of times of day, where midnight may be written as the bare date."""
    return 0.0 if _DATE.fullmatch(cell.strip()) else time_of_day(cell)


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
