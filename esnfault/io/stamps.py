"""Times of day that are spread over columns: hour, minute, second and a fraction."""

import itertools
import re
from dataclasses import replace

import numpy as np

from esnfault.io.clock import steps_of
from esnfault.io.columns import HEAD, Column, is_whole
from esnfault.io.names import letters

Parts = dict[int, float]  # for each column's index, the seconds that one of its units lasts

_NAMES = {
    "h|hh|hr|hours?": 3600,
    "m|mm|min|minutes?": 60,
    "s|ss|(tv)?secs?|seconds?": 1,
    "ms|msecs?|millis(ec(onds?)?)?": 1e-3,
    "(tv)?[uμ]s(ec(onds?)?)?|micros(ec(onds?)?)?": 1e-6,
    "(tv)?ns(ecs?)?|nanos(ec(onds?)?)?": 1e-9,
}
_LEADING = 4  # unnamed columns that may come before the hour: a counter and the date


def _seconds(columns: list[Column], parts: Parts, most: int | None = None) -> np.ndarray:
    return np.sum([columns[at].values[:most].astype(float) * s for at, s in parts.items()], 0)


def _named(columns: list[Column]) -> Parts:
    keys = [letters(column.name) for column in columns]
    found = [[at for at, key in enumerate(keys) if re.fullmatch(name, key)] for name in _NAMES]
    return {at[0]: size for at, size in zip(found, _NAMES.values(), strict=True) if at}


def _unnamed(columns: list[Column], hour: int) -> Parts:
    heads = [column.values[:HEAD] for column in columns[hour : hour + 4]]
    if len(heads) < 4 or not all(is_whole(head[:64]) for head in heads[:2]):
        return {}
    if not all(0 <= x.min() <= x.max() < top for x, top in zip(heads, (24, 60, 61), strict=False)):
        return {}
    has_date = hour >= 3 and 1970 <= max(c.values[0] for c in columns[hour - 3 : hour]) < 2200
    parts: Parts = dict.fromkeys(range(hour - 3 * has_date, hour), 0)
    parts |= {hour: 3600, hour + 1: 60, hour + 2: 1}
    fraction = heads[3]
    is_counter = np.ptp(heads[2]) == 0 and np.all(np.diff(fraction) == 1)
    if fraction.min() >= 0 and fraction.max() > 60 and not is_counter:
        size = next((1 / top for top in (1e3, 1e6) if fraction.max() <= top), 1e-9)
        if _advances(columns, parts | {hour + 3: size}):
            parts[hour + 3] = size
    return parts


def _advances(columns: list[Column], parts: Parts) -> bool:
    if not 1 < len(parts) < len(columns) or len({columns[at].size for at in parts}) > 1:
        return False
    steps = steps_of(_seconds(columns, parts, HEAD))
    return bool(np.count_nonzero(~(steps >= 0)) < np.count_nonzero(steps > 0) / 20)


def clock_parts(columns: list[Column]) -> Parts:
    """The columns that together give a time that runs forward, if there are any."""
    if len(columns) < 3 or columns[0].is_audio or not all(len(c.values) for c in columns):
        return {}
    hours = [at for at, column in enumerate(columns[: _LEADING + 1]) if not column.name]
    options = itertools.chain([_named(columns)], (_unnamed(columns, hour) for hour in hours))
    return next((parts for parts in options if _advances(columns, parts)), {})


def with_one_clock(columns: list[Column], parts: Parts) -> list[Column]:
    if not parts:
        return columns
    values = _seconds(columns, parts)
    clock = replace(columns[min(parts)], name="timestamp", values=values, unit="s", matrix=None)
    return [clock, *(column for at, column in enumerate(columns) if at not in parts)]
