"""Finding the numbers, names and units in the rows of a text file or a sheet."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from esnfault.errors import EsnfaultError, require
from esnfault.io import units
from esnfault.io.columns import Column, NoSignalError
from esnfault.io.names import letters, split_unit, stated_rate, stated_rpm
from esnfault.io.roles import names_a_time
from esnfault.io.tables.cells import (
    Row,
    cell_at,
    decimal_mark,
    is_blank,
    is_number,
    number,
    seconds,
    time_of_day,
    width_of,
)
from esnfault.io.tables.header import fact_in, find_header
from esnfault.limits import MAX_COLUMNS

FIRST_ROWS = 500  # the header has to end well within them
STAMP = ("timestamp", "s")  # the name and unit of a column with times of day
_NO_TITLE = "Unnamed: 0"  # what pandas calls the index that it saved
_JUDGED_ROWS = 24
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_SUMMARIES = ("total", "sum", "mean", "average", "min", "max", "rms", "std")


def _is_comment(row: Row) -> bool:
    first = cell_at(row, 0)
    return first.startswith(("#", "%", "//")) and not _FORMULA_ERROR.fullmatch(first)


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
    footer: str | None = None  # the fault in a closing line, should more numbers follow it

    def columns(self, matrix: np.ndarray, parent: str = "") -> list[Column]:
        return [
            Column(name, matrix[row], unit, self.rate, self.rpm, parent, matrix=matrix, row=row)
            for row, (name, unit) in enumerate(self.titles)
        ]

    def check_no_footer(self) -> None:
        if self.footer:
            raise EsnfaultError(self.footer)

    def parse(self, rows: Iterable[Row], first_line: int) -> np.ndarray:
        """The numbers in these rows as (rows, places), cell by cell."""
        parsed, is_timed = [], names_a_time(self.titles[0][0])
        for line, row in enumerate(rows, first_line):
            if is_blank(row) or _is_comment(row) or row == self.header:
                continue
            if is_timed and not any(cell.strip() for cell in row[: self.places[0] + 1]):
                # Totals with no label. Numbers after them would be samples with a time missing.
                self.footer = self.footer or f"line {line}: the time is missing"
                continue
            values = [
                seconds(cell_at(row, place))
                if place in self.clocks
                else number(cell_at(row, place), m)
                for place, m in zip(self.places, self.marks, strict=True)
            ]
            if None in values:
                text = cell_at(row, self.places[values.index(None)])
                is_words = not any(map(is_number, row)) and not _FORMULA_ERROR.fullmatch(text)
                is_remark = is_words or letters(row[0]) in _SUMMARIES
                self.footer = self.footer or f"line {line}: {text[:40]!r} is not a number"
                if is_remark:
                    continue
            self.check_no_footer()
            require(
                self.places[-1] < len(row)
                and (len(row) <= self.width or width_of(row) <= self.width),
                f"line {line} has {len(row)} cells where the others have {self.width}",
            )
            parsed.append(values)
        return np.array(parsed, dtype=float).reshape(-1, len(self.places))


def _mostly(rows: list[Row], index: int, test: Callable[[str], object]) -> bool:
    cells = [cell for row in rows if (cell := cell_at(row, index))]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _is_value(cell: str) -> bool:
    return number(cell) is not None


def _is_clock(cell: str) -> bool:
    return time_of_day(cell) is not None


def _is_speed(title: str) -> bool:
    return stated_rpm(title, 1) is not None


def _is_left_blank(rows: list[Row], index: int) -> bool:
    return all(index < len(row) and not cell_at(row, index) for row in rows)


def _is_numbering(row: Row, below: list[Row]) -> bool:
    """Whether it is a header such as 0, 1, 2, which pandas gives to unnamed columns."""
    cells = [cell.strip() for cell in row[not cell_at(row, 0) : width_of(row)]]
    from_zero, from_one = (cells == [str(n + start) for n in range(len(cells))] for start in (0, 1))
    if below and all(re.search(r"[.,]\d", other[-1]) for other in below):
        return from_zero or (from_one and len(cells) > 1)
    return from_zero and (len(cells) > 2 or not cell_at(row, 0))


def _index_levels(header: Row, rows: list[Row]) -> int:
    """How many leading columns have no title, as in an index that pandas saved."""
    blank = next((place for place in range(len(header)) if cell_at(header, place)), 0)
    return blank if blank == 1 or len({cell_at(row, 0) for row in rows}) <= 2 else 0


def _is_words(row: Row, places: list[int]) -> bool:
    return not any(_is_value(cell_at(row, place)) for place in places[-2:])


def _is_damaged(row: Row, above: Sequence[Row], places: list[int]) -> bool:
    """Whether it is data with a spoilt cell, which must be refused and not taken for a header."""
    first, *others = (cell_at(row, place) for place in places)
    if is_number(first):
        is_under_header = any(width_of(other) > places[-1] for other in above)
        return is_under_header or any(re.search(r"\d[.,]\d", cell) for cell in row)
    if _is_clock(first):
        return any(map(is_number, others)) and any(width_of(r) > places[-1] for r in above[-1:])
    is_spoilt = _FORMULA_ERROR.fullmatch(first) or re.search(r"\d[.,]\d", first)
    return bool(is_spoilt and others) and all(map(is_number, others))


def _check_signs_lead(rows: list[Row], others: Iterable[int]) -> None:
    """A column of "(0.5)" or "0.5-" is a sensor in an accountant's format, not text."""
    for index, row in itertools.product(others, rows):
        cell = cell_at(row, index)
        require(
            not re.fullmatch(r"\(\d*[.,]\d+\)|\d*[.,]\d+-", cell),
            f"{cell!r} is not a number; write a negative one with a minus in front",
        )


