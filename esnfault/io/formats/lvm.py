"""LabVIEW measurement files. The lvm_read library is not used, since it unpickles a cache."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.clock import tidy
from esnfault.io.columns import Column, NoSignalError, check_complete, check_size
from esnfault.io.formats.delimited import quick_parse
from esnfault.io.names import split_unit
from esnfault.io.tables.table import Table
from esnfault.io.tables.text import open_text

_TEXT_LINE = re.compile(r"\n((?!NaN|Inf)[A-Za-z*][^\n]*)")
_SPECIAL = re.compile(r"\*\*\*Start_Special\*\*\*.*?(\*\*\*End_Special\*\*\*|\Z)", re.DOTALL)


def _rate(step: str) -> tuple[float | None, float]:
    """From Delta_X, which LabVIEW rounds to as few as six decimals; and how far off it may be."""
    printed = Decimal(step.replace(",", ".") or 0)
    if printed <= 0 or printed == 1:
        return None, 0
    rounding = min(10.0 ** int(printed.as_tuple().exponent) / 2 / float(printed), 0.05)
    return tidy(1 / float(printed), min(max(rounding, 1e-9), 0.02)), 2 * rounding


def _field(header: dict[str, list[str]], key: str, place: int) -> str:
    # With a time column for each channel, a channel's fields stand above either of the two.
    cells = header.get(key, []) + [""] * (place + 2)
    if header["X_Value"][place] == "X_Value":
        return _field(header, key, place + 1) if header["X_Value"][place + 1 :] else ""
    return cells[place] or (cells[place - 1] if place > 1 else "")


def _timed(columns: list[Column], header: dict[str, list[str]], places: list[int]) -> list[Column]:
    """Each with its own rate. A slower channel leaves the rest of each segment's rows blank."""
    rates = [_rate(_field(header, "Delta_X", place)) for place in places]
    fastest = max(rate or 0 for rate, _ in rates)
    for column, (rate, rounding) in zip(columns, rates, strict=True):
        column.rate, column.rounding = rate, rounding
        if rate and rate < fastest:
            column.values, column.matrix = column.values[~np.isnan(column.values)], None
    return columns


def _table(header: dict[str, list[str]], first_row: list[str], has_commas: bool) -> Table:
    names = header["X_Value"]
    places = [
        place
        for place, name in enumerate(names)
        if name not in ("", "Comment") and "".join(first_row[place : place + 1])
    ]
    require(places, "its first row holds no numbers")
    signals = [place for place in places if names[place] != "X_Value"]
    if any(_field(header, "X_Dimension", place).lower() == "frequency" for place in signals):
        raise NoSignalError("holds a spectrum, not a time signal")
    titles: list[tuple[str, str | None]] = []
    for place in places:
        name, unit = split_unit(names[place])
        unit = units.stated(_field(header, "Y_Unit_Label", place)) or unit
        titles.append((name, unit) if place in signals else ("time", "s"))
    marks: list[str | None] = ["," if has_commas else "."] * len(places)
    width = max(len(first_row), places[-1] + 1)
    return Table(0, places, [], marks, width, (), titles, None, None)


def load(path: Path) -> list[Column]:
    check_size(path.stat().st_size // 8)
    with open_text(path) as file:
        text = file.read()
    require(text.startswith("LabVIEW Measurement"), "does not start with 'LabVIEW Measurement'")
    delimiter = "," if re.search(r"\nSeparator.Comma", text[:2000]) else "\t"
    # Each segment may repeat the header. Blanking those lines keeps the others' numbers.
    parts = _TEXT_LINE.split("\n" + _SPECIAL.sub(lambda block: "\n" * block[0].count("\n"), text))
    fields = [line.split(delimiter) for line in parts[1::2]]
    header = {cells[0]: cells for cells in reversed(fields)}
    body = "\n".join(parts[::2])[1:]
    first_row = re.search(r"^.*\d.*$", body, re.MULTILINE)
    if "X_Value" not in header or not first_row:
        raise NoSignalError("holds no signal: no numbers follow its header")
    for key in ("X_Value", "Delta_X", "Y_Unit_Label"):
        kinds = {tuple(cells) for cells in fields if cells[0] == key}
        require(len(kinds) <= 1, "its segments differ in channels or rate; save them separately")
    table = _table(header, first_row[0].split(delimiter), delimiter != "," and "," in first_row[0])
    values = quick_parse(body[first_row.start() :], delimiter, table)
    if values is None:
        table.width = len(header["X_Value"])  # any row may end in a comment
        padding = [""] * table.width  # and a slower channel's cells may be left out
        values = table.parse((line.split(delimiter) + padding for line in body.split("\n")), 1)
    counts = ([int(n) for n in cells[1:] if n] for cells in fields if cells[0] == "Samples")
    check_complete(len(values), sum(max(count, default=0) for count in counts))
    return _timed(table.columns(values.T), header, table.places)
