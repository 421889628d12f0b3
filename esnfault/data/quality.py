"""Finding the samples that are spoilt: flat, glitched, clipped, frozen or taken while off."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from esnfault.errors import EsnfaultError, require
from esnfault.nn.context import Context, positions_of
from esnfault.nn.signals import Batch, Signals
from esnfault.text import some

LEAST_CLIPPED = 5
AT_EXTREME = 1e-3  # within this share of the range
# This share of samples may be clipped, or twice what is usual in the training data.
SLIGHT_CLIPPING = 0.01
# A sine, which lingers at its peaks more than any vibration, stays below this.
PILE_UP = 3
SHORTEST_DROPOUT = 32
# A shorter hold counts if the signal jumps by this many of its finest steps at either end.
SHORTEST_HOLD, JUMP_STEPS = 8, 32
DROPOUT_CHANCE = 1e-6
# An impact rings, so some samples lie between it and the rest. A few runs of samples this many
# times further out than all others are a glitch, and so is any minority at the second ratio.
GLITCH_RATIO, FEW_GLITCHES, MARKER_RATIO = 100, 5, 1e4
# A recording this many times louder than the usual one has another unit.
ODD_LEVEL_RATIO = 1e5
# The machine or a sensor is off this far below a recording's median level, or its loudest tenth.
OFF_BELOW_MEDIAN_DB, OFF_BELOW_LOUD_DB = 20, 40
# A level is read from this many samples. This share of them at either extreme may be a knock.
LEVEL_POINTS, KNOCK_SHARE = 256, 0.1
# Impacts may swing this much further than the rest of their window before they count as a knock.
STEADY_CREST_DB = 15


class Finding(NamedTuple):
    """Something wrong with a measurement."""

    text: str  # a sentence that names the cause
    is_decisive: bool  # it could change the verdict
    hides_faults: bool = False  # it could at least make a faulty machine look healthy

    def withholds(self, is_healthy: bool) -> bool:
        """Whether a healthy verdict, or else any other, must give way to `unknown`."""
        return self.is_decisive or (self.hides_faults and is_healthy)

    def about(self, name: object) -> str:
        """As a line in a list of problems."""
        return f"{name}: {self.text[0].lower()}{self.text[1:-1]}"


def clipped_samples(samples: np.ndarray) -> np.ndarray:
    """Which of (rows, time) lie at their row's extremes, if many more do than just inside them."""
    clipped = np.zeros(samples.shape, bool)
    for values, marks in zip(samples, clipped, strict=True):
        low, high = values.min(), values.max()
        margin = AT_EXTREME * (high - low)
        for sign, is_near in ((1, values >= high - margin), (-1, values <= low + margin)):
            if not LEAST_CLIPPED <= np.count_nonzero(is_near) < len(values):
                continue
            # A stray sample or two may lie just beyond the limit.
            limit = np.partition(sign * values[is_near], -LEAST_CLIPPED)[-LEAST_CLIPPED]
            if (count := np.count_nonzero(values == sign * limit)) >= LEAST_CLIPPED:
                is_beyond = sign * values >= limit
                inside = sign * values[~is_beyond]
                if count > PILE_UP * np.count_nonzero(inside == inside.max()):
                    marks |= is_beyond
    return clipped