def _check_units_are_apart(rows: list[Row], others: Iterable[int]) -> None:
    """A column of "0.5 g", "0.7 g" is a sensor, and must not be passed over as text."""
    for index in others:
        found = [re.fullmatch(r"[-+]?[\d.,]+ ?(.+)", cell_at(row, index)) for row in rows]
        cells = sorted({cell[0] for cell in found if cell and units.is_unit(cell[1])})
        if len(cells) > 3:
            raise EsnfaultError(f"{cells[0]!r} is not a number; put the unit in the header")


def _check_commas_are_apart(above: Sequence[Row], rows: list[Row], places: list[int]) -> None:
    """Decimal commas between commas turn each number into two whole ones."""
    named = width_of(above[-1]) if above else 0
    is_whole = all(re.fullmatch(r"-?\d+", cell_at(row, place)) for row in rows for place in places)
    require(
        not (is_whole and 1 < named < len(places) <= 2 * named),
        f"its header names {named} columns, but its rows have {len(places)}; if commas mark both "
        "decimals and columns, save it with semicolons",
    )


def _first_data_row(rows: Sequence[Row], places: list[int], clocks: list[int]) -> int:
    for index, row in enumerate(rows):
        if is_blank(row) or _is_comment(row) or len(row) <= places[-1]:
            continue
        fits = [(seconds if p in clocks else number)(cell_at(row, p)) is not None for p in places]
        is_filled = any(is_number(cell) or cell.strip().lower() == "nan" for cell in row)
        if not all(cell_at(row, place) for place in places):  # "2024,," may be a title
            is_filled &= not any(_is_words(other, places) for other in rows[index : index + 30])
        if is_filled and (all(fits) or _is_damaged(row, rows[:index], places)):
            below = [other for other in rows[index + 1 : index + 9] if len(other) == len(row)]
            is_first = all(is_blank(above) for above in rows[:index])
            return index + (is_first and _is_numbering(row, below))
    raise NoSignalError("holds no signal: no row is filled with numbers")


def find_table(rows: Sequence[Row]) -> Table:
    """Judge a table by its first rows."""
    widest = max(map(width_of, rows[-2:]), default=0)
    require(
        widest <= MAX_COLUMNS, f"has {widest:,} columns; use a row a sample, a column a channel"
    )
    numbered = (row for row in reversed(rows) if not _is_comment(row) and any(map(is_number, row)))
    judged = [row for _, row in zip(range(_JUDGED_ROWS), numbered, strict=False)]
    judged = judged[: math.ceil(len(judged) / 2)]  # in a short file, the rest may be header
    every = range(max(map(width_of, judged), default=0))
    clocks = [index for index in every if _mostly(judged, index, _is_clock)]
    places = [index for index in every if index in clocks or _mostly(judged, index, _is_value)]
    text_columns = set(every) - set(places)
    _check_units_are_apart(judged, text_columns)
    _check_signs_lead(judged, text_columns)
    if places == clocks:
        raise NoSignalError("holds no signal: there is no table of numbers in it")
    start = _first_data_row(rows, places, clocks)
    header, unit_row = find_header(rows[:start], places)
    body = rows[start:]
    _check_commas_are_apart(rows[:start], judged, places)
    is_counted = len(judged) > 1 and cell_at(judged[0], 0).isdecimal() and places[0] == 0
    if header and len(header) == places[-1] and is_counted:  # R names no column for its row numbers
        header = ["", *header]
    # A named column that is blank in the judged rows may be filled elsewhere, as a speed often is.
    places += [
        index
        for index in range(width_of(header))
        if index not in places
        and cell_at(header, index)
        and (
            _mostly(list(body[:_JUDGED_ROWS]), index, is_number)
            or (_is_speed(header[index]) and _is_left_blank(judged, index))
        )
    ]
    places.sort()
    marks = [decimal_mark(cell_at(row, place) for row in body[:100]) for place in places]
    common = max(",.", key=marks.count) if any(marks) else None
    titles, levels = [], _index_levels(header, judged)
    for place in places:
        name, unit = split_unit(cell_at(header, place))
        unit = units.stated(cell_at(unit_row, place)) or unit
        if place < levels:
            name = _NO_TITLE
        titles.append(STAMP if place in clocks else ("" if name.isdecimal() else name, unit))
    return Table(
        start,
        places,
        clocks,
        [mark or common for mark in marks],
        max(width_of(header), sorted(map(len, judged))[len(judged) // 2]),
        header,
        titles,
        fact_in(rows[:start], stated_rate),
        fact_in(rows[:start], stated_rpm),
    )
