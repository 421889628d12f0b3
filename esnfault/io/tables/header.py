"""What the rows above a table's numbers say: names, units, rate and speed."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from esnfault.io import units
from esnfault.io.names import letters, measured_by, stated_rate, stated_rpm
from esnfault.io.tables.cells import Row, cell_at, is_blank, is_number, number, width_of

_FACT = re.compile(
    r"([^\W\d_][^\d:=,;\t]{0,40})[:=\t ]+(\d[\d.,]*(?:[eE][-+]?\d+)?)[\t ]*([^\s,;]*)"
)


def _lines(rows: Sequence[Row]) -> Iterator[str]:
    """Each row, and then each title with the cell below it, as oscilloscopes write them."""
    for row in rows:
        yield "".join((" " if units.is_unit(cell) else "\t") + cell for cell in row[:200])[:1000]
    for row, below in itertools.pairwise(rows):
        if not any(map(is_number, row)):
            yield from map("\t".join, zip(row[:40], below, strict=False))


def fact_in(rows: Sequence[Row], meaning: Callable[..., float | None]) -> float | None:
    """The rate or speed in lines such as "Sample rate: 25.6 kHz" or "RPM;1500"."""
    for line in _lines(rows):
        for title, digits, unit in _FACT.findall(line):
            unit = unit.strip("[]()") if units.is_unit(unit) else None
            is_large = not re.search("(?i)[km]hz|[km]sa?/s", f"{title} {unit}")
            is_large &= measured_by(title) != "time"
            # No one samples at 25.600 Hz or turns at 1,500 thousandths of a revolution a minute.
            grouped = is_large and re.fullmatch(r"[1-9]\d?[.,]\d{3}", digits)
            value = number(re.sub("[.,]", "", digits) if grouped else digits.rstrip(".,"))
            if value and (found := meaning(title.strip(), value, unit)):
                return found
    return None


def _is_fact(row: Row) -> bool:
    return bool(fact_in([row], stated_rate) or fact_in([row], stated_rpm))


def is_units_row(row: Row) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    if cells and letters(cells[0]) in ("unit", "units"):
        return True
    known = sum(units.is_unit(cell) or cell[0] in "[(" or cell == "-" for cell in cells)
    return 2 * known >= len(cells) > 0


def find_header(above: Sequence[Row], places: list[int]) -> tuple[Row, Row]:
    """The row of names and the row of units; either may be empty."""
    rows = [row for row in above if not is_blank(row)]
    unit_row: Row = ()
    for index in reversed(range(max(len(rows) - 8, 0), len(rows))):
        row = [cell_at(rows[index], 0).lstrip("#% "), *rows[index][1:]]
        cells = [cell_at(row, place) for place in places]
        names_above = any(
            width_of(other) > places[-1] and not _is_fact(other) for other in rows[:index][-8:]
        )
        if not unit_row and names_above and is_units_row(row[: places[-1] + 1]):
            unit_row = row
            continue
        is_filled = cells[-1] or 2 * sum(map(bool, cells)) > max(len(cells), 2)
        has_fractions = any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells)
        is_fact = _is_fact(row) and not _is_fact(row[places[-1] + 1 :])
        if is_filled and not is_fact and not has_fractions:
            return row, unit_row
    return (), unit_row
