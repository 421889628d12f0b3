"""Faults of measurement in one recording: dead channels, clipping, dropouts and gaps."""

from dataclasses import dataclass

import numpy as np

from esnfault.io import Recording

LEAST_CLIPPED = 5
# A sine, which lingers at its peaks more than any vibration, stays below this.
PILE_UP = 3
SHORTEST_DROPOUT = 32
DROPOUT_CHANCE = 1e-6


def count_clipped(values: np.ndarray) -> int:
    """The samples at the highest or lowest value, if many more lie there than just inside it."""
    clipped = 0
    for side in (values, -values):
        is_extreme = side == side.max()
        count = int(is_extreme.sum())
        if LEAST_CLIPPED <= count < len(side):
            inside = side[~is_extreme]
            clipped += count * (count > PILE_UP * int((inside == inside.max()).sum()))
    return clipped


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
            channel.clipped += count_clipped(values)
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
            if channel.clipped:
                share = 100 * channel.clipped / self.length
                found.append(f"channel {name} is clipped in {share:.3g}% of its samples")
            if channel.dropped:
                found.append(
                    f"channel {name} drops out for {channel.dropped:,} samples, "
                    f"first at sample {channel.first_dropout:,}"
                )
        return found
