"""What the checks need to know of a recording, gathered a block at a time in flat memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from esnfault.data.measurement import spectra
from esnfault.data.quality import clipped_samples, describe_glitch, find_dropouts, find_glitch
from esnfault.functional.held_out import spread_out
from esnfault.io import Recording
from esnfault.nn.signals import Signals

# Samples are measured in stretches of one length, so that the reader's blocks make no difference.
SHORTEST_STRETCH, LONGEST_STRETCH = 2**16, 2**20
# Spectra settle soon: after this many stretches, only one in as many adds to them.
SETTLED = 8
SHORTEST_SEGMENT, LONGEST_SEGMENT = 512, 4096
FEWEST_REVOLUTIONS, REVOLUTIONS = 10, 48  # in a segment for the lines
FEWEST_POINTS = 8  # in a revolution
# A speed column that strays further than this share from its mean has no one speed to check.
STEADY = 0.05
# Where no rate is known, only the ratios of frequencies matter.
ANY_RATE = 2.0**14
# A sample this far towards the recorder's limit is close to it.
CLOSE = 0.7
FEW_WINDOWS = 4


@dataclass
class Tally:
    """The samples of one channel."""

    name: str
    unit: str | None
    low: float = np.inf
    high: float = -np.inf
    clipped: int = 0
    close: int = 0  # to the limit at which others are clipped
    dropped: int = 0
    dropouts: int = 0
    first_dropout: int = 0  # counted from 1
    glitch: str | None = None

    @property
    def is_flat(self) -> bool:
        return self.low == self.high

    def add(self, values: np.ndarray, offset: int) -> None:
        low, high = float(values.min()), float(values.max())
        self.low, self.high = min(self.low, low), max(self.high, high)
        if len(clipped := values[clipped_samples(values[None])[0]]):
            about = values - (centre := values.mean())
            self.clipped += len(clipped)
            self.close += int((np.abs(about) >= CLOSE * np.abs(clipped - centre).min()).sum())
        if not self.glitch and (position := find_glitch(values)) is not None:
            self.glitch = describe_glitch(values[position], offset + position)
        starts, lengths = find_dropouts(values)
        if len(starts):
            self.dropped += int(lengths.sum())
            self.dropouts += len(starts)
            self.first_dropout = self.first_dropout or offset + int(starts[0]) + 1


@dataclass(frozen=True)
class Profile:
    channels: Sequence[Tally]
    length: int
    gaps: int
    sample_rate: float | None
    rpm: float | None  # as stated
    has_tacho: bool
    floors: np.ndarray  # (channels, bands); all NaN if the recording is too short
    lines: np.ndarray  # (2, orders), of the signal and its envelope; zeros if they are not known


class Meter:
    """Measures one recording, given its first block.

    Args:
        rpm: overrides the file's.
        factors: bring each channel to another unit.
    """

    def __init__(
        self, first: Recording, rpm: float | None = None, factors: Sequence[float] = (1.0,)
    ) -> None:
        rpm = None if rpm and np.isnan(rpm) else rpm
        self.rate, self.rpm, self.factors = first.sample_rate, rpm or first.rpm, np.c_[factors]
        self.has_tacho = first.tacho is not None
        self.follows_column = not rpm
        self.channels = list(map(Tally, first.channels, first.units, strict=True))
        self.length = self.gaps = self.stretches = 0
        self.period = 60 * first.sample_rate / self.rpm if first.sample_rate and self.rpm else 0
        self.step = max(int(self.period / spectra.POINTS_PER_REVOLUTION), 1)
        turning = int(2 * REVOLUTIONS * self.period)
        self.stretch = min(max(turning, SHORTEST_STRETCH), LONGEST_STRETCH)
        self.waiting = np.empty((len(first.channels), 0))
        self.floor, self.lines = _MeanPower(), _MeanPower()

    def add(self, block: Recording) -> Self:
        self.gaps += block.gaps
        if self.follows_column and self.rpm and block.speeds is not None:
            self.period *= bool(np.abs(block.speeds / self.rpm - 1).max() <= STEADY)
        samples = block.samples
        self.waiting = np.hstack([self.waiting, samples]) if self.waiting.size else samples
        # The last stretch takes what is left over, so that none is short.
        while self.waiting.shape[1] >= 2 * self.stretch:
            self.measure(self.waiting[:, : self.stretch])
            self.waiting = self.waiting[:, self.stretch :]
        return self

    def passing(self, blocks: Iterable[Recording]) -> Iterator[Recording]:
        """The same blocks, each measured as it goes by."""
        for block in blocks:
            self.add(block)
            yield block

    def measure(self, samples: np.ndarray) -> None:
        """Take in a (channels, time) stretch. It need not follow on from the last."""
        length = samples.shape[1]
        samples = samples if (self.factors == 1).all() else samples * self.factors
        for channel, values in zip(self.channels, samples, strict=True):
            channel.add(values, self.length)
        if self.stretches < SETTLED or not self.stretches % SETTLED:
            if length >= 2 * SHORTEST_SEGMENT:
                self.floor.add(samples, min(length // 4 * 2, LONGEST_SEGMENT))
            if FEWEST_POINTS <= self.period <= length / FEWEST_REVOLUTIONS:
                both = spectra.with_envelope(samples, self.step)
                size = min(int(REVOLUTIONS * self.period / self.step), both.shape[-1])
                self.lines.add(both, _quick_size(size))
        self.length += length
        self.stretches += 1

    def profile(self) -> Profile:
        """Of all that was added."""
        if self.waiting.size:
            self.measure(self.waiting)
            self.waiting = self.waiting[:, :0]
        rate = self.rate
        floors = np.full((len(self.channels), len(spectra.BAND_EDGES) - 1), np.nan, np.float32)
        lines = np.zeros((2, len(spectra.ORDERS)), np.float16)
        if self.floor.count:
            floors[:] = spectra.floor_of(self.floor.mean(), rate or ANY_RATE)
        if self.lines.count and self.period:
            revolutions = self.lines.size * self.step / self.period
            lines[:] = spectra.lines_of(self.lines.mean(), revolutions, self.lines.count)
        return Profile(
            self.channels, self.length, self.gaps, rate, self.rpm, self.has_tacho, floors, lines
        )


def profile_of_windows(x: Signals, sample_rate: float | None) -> Profile:
    """Of a few of these windows, taken for parts of one recording."""
    names = tuple(map(str, range(1, x.channels + 1)))
    meter = Meter(Recording(np.empty((x.channels, 0)), sample_rate, names, (None,) * x.channels))
    few = x[spread_out(torch.arange(len(x)), FEW_WINDOWS)]
    for start, length in zip(few.starts.tolist(), few.lengths.tolist(), strict=True):
        meter.measure(x.samples[:, start : start + length].cpu().numpy())
    return meter.profile()


class _MeanPower:
    """A running mean of periodograms, with segments of the size that it is first given."""

    def __init__(self) -> None:
        self.size, self.count, self.total = 0, 0, np.zeros(())

    def add(self, samples: np.ndarray, size: int) -> None:
        self.size = self.size or size
        if samples.shape[-1] >= self.size:
            powers = spectra.periodograms(samples, self.size)
            self.total, self.count = self.total + powers.sum(-2), self.count + powers.shape[-2]

    def mean(self) -> np.ndarray:
        return self.total / self.count


def _quick_size(size: int) -> int:
    """A size just below this one that has only small prime factors, as the FFT prefers."""
    spare = size.bit_length() - 5
    return size >> spare << spare
