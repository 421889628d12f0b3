"""The sample rate of the chosen channels, from wherever the file keeps it."""

import math
from typing import NamedTuple

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.channels import Channels
from esnfault.io.clock import rate_of
from esnfault.io.columns import HEAD, Column, is_whole
from esnfault.io.names import is_anonymous, stated_rate, words
from esnfault.io.roles import Role

_SAME_RATE = 0.01  # relative; a sound card's 44.1 kHz is often called 44 kHz
# A time with no unit that gives such a rate in Hz may well be in milliseconds.
_SLOWEST = 30
_IN_KHZ = (44.1, 48, 51.2, 96, 102.4)


class Clock(NamedTuple):
    """A time or index column."""

    at: int
    rate: float | None = None
    seconds: float = 1  # that one of its units lasts
    is_stated: bool = False  # its unit is, and its times are the sampler's own and no wall clock's
    is_doubtful: bool = False  # it fits seconds and milliseconds alike


def _clock(at: int, column: Column, is_time: bool) -> Clock:
    spellings = (column.unit, *words(column.name)[-1:])
    is_stamp = "stamp" in column.name.lower()
    if unit := next((each for each in spellings if units.quantity(each) == "time"), None):
        seconds = units.unit_factor(unit, "s")
        return Clock(at, rate_of(column.values, seconds), seconds, not is_stamp)
    start = float(column.values[0])
    for seconds in (1, 1e-3, 1e-6, 1e-9):
        if (
            is_time or (at == 0 and seconds < 1)
        ) and 1e9 < start * seconds < 4e9:  # counted from 1970
            return Clock(at, rate_of(column.values, seconds), seconds)
    is_leading = at == 0 or is_anonymous(column.name) or "index" in words(column.name)
    if is_whole(column.values[:HEAD]) or not (is_time or is_leading):
        return Clock(at)  # a counter, or ticks of unknown length
    rate = rate_of(column.values, 1) or math.nan
    if rate > 2e6 and start > 2e4:  # days, as Excel and MATLAB count them
        return Clock(at, rate_of(column.values, 86400), 86400)
    if rate < _SLOWEST or rate in _IN_KHZ:
        if is_stamp:  # loggers count these in milliseconds
            return Clock(at, rate_of(column.values, 1e-3), 1e-3)
        return Clock(at, is_doubtful=is_time)
    return Clock(at, rate if rate > 0 else None)


def find_clock(channels: Channels, chosen: list[int]) -> Clock | None:
    """The first column beside the chosen ones that gives a rate, or else a leading counter."""
    counters = []
    passed = list(chosen)
    while (at := channels.beside(passed, Role.TIME, Role.RAMP)) is not None:
        is_time = channels.roles[at] == Role.TIME
        clock = _clock(at, channels.columns[at], is_time)
        if clock.rate:
            return clock
        passed.append(at)
        if at == 0 or is_time:
            counters.append(clock)
    return next(iter(counters), None)


def _repeated_rate(channels: Channels) -> float | None:
    notes = (channels.columns[index] for index in channels.having(Role.NOTE))
    rates = (stated_rate(note.name, float(note.values[0]), note.unit) for note in notes)
    return next(filter(None, rates), None)


def _rounding(rate: float) -> float:
    """How far off an odd rate may be that comes from a step of few digits, such as 0.000039."""
    is_short = math.isclose(float(f"{1 / rate:.3g}") * rate, 1, rel_tol=2e-5)
    return 0.02 if is_short and rate % 5 else 0


def settle_rate(
    channels: Channels, signal: Column, clock: Clock | None, given: float | None
) -> float | None:
    """What the file states must agree with `given`; what is only inferred gives way to it."""
    stated, inferred = signal.rate or _repeated_rate(channels), clock.rate if clock else None
    if stated:
        exact = given or inferred
        if exact and math.isclose(stated, exact, rel_tol=signal.rounding or _rounding(stated)):
            return exact
    elif clock and clock.is_stated and inferred:
        stated = given if given and math.isclose(inferred, given, rel_tol=_SAME_RATE) else inferred
    if not stated:
        if clock and clock.is_doubtful:
            name = channels.names[clock.at]
            require(
                given,
                f"{name} could be in seconds or in milliseconds; call it '{name} [s]' or "
                f"'{name} [ms]', or give the sample rate",
            )
        return given or inferred or signal.usual_rate
    if given is None or math.isclose(stated, given, rel_tol=_SAME_RATE):
        return stated
    # Such a low figure was in kHz, or came from a step in ms or µs, without saying so.
    require(
        stated < 500
        and any(math.isclose(stated * k, given, rel_tol=_SAME_RATE) for k in (1e3, 1e6)),
        f"its sample rate is {stated:.10g} Hz, but {given:.10g} Hz was given",
    )
    return given
