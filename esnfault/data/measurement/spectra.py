"""Two spectra on logarithmic axes, along which a wrong rate or speed is a plain shift.

The floor shows a machine's resonances, which stay where they are at any speed. The lines show
what repeats with its shaft.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MOST_SEGMENTS = 16
BANDS_PER_OCTAVE = 24
BAND_EDGES = 2 ** ((np.arange(20 * BANDS_PER_OCTAVE + 1) - 0.5) / BANDS_PER_OCTAVE)  # in Hz
# The lowest bins are too wide for a band, and the top shows only the recorder's filter.
LOWEST_BIN, HIGHEST_SHARE = 12, 0.42
# A median over this many bins removes a steady tone.
TONE_BINS = 9
# A resonance is measured from the mean of the bands this far to each side.
REACH = 3 * BANDS_PER_OCTAVE // 4

STEPS_PER_OCTAVE = 144
FIRST_ORDER = 3 * STEPS_PER_OCTAVE  # its position in `ORDERS`
ORDERS = 2 ** (np.arange(-FIRST_ORDER, 5 * STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE)
POINTS_PER_REVOLUTION = 128
# A filter of this many points keeps a ringing resonance from folding down among the orders.
FILTER_STEPS = 4
# A line's height is measured from the median of this many bins.
SURROUNDING_BINS = 25
# One bin in five of a single periodogram of noise stands out this far.
CHANCE_HEIGHT_DB = 3.5
TINY = 1e-60


def periodograms(samples: np.ndarray, size: int) -> np.ndarray:
    """(..., time) to (..., segments, bins), from a bounded number of segments spread along it."""
    length = samples.shape[-1]
    starts = np.linspace(0, length - size, min(2 * length // size - 1, MOST_SEGMENTS)).astype(int)
    segments = sliding_window_view(samples, size, -1)[..., starts, :].astype(float)
    segments -= segments.mean(-1, keepdims=True)
    spectra = np.fft.rfft(segments * np.hanning(size))
    return (spectra.real**2 + spectra.imag**2) / size


def floor_of(power: np.ndarray, sample_rate: float) -> np.ndarray:
    """(channels, bins) to (channels, bands): the density in dB without tones, NaN out of range."""
    size = 2 * (power.shape[1] - 1)
    edges = BAND_EDGES / sample_rate * size + 0.5
    decibels = _running_median(10 * np.log10(power / sample_rate + TINY), TONE_BINS)
    sums = [np.interp(edges, np.arange(1, len(row) + 1), row.cumsum()) for row in decibels]
    is_inside = (edges[:-1] >= LOWEST_BIN) & (edges[1:] <= HIGHEST_SHARE * size)
    return np.where(is_inside, np.diff(sums) / np.diff(edges), np.nan)


def with_envelope(samples: np.ndarray, step: int) -> np.ndarray:
    """(2, channels, points): the signal and its steepness, low-passed, at every `step`."""
    count = (samples.shape[1] - 1) // step
    taps = np.blackman(FILTER_STEPS * step + 2)[1:-1].reshape(-1, step).T.astype(samples.dtype)
    both = samples - samples[:, :1], np.abs(np.diff(samples))
    parts = np.stack([each[:, : count * step].reshape(-1, count, step) @ taps for each in both])
    return np.einsum("...ii->...", sliding_window_view(parts, FILTER_STEPS, 2))


def lines_of(power: np.ndarray, revolutions: float, segments: int) -> np.ndarray:
    """(2, channels, bins) to (2, orders): by how many dB each order stands out, over all channels.

    `power` is the mean of this many `segments`, each this many `revolutions` long.
    """
    decibels = 10 * np.log10(power[..., : int(ORDERS[-1] * revolutions) + SURROUNDING_BINS] + TINY)
    heights = (decibels - _running_median(decibels, SURROUNDING_BINS)).mean(1)
    heights = (heights - CHANCE_HEIGHT_DB / segments**0.5).clip(0)
    bins = np.arange(heights.shape[1])
    lines = np.array([np.interp(ORDERS * revolutions, bins, row, right=0) for row in heights])
    return sliding_window_view(np.pad(lines, ((0, 0), (1, 1))), 3, -1).max(-1)


def resonances(floors: np.ndarray) -> np.ndarray:
    """(..., bands) floors about their mean over an octave and a half, which removes any tilt."""

    def sums(values: np.ndarray) -> np.ndarray:
        running = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(REACH + 1, REACH)]).cumsum(-1)
        return running[..., 2 * REACH + 1 :] - running[..., : -2 * REACH - 1]

    means = sums(np.nan_to_num(floors)) / sums(~np.isnan(floors)).clip(1)
    return floors - means.astype(floors.dtype)


def level_and_texture(floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (channels, bands) floors: the level of the louder bands, and the usual resonance.

    Both are in dB, and mains hum alters neither.
    """
    count = np.count_nonzero(~np.isnan(floors[0]))
    levels, heights = np.sort(floors), np.sort(np.abs(resonances(floors)))
    return levels[:, int(0.75 * count)], heights[:, int(0.4 * count)]


def _running_median(values: np.ndarray, width: int) -> np.ndarray:
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(width // 2,) * 2], "reflect")
    return np.sort(sliding_window_view(padded.astype(np.float32), width, -1))[..., width // 2]
