"""Finding the numbers, names and units in the rows of a text file or a sheet."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from esnfault.data.readers import units
from esnfault.data.readers.cells import decimal_mark, is_number, number, seconds
from esnfault.data.readers.columns import Column, NoSignalError
from esnfault.data.readers.names import letters, split_unit, stated_rate, stated_rpm
from esnfault.errors import EsnfaultError, require

Row = Sequence[str]

FIRST_ROWS = 500  # the header has to end well within them
_JUDGED_ROWS = 24
_FACT = re.compile(
    r"([^\W\d_][^\d:=,;\t]{0,40})[:=\t ]+(\d[\d.,]*(?:[eE][-+]?\d+)?)[\t ]*([^\s,;]*)"
)


def _cell(row: Row, index: int) -> str:
    return row[index].strip().strip('"') if index < len(row) else ""


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip(" \t\n\x1a")


def _is_comment(row: Row) -> bool:
    return _cell(row, 0).startswith(("#", "%", "//")) and _cell(row, 0)[1:2] not in tuple("NDV")


def _width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


@dataclass
class Table:
    """Where a table's numbers are, and what the rows above them say."""

    start: int  # the first row of numbers
    places: list[int]  # the columns with numbers or times of day
    clocks: list[int]
    marks: list[str | None]
    width: int
    header: Row
    titles: list[tuple[str, str | None]]
    rate: float | None
    rpm: float | None
    footer: tuple[int, str] | None = None  # a line of text, which no more numbers may follow

    def columns(self, matrix: np.ndarray, parent: str = "") -> list[Column]:
        return [
            Column(name, matrix[row], unit, self.rate, self.rpm, parent, matrix=matrix, row=row)
            for row, (name, unit) in enumerate(self.titles)
        ]

    def check_no_footer(self) -> None:
        if self.footer:
            raise EsnfaultError(f"line {self.footer[0]}: {self.footer[1][:40]!r} is not a number")

    def parse(self, rows: Iterable[Row], first_line: int) -> np.ndarray:
        """The numbers in these rows as (rows, places), cell by cell."""
        parsed = []
        for line, row in enumerate(rows, first_line):
            if _is_blank(row) or _is_comment(row) or row == self.header:
                continue
            values = [
                seconds(_cell(row, place)) if place in self.clocks else number(_cell(row, place), m)
                for place, m in zip(self.places, self.marks, strict=True)
            ]
            if None in values:
                text = _cell(row, self.places[values.index(None)])
                is_remark = not any(map(is_number, row)) and not text.startswith("#")
                self.footer = self.footer or (line, text)
                if is_remark:
                    continue
            self.check_no_footer()
            require(
                self.places[-1] < len(row)
                and (len(row) <= self.width or _width(row) <= self.width),
                f"line {line} has {len(row)} cells where the others have {self.width}",
            )
            parsed.append(values)
        return np.array(parsed, dtype=float).reshape(-1, len(self.places))


def _mostly(rows: list[Row], index: int, test: Callable[[str], object]) -> bool:
    cells = [cell for row in rows if (cell := _cell(row, index))]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _is_value(cell: str) -> bool:
    return number(cell) is not None


def _is_clock(cell: str) -> bool:
    return seconds(cell) is not None


def _is_numbering(row: Row, below: list[Row]) -> bool:
    """Whether it is the header 0, 1, 2 that pandas gives to unnamed columns."""
    cells = [cell.strip() for cell in row[not _cell(row, 0) : _width(row)]]
    if cells != [str(index) for index in range(len(cells))]:
        return False
    has_fractions = all(re.search(r"[.,]\d", other[len(row) - 1 :][0]) for other in below if other)
    return bool(below) and (len(cells) > 2 or not _cell(row, 0) or has_fractions)


