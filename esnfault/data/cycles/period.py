"""The length of a cycle, from the autocorrelation of the band envelopes."""

import itertools

import numpy as np

from esnfault.data.cycles.envelopes import LEAST_MODULATION, Envelopes
from esnfault.data.cycles.speed import position_at

POINTS = 192  # in the longest period of an octave
FINE_POINTS = 1024
WINDOW_PERIODS = 8
MIN_CYCLES = 3
PLACES = (0.5, 0.15, 0.85)  # where along the recording a window is tried, until one is clear
# The logarithm of how much the speed changes across a window, mildest first.
SWEEPS = np.array(sorted(np.arange(-15, 16) * 0.025, key=abs))
CLEAR = 7.0  # standard deviations of the correlation that noise would give


def _autocorrelation(values: np.ndarray, slowest: int) -> tuple[np.ndarray, np.ndarray]:
    """Of (..., n, bands) values, without what takes more than `slowest` points to vary.

    Returns the (..., n) correlations, and their standard deviations if nothing repeated.
    """
    from scipy import fft

    n = values.shape[-2]
    size = fft.next_fast_len(2 * n, real=True)
    spectra = fft.rfft(values - values.mean(-2, keepdims=True), size, axis=-2)
    power = spectra.real**2 + spectra.imag**2
    power[..., : size // slowest + 1, :] = 0
    power /= power.sum(-2, keepdims=True) * 2 / size + LEAST_MODULATION**2 * n
    sums = fft.irfft(power.sum(-1), size)[..., :n]
    overlap = 1 - np.arange(n) / n
    correlation = sums / values.shape[-1] / overlap
    # Bartlett's formula, on a spectrum smoothed until the lines of a period no longer show.
    groups = np.add.reduceat(power, np.arange(0, size // 2, 4 * size // slowest), axis=-2)
    spread = np.square(groups).sum((-2, -1)) / np.square(groups.sum((-2, -1))).clip(1e-30)
    variance = spread / (4 * size // slowest) * size / (2 * n)
    return correlation, np.sqrt(variance[..., None].clip(1e-6) / overlap)


def _peaks(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between-point lags and heights of the local maxima; the height is -1 elsewhere."""
    before, here, after = correlation[..., :-2], correlation[..., 1:-1], correlation[..., 2:]
    # A peak counts only after the correlation has fallen away from lag 0.
    is_peak = (here > before) & (here >= after) & (np.minimum.accumulate(here, -1) < 0)
    shift = np.where(is_peak, (after - before) / (2 * (2 * here - before - after)).clip(1e-12), 0)
    heights = np.where(is_peak, here + shift * (after - before) / 4, -1)
    return np.arange(1, correlation.shape[-1] - 1) + shift, heights


def find_repeat(
    envelopes: Envelopes, shortest: float, longest: float, at_start: bool
) -> np.ndarray:
    """Marks over the stretch that repeats most clearly, or none. All lengths are in frames.

    Their period may be a part or a multiple of a cycle.
    """
    longest = min(longest, envelopes.frames / MIN_CYCLES)
    octaves = max(int(np.ceil(np.log2(longest / shortest))), 1)
    bounds = np.geomspace(shortest, longest, octaves + 1)
    for place in (0,) if at_start else PLACES:
        found = [_best_in_octave(envelopes, *ends, place) for ends in itertools.pairwise(bounds)]
        clarity, marks = max(found, key=lambda pair: pair[0])
        if clarity >= CLEAR:
            return marks
    return np.empty(0)


def repeating_lags(envelopes: Envelopes, marks: np.ndarray, longest: float) -> np.ndarray:
    """The lags, in units of the marks' spacing, after which the pattern repeats as well as any.

    One firing resembles the next, but less than it resembles itself a whole cycle later.
    """
    points = int(min(FINE_POINTS, np.median(np.diff(marks))))
    phases = np.arange((len(marks) - 1) * points + 1) / points
    values = envelopes.between(position_at(marks, phases))
    reach = int(max(min(longest * points, 0.6 * len(values)), 1.1 * points))
    correlation, noise = _autocorrelation(values, reach)
    # A dropout spoils more pairs of points at some lags than at others.
    is_heard = (np.abs(values - 1) > 1e-4).any(1)
    pairs = np.fft.irfft(np.abs(np.fft.rfft(is_heard, 2 * len(values))) ** 2)[: len(values)]
    heard = pairs / max(pairs[0], 1) / (1 - np.arange(len(values)) / len(values))
    lags, heights = _peaks((correlation / heard.clip(0.5))[: reach + 3])
    best = min(float(heights.max()), 1)
    unexplained = max(1 - best, 0.02)
    doubt = 1.5 * noise[heights.argmax() + 1] * unexplained + 0.15 * min(best, unexplained)
    return lags[heights >= max(best - doubt, 0)] / points


def _best_in_octave(
    envelopes: Envelopes, low: float, high: float, place: float
) -> tuple[float, np.ndarray]:
    """Try a window at each steady acceleration, so that a run-up repeats as a steady run does."""
    span = min(WINDOW_PERIODS * high, envelopes.frames)
    start = (envelopes.frames - span) * place
    step = max(high / POINTS, 1)
    count = int(span / step)
    lengths = np.exp(-SWEEPS[:, None] * np.linspace(0, 1, count))
    edges = np.pad(np.cumsum(lengths, 1), ((0, 0), (1, 0)))
    edges = start + edges / edges[:, -1:] * span
    correlation, noise = _autocorrelation(envelopes.between(edges), int(high / step) + 1)
    lags, heights = _peaks(correlation[:, : int(high / step) + 3])
    heights[(lags < low / step - 1) | (lags > high / step + 1)] = -1
    sweep, at = np.unravel_index(heights.argmax(), heights.shape)
    marks = np.interp(np.arange(0, count, lags[sweep, at]), np.arange(count + 1), edges[sweep])
    return float(heights[sweep, at] / noise[sweep, at + 1]), marks
