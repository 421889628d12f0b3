"""The length of a cycle, from the autocorrelation of the band envelopes."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.cycles.envelopes import Envelopes

POINTS = 192  # in the longest period of an octave
WINDOW_PERIODS = 8
MIN_CYCLES = 3
PLACES = (0.5, 0.15, 0.85)
# The logarithm of how much the speed changes across a window, mildest first.
SWEEPS = np.array(sorted(np.arange(-15, 16) * 0.025, key=abs))
CLEAR = 7.0  # standard deviations of the correlation that noise would give
LEAST_MODULATION = 0.01  # a steady tone's envelopes vary less than this


@dataclass(frozen=True)
class Repeat:
    """A stretch in which the envelopes repeat. `marks` are in frames."""

    marks: np.ndarray
    correlation: float
    clarity: float


def autocorrelation(values: np.ndarray, slowest: int) -> tuple[np.ndarray, np.ndarray]:
    """Of (..., n, bands) values, without what takes more than `slowest` points to vary.

    Returns the (..., n) correlations, and their standard deviations if nothing repeated.
    """
    from scipy import fft

    n = values.shape[-2]
    size = fft.next_fast_len(2 * n, real=True)
    spectra = fft.rfft(values - values.mean(-2, keepdims=True), size, axis=-2)
    power = spectra.real**2 + spectra.imag**2
    power[..., : size // slowest + 1, :] = 0
    quiet = LEAST_MODULATION**2 * n * values.shape[-1]
    sums = fft.irfft(power.sum(-1), size)[..., :n]
    overlap = 1 - np.arange(n) / n
    correlation = sums / (sums[..., :1] + quiet) / overlap
    # Bartlett's formula, on a spectrum smoothed until the lines of a period no longer show.
    groups = np.add.reduceat(power, np.arange(0, size // 2, 4 * size // slowest), axis=-2)
    spread = np.square(groups).sum((-2, -1)) / np.square(groups.sum((-2, -1))).clip(1e-30)
    variance = spread / (4 * size // slowest) * size / (2 * n)
    return correlation, np.sqrt(variance[..., None].clip(1e-12) / overlap)


def peaks(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between-point lags and heights of the local maxima; the height is -1 elsewhere."""
    before, here, after = correlation[..., :-2], correlation[..., 1:-1], correlation[..., 2:]
    # A peak counts only after the correlation has fallen away from lag 0.
    is_peak = (here > before) & (here >= after) & (np.minimum.accumulate(here, -1) < 0)
    shift = np.where(is_peak, (after - before) / (2 * (2 * here - before - after)).clip(1e-12), 0)
    heights = np.where(is_peak, here + shift * (after - before) / 4, -1)
    return np.arange(1, correlation.shape[-1] - 1) + shift, heights


def find_repeat(envelopes: Envelopes, shortest: float, longest: float) -> Repeat | None:
    """The best repetition with a period in the range, which may be a part or multiple of a cycle."""
    longest = min(longest, envelopes.frames / MIN_CYCLES)
    if longest <= shortest:
        return None
    bounds = np.geomspace(shortest, longest, int(np.ceil(np.log2(longest / shortest))) + 1)
    for place in PLACES:
        found = [
            _best_in_octave(envelopes, low, high, place)
            for low, high in zip(bounds[:-1], bounds[1:], strict=True)
        ]
        clear = [repeat for repeat in found if repeat.clarity >= CLEAR]
        if clear:
            return max(clear, key=lambda repeat: repeat.clarity)
    return None


def _best_in_octave(envelopes: Envelopes, low: float, high: float, place: float) -> Repeat:
    """Try a window at each steady acceleration, so that a run-up repeats as a steady run does."""
    span = min(WINDOW_PERIODS * high, envelopes.frames)
    start = (envelopes.frames - span) * place
    step = max(high / POINTS, 1)
    count = int(span / step)
    lengths = np.exp(-SWEEPS[:, None] * np.linspace(0, 1, count))
    edges = np.pad(np.cumsum(lengths, 1), ((0, 0), (1, 0)))
    edges = start + edges / edges[:, -1:] * span
    correlation, noise = autocorrelation(envelopes.between(edges), int(high / step) + 1)
    lags, heights = peaks(correlation[:, : int(high / step) + 3])
    heights[(lags < low / step - 1) | (lags > high / step + 1)] = -1
    sweep, at = np.unravel_index(heights.argmax(), heights.shape)
    marks = np.interp(np.arange(0, count, lags[sweep, at]), np.arange(count + 1), edges[sweep])
    height = float(heights[sweep, at])
    return Repeat(marks, height, height / float(noise[sweep, at + 1]))
