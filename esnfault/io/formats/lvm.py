"""LabVIEW measurement files. The lvm_read library is not used, since it unpickles a cache."""

import re
from decimal import Decimal
from pathlib import Path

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


def _rate(step: str) -> float | None:
    """From Delta_X, which LabVIEW rounds to as few as six decimals."""
    printed = Decimal(step.replace(",", ".") or 0)
    if printed <= 0 or printed == 1:
        return None
    rounding = 10.0 ** int(printed.as_tuple().exponent) / 2 / float(printed)
    return tidy(1 / float(printed), min(max(rounding, 1e-9), 0.02))


def _table(header: dict[str, list[str]], first_row: list[str], has_commas: bool) -> Table:
    names = header["X_Value"]
    places = [
        place
        for place, name in enumerate(names)
        if name not in ("", "Comment") and "".join(first_row[place : place + 1])
    ]
    require(places, "its first row holds no numbers")

    def field(key: str, place: int) -> str:
        # With a time column for each channel, a channel's fields stand above either of the two.
        cells = header.get(key, []) + [""] * len(names)
        return cells[place] or (cells[place - 1] if place > 1 else "")

    signals = [place for place in places if names[place] != "X_Value"]
    if any(field("X_Dimension", place).lower() == "frequency" for place in signals):
        raise NoSignalError("holds a spectrum, not a time signal")
    rates = {_rate(field("Delta_X", place)) for place in signals}
    require(len(rates) <= 1, "its channels differ in sample rate; save them to separate files")
    titles: list[tuple[str, str | None]] = []
    for place in places:
        name, unit = split_unit(names[place])
        unit = units.stated(field("Y_Unit_Label", place)) or unit
        titles.append((name, unit) if place in signals else ("time", None))
    marks: list[str | None] = ["," if has_commas else "."] * len(places)
    width = max(len(first_row), places[-1] + 1)
    return Table(0, places, [], marks, width, (), titles, next(iter(rates), None), None)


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
        values = table.parse((line.split(delimiter) for line in body.split("\n")), 1)
    counts = ([int(n) for n in cells[1:] if n] for cells in fields if cells[0] == "Samples")
    check_complete(len(values), sum(max(count, default=0) for count in counts))
    return table.columns(values.T)