def _first_data_row(rows: Sequence[Row], places: list[int], clocks: list[int]) -> int:
    for index, row in enumerate(rows):
        if _is_blank(row) or _is_comment(row) or len(row) <= places[-1]:
            continue
        fits = [(_is_clock if p in clocks else _is_value)(_cell(row, p)) for p in places]
        is_filled = any(is_number(cell) or cell.strip().lower() == "nan" for cell in row)
        # A row that starts with a fraction is data even if damaged, and is refused as such.
        is_damaged = fits[0] and re.search(r"\d[.,]\d", _cell(row, places[0]))
        if is_filled and (all(fits) or is_damaged):
            below = [other for other in rows[index + 1 : index + 9] if len(other) == len(row)]
            is_first = all(_is_blank(above) for above in rows[:index])
            return index + (is_first and _is_numbering(row, below))
    raise NoSignalError("holds no signal: no row is filled with numbers")


def _facts(rows: Sequence[Row], meaning: Callable[..., float | None]) -> float | None:
    """The rate or speed in lines such as "Sample rate: 25.6 kHz" or "RPM;1500"."""
    for row in rows:
        for title, digits, unit in _FACT.findall("\t".join(row)[:1000]):
            unit = unit.strip("[]()") if units.is_unit(unit) else None
            is_large = units.quantity(unit) != "time" and (unit or "").lower() != "khz"
            # No one samples at 25.600 Hz or turns at 1,500 thousandths of a revolution a minute.
            grouped = is_large and re.fullmatch(r"[1-9]\d?[.,]\d{3}", digits)
            value = number(re.sub("[.,]", "", digits) if grouped else digits.rstrip(".,"))
            if value and (found := meaning(title.strip(), value, unit)):
                return found
    return None


def is_units_row(row: Row) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    if cells and letters(cells[0]) in ("unit", "units"):
        return True
    known = sum(units.is_unit(cell) or cell[0] in "[(" or cell == "-" for cell in cells)
    return 2 * known >= len(cells) > 0


def _header(above: Sequence[Row], places: list[int]) -> tuple[Row, Row]:
    """The row of names and the row of units; either may be empty."""
    rows = [row for row in above if not _is_blank(row)]
    unit_row: Row = ()
    for index in reversed(range(max(len(rows) - 8, 0), len(rows))):
        row = [_cell(rows[index], 0).lstrip("#% "), *rows[index][1:]]
        cells = [_cell(row, place) for place in places]
        names_above = any(_width(other) > places[-1] for other in rows[:index])
        if not unit_row and names_above and is_units_row(row):
            unit_row = row
        elif _facts([row], stated_rate) or _facts([row], stated_rpm):
            continue
        elif cells[-1] and not any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells):
            return row, unit_row
        elif len(places) > 2 and 2 * sum(map(bool, cells)) > len(cells) and not cells[-1]:
            return row, unit_row
    return (), unit_row


def find_table(rows: Sequence[Row]) -> Table:
    """Judge a table by its first rows."""
    numbered = (row for row in reversed(rows) if not _is_comment(row) and any(map(is_number, row)))
    judged = [row for _, row in zip(range(_JUDGED_ROWS), numbered, strict=False)]
    judged = judged[: math.ceil(len(judged) / 2)]  # in a short file, the rest may be header
    every = range(max(map(_width, judged), default=0))
    clocks = [index for index in every if _mostly(judged, index, _is_clock)]
    places = [index for index in every if index in clocks or _mostly(judged, index, _is_value)]
    if places == clocks:
        raise NoSignalError("holds no signal: there is no table of numbers in it")
    start = _first_data_row(rows, places, clocks)
    header, unit_row = _header(rows[:start], places)
    body = rows[start:]
    # A named column that is blank in the judged rows may be filled elsewhere.
    places += [
        index
        for index in range(_width(header))
        if index not in places
        and _cell(header, index)
        and _mostly(list(body[:_JUDGED_ROWS]), index, is_number)
    ]
    places.sort()
    marks = [decimal_mark(_cell(row, place) for row in judged) for place in places]
    common = next(filter(None, marks), None)
    titles = []
    for place in places:
        name, unit = split_unit(_cell(header, place))
        unit = units.stated(_cell(unit_row, place)) or unit
        titles.append(
            ("time", "s") if place in clocks else ("" if name.isdecimal() else name, unit)
        )
    return Table(
        start,
        places,
        clocks,
        [mark or common for mark in marks],
        max(_width(header), sorted(map(len, judged))[len(judged) // 2]),
        header,
        titles,
        _facts(rows[:start], stated_rate),
        _facts(rows[:start], stated_rpm),
    )