def find_glitch(values: np.ndarray) -> int | None:
    """The position of the first value that lies absurdly far from the rest, if any does."""
    sample = values[:: len(values) // 1024 | 1].astype(float)
    centre = np.median(sample)
    reach = max(float(values.max()) - centre, centre - float(values.min()))
    if reach <= GLITCH_RATIO * np.median(np.abs(sample - centre)):
        return None
    sizes = np.abs(values - centre)
    ranked = np.sort(sizes)[::-1][: len(sizes) // 2 + 1]
    (gaps,) = np.nonzero((ranked[:-1] > GLITCH_RATIO * ranked[1:]) & (ranked[1:] > 0))
    for gap in gaps[::-1]:
        starts = np.flatnonzero(np.diff(sizes >= ranked[gap], prepend=False))[::2]
        if len(starts) <= FEW_GLITCHES or ranked[gap] > MARKER_RATIO * ranked[gap + 1]:
            return int(starts[0])
    return None


def describe_glitch(value: float, position: int) -> str:
    return f"a glitch of {value:.3g} at sample {position + 1:,}, far beyond the rest of the signal"


def require_sound(samples: np.ndarray, channels: Sequence[str]) -> None:
    """Refuse a (channels, time) recording that would spoil a model trained on it."""
    flat = np.array(channels)[samples.max(1) == samples.min(1)]
    require(not len(flat), f"channel {some(flat)} is flat: silence or a dead sensor")
    for name, values in zip(channels, samples, strict=True):
        if (position := find_glitch(values)) is not None:
            found = describe_glitch(values[position], position)
            raise EsnfaultError(f"channel {name} has {found}: mend it, or cut it out")


def require_no_glitch_in(x: Signals, name_of: Callable[[int], str]) -> None:
    """The same for items that are too short to judge alone, taken together."""
    for values in x.samples.cpu().numpy()[:, : int((x.starts + x.lengths).max())]:
        if (position := find_glitch(values)) is not None:
            item = int(torch.searchsorted(x.starts, position, right=True)) - 1
            found = describe_glitch(values[position], position - int(x.starts[item]))
            raise EsnfaultError(f"{name_of(item)} has {found}")


def odd_levels(recordings: Sequence[np.ndarray], names: Sequence[object]) -> list[str]:
    """The (channels, time) recordings that are so loud that they would drown all others."""
    levels = np.array([each.max(1).astype(float) - each.min(1) for each in recordings])
    usual = np.quantile(levels, 0.5, 0, method="lower").clip(np.finfo(float).tiny)
    return [
        f"{name}: is {ratio:.0e} times as loud as most recordings: check its unit"
        for name, ratio in zip(names, (levels / usual).max(1), strict=True)
        if ratio > ODD_LEVEL_RATIO
    ]


def is_running(x: Batch, labels: np.ndarray, context: Context) -> np.ndarray:
    """False for each window in which the machine or a sensor is off, unlike in the rest."""
    running = np.ones(len(x), bool)
    if not isinstance(x, Signals):
        return running
    points = x.thinned(LEVEL_POINTS).cpu().numpy()
    levels = _decibels(points)
    # Where each item is a recording of its own, those of its class stand in for the rest.
    is_bare = len(np.unique(context.recording)) == len(x)
    for members in positions_of(context.recording * (not is_bare) * (labels.max() + 1) + labels):
        own = levels[members]
        if np.ptp(own, axis=0).max() > OFF_BELOW_MEDIAN_DB:
            # One knock on the sensor must not make the rest of a short recording seem off.
            inner = np.quantile(points[members], [KNOCK_SHARE, 1 - KNOCK_SHARE], -1)
            steady = _decibels(np.moveaxis(inner, 0, -1)) + STEADY_CREST_DB
            median, loud = np.quantile(np.minimum(own, steady), [0.5, 0.9], 0, method="higher")
            least = np.maximum(loud - OFF_BELOW_LOUD_DB, median - OFF_BELOW_MEDIAN_DB)
            is_on = (own >= (median - OFF_BELOW_LOUD_DB if is_bare else least)).all(1)
            running[members] = is_on if is_on.any() else True
    return running


def _decibels(points: np.ndarray) -> np.ndarray:
    """The swing along the last axis."""
    return 20 * np.log10(points.max(-1).astype(float) - points.min(-1) + 1e-300)


def find_dropouts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and lengths of stretches at one value that coarse steps cannot explain."""
    is_repeat = values[1:] == values[:-1]
    repeats = np.count_nonzero(is_repeat)
    if repeats < SHORTEST_HOLD - 1:
        return np.empty(0, int), np.empty(0, int)
    starts, lasts = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2).T
    lengths = lasts - starts + 1
    if repeats == len(is_repeat):
        return starts, lengths
    is_long = lengths >= SHORTEST_HOLD
    starts, lengths = starts[is_long], lengths[is_long]
    if not len(starts):
        return starts, lengths
    held, low, high = values[starts], values.min(), values.max()
    is_clipping = (np.minimum(high - held, held - low) <= AT_EXTREME * (high - low)) & (held != 0)
    steps = np.abs(np.diff(values, prepend=values[0], append=values[-1]))
    is_jump = (
        np.maximum(steps[starts], steps[starts + lengths]) >= JUMP_STEPS * steps[steps > 0].min()
    )
    is_chance = (len(values) - repeats) * (repeats / len(values)) ** lengths >= DROPOUT_CHANCE
    is_dropout = (is_jump | (lengths >= SHORTEST_DROPOUT)) & ~is_chance & ~is_clipping
    return starts[is_dropout], lengths[is_dropout]
