"""The sample rate and the speed of the chosen channels, from wherever the file keeps them."""

import math

import numpy as np

from esnfault.errors import EsnfaultError
from esnfault.io import units
from esnfault.io.channels import Channels
from esnfault.io.clock import rate_of
from esnfault.io.columns import HEAD, Column
from esnfault.io.names import letters, stated_rate, stated_rpm, words
from esnfault.io.roles import Role

_SAME_RATE = 0.01  # relative; a sound card's 44.1 kHz is often called 44 kHz


def _time_unit(column: Column) -> str | None:
    spellings = (column.unit, *words(column.name)[-1:])
    return next((unit for unit in spellings if units.quantity(unit) == "time"), None)


def _clock_rate(channels: Channels, index: int) -> float | None:
    clock = channels.columns[index]
    unit = _time_unit(clock)
    if unit is None:
        head = clock.values[:HEAD]
        is_leading = index == 0 or not clock.name
        if np.all(head == np.round(head)) or not (channels.roles[index] == Role.TIME or is_leading):
            return None  # a counter, or ticks of unknown length
    return rate_of(clock.values, units.unit_factor(unit, "s"))


def _repeated_rate(channels: Channels) -> float | None:
    notes = (channels.columns[index] for index in channels.having(Role.NOTE))
    rates = (stated_rate(note.name, float(note.values[0]), note.unit) for note in notes)
    return next(filter(None, rates), None)


def find_clock(channels: Channels, chosen: list[int]) -> tuple[int | None, float | None]:
    """The time or index column, and the rate that it gives."""
    passed = list(chosen)
    while (index := channels.beside(passed, Role.TIME, Role.RAMP)) is not None:
        if rate := _clock_rate(channels, index):
            return index, rate
        passed.append(index)
    counters = (i for i in passed[len(chosen) :] if i == 0 or channels.roles[i] == Role.TIME)
    return next(counters, None), None


def settle_rate(channels: Channels, chosen: list[int], given: float | None) -> float | None:
    first = channels.columns[chosen[0]]
    clock, clock_rate = find_clock(channels, chosen)
    written = first.rate or _repeated_rate(channels)
    rate = written or clock_rate
    if rate is None or given is None:
        return rate or given or first.usual_rate
    if math.isclose(rate, given, rel_tol=_SAME_RATE):
        return rate if written else given
    # A time column without a unit was taken for seconds; it may be in milli- or microseconds.
    is_unsure = not written and clock is not None and not _time_unit(channels.columns[clock])
    if is_unsure and any(math.isclose(rate * k, given, rel_tol=_SAME_RATE) for k in (1e3, 1e6)):
        return given
    raise EsnfaultError(f"its sample rate is {rate:.10g} Hz, but {given:.10g} Hz was given")


def in_rpm(speed: Column) -> tuple[float | None, np.ndarray | None]:
    """A speed column's mean and values in r/min, if its unit is known. Blanks are bridged."""
    (known,) = np.nonzero(np.isfinite(speed.values))
    if units.quantity(speed.unit) == "frequency" and letters(speed.name) != "speed":
        factor = stated_rpm("rpm", 60 * units.unit_factor(speed.unit, "Hz"))
    else:
        factor = stated_rpm("rpm" if "rpm" in words(speed.name) else speed.name, 1, speed.unit)
    if not (factor and len(known)):
        return None, None
    values = speed.values
    if len(known) < len(values):
        values = np.interp(np.arange(len(values)), known, values[known])
    mean = factor * float(speed.values[known].mean(dtype=float))
    return mean if mean > 0 else None, factor * values
