"""When each recording of a manifest was made, in hours."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from esnfault.errors import EsnfaultError, require
from esnfault.io.tables.cells import number
from esnfault.io.units import stated

HOURS = {
    spelling: hours
    for spellings, hours in {
        "ms": 1 / 3.6e6,
        "s sec secs second seconds": 1 / 3600,
        "min mins minute minutes": 1 / 60,
        "h hr hrs hour hours": 1,
        "d day days": 24,
        "week weeks": 168,
    }.items()
    for spelling in spellings.split()
}
_DATES_AS_NUMBERS = {"d": (40_000, 55_000), "s": (1e9, 4e9), "ms": (1e12, 4e12)}  # Excel, Unix
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(?:\d\d){1,2}\b")
_HAS_DATE = re.compile(r"\d{4}|\d+([./-])\w+\1\d")


def _moment(text: str, is_day_first: bool) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if number(text) is None and _HAS_DATE.search(text):
            moment = parser.parse(
                text,
                default=datetime(1970, 1, 1, tzinfo=UTC),
                dayfirst=is_day_first and bool(_YEAR_LAST.match(text)),
                tzinfos=lambda _, offset: offset or 0,
            )
            return moment.astimezone(UTC)
    return None


def _since_first(cells: list[str], is_day_first: bool) -> dict[str, float]:
    moments = {cell: at for cell in set(cells) if (at := _moment(cell, is_day_first))}
    first = min(moments.values(), default=datetime.min)
    return {cell: (at - first).total_seconds() / 3600 for cell, at in moments.items()}


class Timeline:
    """A column of amounts of time, or of dates, which count from the earliest of them."""

    def __init__(self, cells: list[str], unit: str | None, mark: str) -> None:
        self.unit, self.mark = (stated(unit) or "h").lower(), mark
        dates = [found for cell in cells if (found := _YEAR_LAST.match(cell))]
        if any(date[2] == "." or int(date[1]) > 12 for date in dates):
            orders = [True]
        else:
            orders = [False, True] if dates and all(int(d[3]) <= 12 for d in dates) else [False]
        self.readings = [_since_first(cells, is_day_first) for is_day_first in orders]

    def hours(self, text: str) -> float:
        if text in self.readings[0]:
            require(
                self.readings[0] == self.readings[-1],
                f"{text!r} could start with the day or the month; write dates as 2025-03-31",
            )
            return self.readings[0][text]
        if clock := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?", text):
            return sum(float(part) / 60**at for at, part in enumerate(clock.groups("0")))
        parts = re.fullmatch(r"(.*\d) ?([a-z]*)", text.lower())
        value, unit = (number(parts[1], self.mark), parts[2] or self.unit) if parts else (None, "")
        if value is None or not math.isfinite(value) or unit not in HOURS:
            raise EsnfaultError(
                f"hours must be a number, such as 12.5 or 90 min, or a date, not {text!r}"
            )
        return value * HOURS[unit]


def loose_hours(records: list[dict[str, str]], unit: str | None, mark: str) -> list[float | None]:
    """From `date` and `time` columns. People keep other things in them, so nothing is refused."""
    cells = [record.get("time", "") for record in records]
    for at, record in enumerate(records):
        if re.match(r"$|\d\d?:\d\d", cells[at]):
            cells[at] = f"{record.get('date', '').removesuffix(' 00:00:00')} {cells[at]}".strip()
    amounts = [amount for cell in cells if cell and (amount := number(cell, mark))]
    origin = 0.0
    for name, (low, high) in _DATES_AS_NUMBERS.items():
        if amounts and not unit and all(low < amount < high for amount in amounts):
            unit, origin = name, min(amounts) * HOURS[name]
    timeline = Timeline(cells, unit, mark)
    found: dict[str, float] = {}
    for cell in set(cells):
        with suppress(EsnfaultError):
            found[cell] = timeline.hours(cell) - origin
    return [found.get(cell) for cell in cells]
