"""Whether two channels hold the same samples at a given alignment.

Separate recordings of one machine share its tones, or the shape of its impacts. Only copies share
the noise between those too, which a recording does not share with its own next period.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esnfault.data.copies.landmarks import standardised
from esnfault.data.resampling import CLEAN_BAND

# Lengths of an excerpt in steps, which are half periods of the highest frequency compared.
SHORTEST, GLANCE, LONGEST = 96, 256, 4096
MOST_SAMPLES = 2**15
# Mean cosines of the phase difference. Unrelated noise gives about 0.3.
AGREEMENT, ROUGH_AGREEMENT = 0.9, 0.6
# A filter's response is taken to be smooth over this many bins.
SMOOTHING_BINS = 25
# Below this share of the mean power, a cell holds only what leaks from its neighbours.
LEAKAGE = 1e-5
FEWEST_CHANGES = 32
# Shares of the power that a filter carries over from one track to the other.
LEAST_EXPLAINED, FAITHFUL = 0.5, 0.9
# Below this share of the mean power, a band has been filtered out.
STOP_BAND = 1e-3

_taper = lru_cache(32)(np.hanning)


class Track(Protocol):
    """One channel's samples. An array will do, and so will anything that reads them on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Place:
    """A point in a track, from which time is counted in steps of `scale` samples."""

    track: Track
    sample: float
    scale: float

    @property
    def first(self) -> float:
        return -self.sample / self.scale

    @property
    def last(self) -> float:
        return (len(self.track) - self.sample) / self.scale

    def spectrum(self, start: float, steps: int) -> np.ndarray:
        """Of a stretch. Its bins are the same frequencies at any sample rate."""
        length = min(round(steps * self.scale), len(self.track))
        at = min(max(round(self.sample + start * self.scale), 0), len(self.track) - length)
        samples = standardised(self.track[at : at + length].astype(np.float64))
        return np.fft.rfft(samples * _taper(length))

    def octave(self, start: float, steps: int) -> np.ndarray:
        """The spectrum at periods of two to four steps."""
        return self.spectrum(start, steps)[steps // 4 : steps // 2]


class Match(NamedTuple):
    steps: float  # that the tracks share: all of their overlap, or one excerpt of it
    is_faithful: bool = True  # neither adds a signal of its own


def compare(one: Place, other: Place) -> Match | None:
    first, last = max(one.first, other.first), min(one.last, other.last)
    if one.scale == other.scale:
        # Landmarks cannot tell one period of a noiseless tone from the next.
        if len(one.track) == len(other.track) and _common_changes(one.track, other.track, 0):
            return Match(one.last - one.first)
        lag = round(other.sample - one.sample)
        if _common_changes(one.track, other.track, lag) >= FEWEST_CHANGES:
            return Match(last - first)
    scale = min(one.scale, other.scale)
    steps = int(min(last - first, LONGEST, MOST_SAMPLES / scale)) // 32 * 32
    # Machines differ least in their low octaves, so a match there has to last longer.
    if steps < min(SHORTEST * scale, GLANCE):
        return None

    def octaves(middle: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
        start = min(max(middle - steps / 2, first), last - steps)
        return one.octave(start, steps), other.octave(start, steps)

    def could_match(middle: float) -> bool:
        spectra = octaves(middle, min(steps, GLANCE))
        return not all(map(np.any, spectra)) or _agree(*spectra, ROUGH_AGREEMENT)

    # Among thousands of short pieces of one machine, some are very much alike by chance.
    least = 1 - (1 - AGREEMENT) * min(2 * steps / LONGEST, 1) ** 1.25
    if not (could_match(0) and _agree(*octaves(0, steps), least)):
        return None
    start = min(max(-steps / 2, first), last - steps)
    of_either, of_both = _explained(one.spectrum(start, steps), other.spectrum(start, steps))
    if of_either < LEAST_EXPLAINED or (_repeats(one, steps) and _repeats(other, steps)):
        return None
    is_throughout = could_match(first) and could_match(last)
    return Match(last - first if is_throughout else steps, min(of_either, of_both) >= FAITHFUL)


def _common_changes(one: Track, other: Track, lag: int) -> int:
    """How often the value changes in an overlap that is equal but for gain and offset, else 0."""
    first, last = max(-lag, 0), min(len(one), len(other) - lag)
    changes = 0
    for start, end in pairwise([first, *range(first + GLANCE, last, MOST_SAMPLES), last]):
        a = standardised(one[start:end].astype(np.float64))
        b = standardised(other[start + lag : end + lag].astype(np.float64))
        if min(np.abs(a - b).max(), np.abs(a + b).max()) > 1e-6:
            return 0
        changes += int(np.count_nonzero(np.diff(a)))
    return changes


def _agree(one: np.ndarray, other: np.ndarray, least: float) -> bool:
    """Whether two spectra agree in phase, but for a filter.

    Tones fill few bins, impacts few instants, and sweeps few cells of time and frequency. With
    every cell weighing the same, at one resolution or another the noise between them decides.
    """
    cross = _phases(one * other.conj())
    response = _phases(_smoothed(cross))
    if (cross * response.conj()).real.mean() < least:
        return False
    both = np.stack([each / (_smoothed(np.abs(each)) + 1e-30) for each in (one, other * response)])
    width = len(one)
    while width >= 8:
        bands = sliding_window_view(both, width, axis=1)[:, :: width // 2]
        first, second = np.fft.ifft(bands * _taper(width))
        cross = first * second.conj()
        cosines = _phases(cross, LEAKAGE * np.abs(cross).mean()).real
        if np.average(cosines.mean(0), weights=_taper(width)) < least:
            return False
        width //= 3
    return True


def _explained(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """The coherent share of the power: of the better explained track, and where both have any.

    Different signals with one noise added, as made-up data often has, agree in phase but not here.
    """
    clean = slice(4, int(CLEAN_BAND * min(len(one), len(other))))
    one, other = one[clean], other[clean]
    powers = np.stack([_smoothed(np.abs(each) ** 2) + 1e-30 for each in (one, other)])
    coherence = np.abs(_smoothed(one * other.conj())) ** 2 / powers.prod(0)
    powers /= powers.mean(1, keepdims=True)
    weights = powers.max(0) * (powers.min(0) > STOP_BAND) + 1e-30
    return (powers * coherence).mean(1).max(), np.average(coherence, weights=weights)


def _repeats(place: Place, steps: int) -> bool:
    """Whether the stretch around this place comes again nearby."""
    context = int(min(place.last - place.first, 4 * LONGEST)) // 32 * 32
    steps = min(steps, context // 2)
    start = min(max(-context / 2, place.first), place.last - context)
    own = int(min(max(-steps / 2 - start, 0), context - steps)) // 2
    band = place.octave(start, context)
    level = np.sqrt(_smoothed(np.abs(band) ** 2, len(band) // 8)) + 1e-30
    signal = np.fft.ifft(band / level * _taper(len(band)), context // 2)  # a point in two steps
    signal = _phases(signal)
    width = steps // 2
    pattern = np.fft.fft(signal[own : own + width] * _taper(width), len(signal))
    likeness = np.abs(np.fft.ifft(np.fft.fft(signal) * pattern.conj()))[: len(signal) - width + 1]
    # A slight delay would pass for a filter.
    likeness[max(own - width // 8, 0) : own + width // 8] = 0
    one, other = (place.octave(start + 2 * at, steps) for at in (own, int(likeness.argmax())))
    return _agree(one, other, ROUGH_AGREEMENT)


def _phases(values: np.ndarray, floor: float = 0) -> np.ndarray:
    return values / (np.abs(values) + floor + 1e-300)


def _smoothed(values: np.ndarray, width: int = SMOOTHING_BINS) -> np.ndarray:
    return np.convolve(values, _taper(width))[width // 2 :][: len(values)]
