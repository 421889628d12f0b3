"""Resampling to crank angle, by a Kaiser-windowed sinc that widens as the engine slows."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esnfault import checks
from esnfault.data.cycles.speed import position_at
from esnfault.errors import require

MAX_POINTS = 2**20
ZERO_CROSSINGS = 24
KAISER_BETA = 7.0  # a stop band 70 dB down
ROLLOFF = 0.91  # puts the start of the stop band at the lower of the two Nyquist frequencies
TABLE_STEPS = 8192  # for each zero crossing: looking up the nearest costs less than the stop band
CHUNK_WEIGHTS = 2**17


@cache
def _kernel_table() -> np.ndarray:
    distance = np.linspace(0, ZERO_CROSSINGS, ZERO_CROSSINGS * TABLE_STEPS + 1)
    window = np.i0(KAISER_BETA * np.sqrt(1 - (distance / ZERO_CROSSINGS) ** 2))
    return (np.sinc(distance) * window / window[0]).astype(np.float32)


def to_crank_angle(samples: np.ndarray, marks: np.ndarray, points: int) -> np.ndarray:
    """Resample each cycle of (channels, time) `samples` to `points` equal steps of crank angle.

    What lies below 0.8 of the lower Nyquist frequency (of time or of angle) is kept, and what
    lies above that frequency is removed.

    Returns:
        (cycles, channels, points): float64 for float64 samples, and otherwise float32.
    """
    points = checks.whole("data.angle_points", points, 2, MAX_POINTS)
    samples, marks = np.atleast_2d(samples), np.asarray(marks, np.float64)
    dtype = np.float64 if samples.dtype == np.float64 else np.float32
    channels, length = samples.shape
    cycles = max(len(marks) - 1, 0)
    if not cycles:
        return np.empty((0, channels, points), dtype)
    require(
        (np.diff(marks) > 0).all() and marks[0] >= -1 and marks[-1] <= length,
        f"cycle marks must increase and lie within the {length} samples given",
    )
    positions = position_at(marks, np.arange(cycles * points + 1) / points)
    cutoffs = ROLLOFF / np.maximum(np.diff(positions), 1)
    margin = int(ZERO_CROSSINGS / cutoffs.min()) + 2
    padded = np.pad(samples.astype(dtype, copy=False), ((0, 0), (margin, margin)), "reflect")
    resampled = np.empty((channels, len(cutoffs)), dtype)
    step = max(CHUNK_WEIGHTS // (2 * margin), 1)
    for start in range(0, len(cutoffs), step):
        chunk = slice(start, start + step)
        resampled[:, chunk] = _interpolate(padded, positions[:-1][chunk] + margin, cutoffs[chunk])
    return np.ascontiguousarray(resampled.reshape(channels, cycles, points).swapaxes(0, 1))


def _interpolate(samples: np.ndarray, positions: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    reach = int(ZERO_CROSSINGS / cutoffs.min()) + 1
    first = positions.astype(np.intp) - reach + 1
    distances = (
        np.arange(2 * reach, dtype=np.float32) - (positions - first).astype(np.float32)[:, None]
    )
    places = np.abs(distances) * (cutoffs * TABLE_STEPS).astype(np.float32)[:, None] + 0.5
    weights = _kernel_table().take(places.astype(np.intp), mode="clip").astype(samples.dtype)
    neighbours = sliding_window_view(samples, 2 * reach, axis=1)[:, first]
    return np.einsum("cpt,pt->cp", neighbours, weights) / weights.sum(1)
