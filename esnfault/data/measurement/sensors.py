"""Faults that the spectrum's floor shows: a dead channel, swapped cables and a wrong rate."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esnfault.data.measurement.spectra import BANDS_PER_OCTAVE, REACH, resonances

FEWEST_BANDS = 2 * BANDS_PER_OCTAVE
# Differences this small are chance, so they must not correlate well.
CHANCE_DB = 1.0
# Resonances count up to this height, so that a match takes several of them.
FULL_RESONANCE_DB = 3.0
# Rates from a quarter to four times the stated one, and a little more.
SHIFTS = np.arange(-2 * BANDS_PER_OCTAVE - 2, 2 * BANDS_PER_OCTAVE + 3)
IS_STATED = np.abs(SHIFTS) <= 1
# A channel's gain is more easily changed than its spectrum, so it counts less.
GAIN_WEIGHT = 0.5


def level_and_texture(floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (..., bands) floors: the level of the louder bands, and the usual size of resonances.

    Both are in dB, and mains hum alters neither.
    """
    return _quantile(floors, 0.75), _quantile(np.abs(resonances(floors)), 0.4)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the last axis and without its NaNs. NumPy's own takes a row at a time."""
    at = (share * (~np.isnan(values)).sum(-1, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(values), at, -1)[..., 0]


def pair_likeness(floors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(channels, channels, n): how like that of each other recording a pair's difference is.

    The difference of two channels depends on where they are, and little on what shakes them.
    Swapped cables negate it.
    """
    is_shared = ~np.isnan(others[:, :1] + floors[:1])
    count = is_shared.sum(-1, keepdims=True).clip(1)

    def centred(values: np.ndarray) -> np.ndarray:
        values = np.where(is_shared, values - values.mean(-2, keepdims=True), 0)
        return values - (1 - GAIN_WEIGHT) * values.sum(-1, keepdims=True) / count

    def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        gram = a @ b.mT / count
        own = np.diagonal(gram, axis1=1, axis2=2)
        return own[:, :, None] + own[:, None] - gram - gram.mT

    own, other = centred(floors), centred(others)
    sizes = (products(own, own) + 4 * CHANCE_DB**2) * (products(other, other) + 4 * CHANCE_DB**2)
    return np.moveaxis(products(own, other) / np.sqrt(sizes), 0, -1)


def without_highest(heights: np.ndarray) -> np.ndarray:
    """(channels, bands) resonances, with NaN for the highest of each channel and its flanks."""
    distances = np.abs(np.arange(heights.shape[1]) - np.nanargmax(heights, 1)[:, None])
    return np.where(distances <= REACH, np.nan, heights)


def shifted_likeness(heights: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(shifts, n): the correlation of a recording's resonances with each other recording's.

    A shift is how many bands higher they lie than the other's.
    """
    own, other = (each.clip(-FULL_RESONANCE_DB, FULL_RESONANCE_DB) for each in (heights, others))
    padded = np.pad(own, ((0, 0), (SHIFTS[-1],) * 2), constant_values=np.nan)
    is_used = ~np.isnan(other[:, 0]).all(0)
    shifted = sliding_window_view(padded, own.shape[1], 1).swapaxes(0, 1)[..., is_used]
    a, b = shifted.reshape(len(SHIFTS), -1), other[..., is_used].reshape(len(other), -1).T
    has_a, has_b = (np.isfinite(each).astype(np.float32) for each in (a, b))
    a, b, count = np.nan_to_num(a), np.nan_to_num(b), has_a @ has_b
    chance = count * (CHANCE_DB / 2) ** 2 + 1
    likeness = a @ b / np.sqrt((a**2 @ has_b + chance) * (has_a @ b**2 + chance))
    # A short overlap matches by chance more easily.
    enough = np.maximum(FEWEST_BANDS, 0.6 * count.max(0))
    return np.where(count >= enough, likeness, 0)
