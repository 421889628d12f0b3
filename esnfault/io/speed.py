"""A speed channel in r/min, at the sensors' own rate."""

from collections.abc import Callable

import numpy as np

from esnfault.io import units
from esnfault.io.channels import Channels
from esnfault.io.clock import steps_of
from esnfault.io.columns import OVERLOAD, Column
from esnfault.io.names import letters, stated_rpm, words
from esnfault.io.roles import Role
from esnfault.io.timing import find_clock


def _factor(speed: Column) -> float | None:
    if units.quantity(speed.unit) == "frequency" and letters(speed.name) != "speed":
        return 60 * units.unit_factor(speed.unit, "Hz")
    is_rpm = speed.is_audio or "rpm" in words(speed.name)
    return stated_rpm("rpm" if is_rpm else speed.name, 1, speed.unit)


class Speed:
    """The speed beside the chosen channels, if its unit is known.

    `whole` gives a column's values over all blocks.
    """

    def __init__(
        self,
        channels: Channels,
        chosen: list[int],
        rate: float | None,
        whole: Callable[[int], np.ndarray],
    ) -> None:
        self.at = channels.beside(chosen, Role.SPEED)
        self.points: tuple[np.ndarray, np.ndarray] | None = None  # where it has a rate of its own
        if self.at is None:
            self.at = channels.beside(chosen, Role.SPEED, is_any_size=True)
            if self.at is not None:
                positions = _positions(channels, chosen, self.at, rate, whole)
                self.points = _known(positions, whole(self.at))
        self.factor = None if self.at is None else _factor(channels.columns[self.at])

    def during(
        self, block: list[Column], start: int, count: int
    ) -> tuple[float | None, np.ndarray | None]:
        """Its mean and values over `count` samples from `start`. Blanks are bridged."""
        if self.at is None or not self.factor or block[self.at].fault:
            return None, None
        values = block[self.at].values
        if self.points or not np.all(np.abs(values) < OVERLOAD):
            samples = np.arange(start, start + count)
            positions, known = self.points or _known(samples, values)
            if not len(known):
                return None, None
            values = np.interp(samples, positions, known)
        mean = self.factor * float(values.mean(dtype=float))
        return mean if mean > 0 else None, self.factor * values


def _known(positions: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_known = np.isfinite(positions) & (np.abs(values) < OVERLOAD)
    return positions[is_known], values[is_known]


def _positions(
    channels: Channels,
    chosen: list[int],
    at: int,
    rate: float | None,
    whole: Callable[[int], np.ndarray],
) -> np.ndarray:
    """Where each value of the speed falls among the sensors' samples."""
    signal, speed = channels.columns[chosen[0]], channels.columns[at]
    clock, own = find_clock(channels, chosen), find_clock(channels, [at])
    if rate and own and own.rate:
        times = whole(own.at)
        seconds = own.seconds * np.append(0, np.cumsum(steps_of(times)))
        if clock and clock.rate:
            start = float(channels.columns[clock.at].values[0]) * clock.seconds
            seconds += float(times[0]) * own.seconds - start
        return seconds * rate
    # A rate that both share is the file's, and so the sensors'; the speed then spans the same time.
    if rate and speed.rate and speed.rate != signal.rate:
        return np.arange(speed.size) * (rate / speed.rate)
    return np.arange(speed.size) * (signal.size / speed.size)
