"""Faults of measurement: dead channels, glitches, clipping, dropouts and gaps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from esnfault.errors import EsnfaultError, require
from esnfault.io import Recording
from esnfault.nn.context import Context, positions_of
from esnfault.nn.signals import Batch, Signals
from esnfault.text import some

LEAST_CLIPPED = 5
# A sine, which lingers at its peaks more than any vibration, stays below this.
PILE_UP = 3
SHORTEST_DROPOUT = 32
DROPOUT_CHANCE = 1e-6
# An impact rings, so some samples lie between it and the rest. A few samples this many times
# further out than all others are a glitch, and so is any minority at the second ratio.
GLITCH_RATIO, FEW_GLITCHES, MARKER_RATIO = 100, 5, 1e4
# A recording this many times louder than the usual one has another unit.
ODD_LEVEL_RATIO = 1e5
# The machine or a sensor is off this far below a recording's median level, or its loudest tenth.
OFF_BELOW_MEDIAN_DB, OFF_BELOW_LOUD_DB = 20, 40
LEVEL_POINTS = 256


class Finding(NamedTuple):
    """Something wrong with a measurement."""

    text: str  # a sentence that names the cause
    is_decisive: bool  # it could change the verdict


def clipped_samples(samples: np.ndarray) -> np.ndarray:
    """Which of (rows, time) lie at their row's extremes, if many more do than just inside them."""
    clipped = np.zeros(samples.shape, bool)
    for extreme, sign in ((samples.max(1), 1), (samples.min(1), -1)):
        is_extreme = samples == extreme[:, None]
        for row, marked in enumerate(is_extreme):
            if LEAST_CLIPPED <= (count := np.count_nonzero(marked)) < len(marked):
                inside = sign * samples[row, ~marked]
                if count > PILE_UP * np.count_nonzero(inside == inside.max()):
                    clipped[row] |= marked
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
    ratios = np.where(np.arange(1, len(ranked)) <= FEW_GLITCHES, GLITCH_RATIO, MARKER_RATIO)
    (gaps,) = np.nonzero((ranked[:-1] > ratios * ranked[1:]) & (ranked[1:] > 0))
    return int(np.argmax(sizes >= ranked[gaps[-1]])) if len(gaps) else None


def _glitch(value: float, position: int) -> str:
    return f"a glitch of {value:.3g} at sample {position + 1:,}, far beyond the rest of the signal"


def require_sound(samples: np.ndarray, channels: Sequence[str]) -> None:
    """Refuse a (channels, time) recording that would spoil a model trained on it."""
    flat = np.array(channels)[samples.max(1) == samples.min(1)]
    require(not len(flat), f"channel {some(flat)} is flat: silence or a dead sensor")
    for name, values in zip(channels, samples, strict=True):
        if (position := find_glitch(values)) is not None:
            found = _glitch(values[position], position)
            raise EsnfaultError(f"channel {name} has {found}: mend it, or cut it out")


def require_no_glitch_in(x: Signals, name_of: Callable[[int], str]) -> None:
    """The same for items that are too short to judge alone, taken together."""
    for values in x.samples.cpu().numpy()[:, : int((x.starts + x.lengths).max())]:
        if (position := find_glitch(values)) is not None:
            item = int(torch.searchsorted(x.starts, position, right=True)) - 1
            found = _glitch(values[position], position - int(x.starts[item]))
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
    swings = torch.aminmax(x.thinned(LEVEL_POINTS), dim=-1)
    levels = 20 * np.log10((swings.max - swings.min).cpu().double().numpy() + 1e-300)
    # Where each item is a recording of its own, those of its class stand in for the rest.
    is_bare = len(np.unique(context.recording)) == len(x)
    for members in positions_of(context.recording * (not is_bare) * (labels.max() + 1) + labels):
        own = levels[members]
        if np.ptp(own, axis=0).max() > OFF_BELOW_MEDIAN_DB:
            median, loud = np.quantile(own, [0.5, 0.9], 0, method="higher")
            least = np.maximum(loud - OFF_BELOW_LOUD_DB, median - OFF_BELOW_MEDIAN_DB)
            is_on = (own >= (median - OFF_BELOW_LOUD_DB if is_bare else least)).all(1)
            running[members] = is_on if is_on.any() else True
    return running


def find_dropouts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and lengths of stretches at one value that coarse steps cannot explain."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    lengths = np.diff(starts, append=len(values))
    if len(starts) == 1:
        return starts, lengths
    repeats = 1 - len(starts) / len(values)
    long = np.flatnonzero(lengths >= SHORTEST_DROPOUT)
    held = values[starts[long]]
    is_clipping = ((held == values.max()) | (held == values.min())) & (held != 0)
    long = long[(len(starts) * repeats ** lengths[long] < DROPOUT_CHANCE) & ~is_clipping]
    return starts[long], lengths[long]


@dataclass
class _Channel:
    low: float = np.inf
    high: float = -np.inf
    clipped: int = 0
    dropped: int = 0
    first_dropout: int | None = None
    glitch: str | None = None


class Quality:
    """Tallies over the consecutive blocks of one recording."""

    def __init__(self, channels: tuple[str, ...]) -> None:
        self.length = 0
        self._gaps = 0
        self._channels = {name: _Channel() for name in channels}

    def add(self, block: Recording) -> None:
        for channel, values in zip(self._channels.values(), block.samples, strict=True):
            channel.low = min(channel.low, values.min())
            channel.high = max(channel.high, values.max())
            channel.clipped += int(clipped_samples(values[None]).sum())
            if not channel.glitch and (position := find_glitch(values)) is not None:
                channel.glitch = _glitch(values[position], self.length + position)
            starts, lengths = find_dropouts(values)
            if len(lengths) and lengths.max() >= SHORTEST_DROPOUT:
                channel.dropped += int(lengths.sum())
                channel.first_dropout = channel.first_dropout or self.length + int(starts[0]) + 1
        self._gaps += block.gaps
        self.length += block.samples.shape[1]

    def problems(self) -> list[str]:
        found = []
        if self._gaps:
            found.append(f"its time column has {self._gaps} gap{'s' * (self._gaps > 1)}")
        for name, channel in self._channels.items():
            if channel.low == channel.high:
                found.append(f"channel {name} is flat: silence or a dead sensor")
                continue
            if channel.glitch:
                found.append(f"channel {name} has {channel.glitch}")
            if channel.clipped:
                share = 100 * channel.clipped / self.length
                found.append(f"channel {name} is clipped in {share:.3g}% of its samples")
            if channel.dropped:
                found.append(
                    f"channel {name} drops out for {channel.dropped:,} samples, "
                    f"first at sample {channel.first_dropout:,}"
                )
        return found
