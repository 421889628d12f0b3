"""Landmarks: short codes for places in a signal, which an altered copy has as well.

A frame is whitened and split into octaves. Within one octave a filter is little more than a gain,
a phase shift and a delay, so the envelope keeps its peaks. A landmark is one such peak, and its
code is the phase of the signal around it, relative to the phase at the peak.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAMES = (512, 2048, 8192)
OCTAVES, FEWEST_BINS = 6, 32
PEAKS = 8  # in each octave of a frame, and twice as many in the shortest
# Where the phase is read, in points from the peak. An octave has two points for each of its bins.
AROUND = 3 * np.r_[-8:0, 1:9]
WHITENING_BANDS = 8  # in each octave
# A bin this many times above its neighbours is a tone, which separate recordings share.
TONE = 4
# A sharp bend is a landmark too: one in each run of samples, known by the bends one run either way.
RUN = 16
FEWEST_SAMPLES = 3 * RUN + 3
BATCH_SAMPLES = 2**17

LANDMARK = np.dtype(
    [
        ("code", np.uint64),
        ("sample", np.float64),
        ("scale", np.float32),  # the octave reaches up to half a cycle in this many samples
        ("track", np.int32),
    ]
)


class Frame(NamedTuple):
    """`size` times `stretch` samples, or fewer, to be read as if resampled to `size`."""

    samples: np.ndarray
    size: int
    stretch: float
    track: int
    start: int


def landmarks(frames: Iterable[Frame]) -> np.ndarray:
    found = [np.empty(0, LANDMARK)]
    waiting: dict[int, list[Frame]] = {size: [] for size in FRAMES}
    for frame in frames:
        batch = waiting[frame.size]
        batch.append(frame)
        if len(batch) * frame.size >= BATCH_SAMPLES:
            found.extend(_of_batch(batch))
            batch.clear()
    for batch in filter(None, waiting.values()):
        found.extend(_of_batch(batch))
    return np.concatenate(found)


def standardised(samples: np.ndarray) -> np.ndarray:
    """Centred and at most 1 in size along the last axis, so that no unit overflows float32."""
    centred = samples - samples.mean(-1, keepdims=True, dtype=np.float64).astype(samples.dtype)
    return centred / np.maximum(np.abs(centred).max(-1, keepdims=True), 1e-37)


def _of_batch(frames: list[Frame]) -> Iterator[np.ndarray]:
    size = frames[0].size
    stretches, tracks, starts = map(np.array, list(zip(*frames, strict=True))[2:])
    spans = np.round(size * stretches).astype(int)
    lengths = np.array([len(frame.samples) for frame in frames])
    spectra = np.empty((len(frames), size // 2), np.complex64)
    for length, span in set(zip(lengths.tolist(), spans.tolist(), strict=True)):
        (rows,) = np.nonzero((lengths == length) & (spans == span))
        samples = np.stack([frames[row].samples for row in rows])
        samples = standardised(samples).astype(np.float32, copy=False)
        if span == FRAMES[0]:
            at, places, codes = _bends(samples)
            yield _marks(codes, starts[rows[at]] + places, 1, tracks[rows[at]])
        edge = _arch(2 * (length // 32))[: length // 32] ** 2
        samples[:, : len(edge)] *= edge
        samples[:, length - len(edge) :] *= edge[::-1]
        spectra[rows] = np.fft.rfft(samples, span, norm="ortho")[:, : size // 2]
    for octave in range(OCTAVES):
        bins = size // 4 >> octave
        if bins < FEWEST_BINS:
            break
        band = _whitened(spectra[:, bins : 2 * bins]) * _arch(bins) ** 0.5
        rows, places, codes = _peaks(band, PEAKS * (1 + (size == FRAMES[0])))
        places *= spans[rows]
        found = _marks(codes, starts[rows] + places, stretches[rows] * 2**octave, tracks[rows])
        yield found[places < lengths[rows]]


def _marks(*columns: np.ndarray | int) -> np.ndarray:
    found = np.empty(np.shape(columns[0]), LANDMARK)
    for name, column in zip(LANDMARK.names or (), columns, strict=True):
        found[name] = column
    return found[found["code"] != 0]


def _packed(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits, axis=1).view(np.uint64)[:, 0]


def _bends(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the sharpest bends: the frame, the sample, and a code that only unfiltered copies have.

    It spans so few samples that it finds pieces whose overlap is too short for any octave.
    """
    bends = np.diff(samples, 2)
    cells = (bends.shape[1] - 1) // RUN - 2
    sizes = np.abs(bends[:, RUN : RUN * (cells + 1)]).reshape(len(bends), cells, RUN)
    places = (sizes.argmax(2) + RUN * np.arange(cells)).ravel()
    rows = np.repeat(np.arange(len(bends)), cells)
    near = sliding_window_view(bends, 2 * RUN + 1, axis=1)[rows, places]
    signs = near[:, 1:] * near[:, :-1] > 0
    return rows, places + RUN, _packed(np.hstack([signs, np.diff(np.abs(near)) > 0]))


@cache
def _arch(length: int) -> np.ndarray:
    return np.sin(np.pi * (np.arange(length, dtype=np.float32) + 0.5) / length)


@cache
def _triangles(bins: int) -> np.ndarray:
    """(bands, bins) weights that interpolate between the bands."""
    bands = min(max(bins // 48, 2), WHITENING_BANDS)
    places = np.linspace(0, bands - 1, bins, dtype=np.float32)
    return np.maximum(1 - np.abs(places - np.arange(bands, dtype=np.float32)[:, None]), 0)


def _whitened(band: np.ndarray) -> np.ndarray:
    """(frames, bins) with a level floor and no tones."""
    levels = np.log(np.abs(band) + 1e-12)
    weights = _triangles(band.shape[1])
    floor = levels @ (weights.T / weights.sum(1)) @ weights
    return band * np.exp(-floor - 2 * np.maximum(levels - floor - np.float32(np.log(TONE)), 0))


def _peaks(band: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the envelope's peaks: the frame, the place as a share of the frame, and the code."""
    count, bins = band.shape
    points = 2 * bins
    centred = np.zeros((count, points), np.complex64)
    centred[:, : bins // 2], centred[:, -bins // 2 :] = band[:, bins // 2 :], band[:, : bins // 2]
    signal = np.fft.ifft(centred).ravel()
    envelope = np.abs(signal)
    cell = points // cells
    peaks = envelope.reshape(-1, cell).argmax(1) + np.arange(0, len(signal), cell)
    peaks = peaks[np.abs(peaks % points - (points - 1) / 2) < points / 2 - AROUND[-1] - 1]
    before, top, after = (envelope[peaks + step] for step in (-1, 0, 1))
    is_peak = (top > before) & (top > after)
    peaks, before, top, after = (each[is_peak] for each in (peaks, before, top, after))
    shift = 0.5 * (after - before) / ((top - before) + (top - after))
    taps = (peaks - (shift < 0))[:, None] + np.r_[0, AROUND]
    share = (shift % 1)[:, None]
    values = signal[taps] * (1 - share) + signal[taps + 1] * share
    relative = values[:, 1:] * values[:, :1].conj()
    # Four signs a value place its phase in one of eight sectors.
    signs = np.hstack([relative, relative * np.complex64(1 + 1j)]).view(np.float32) > 0
    return peaks // points, (peaks % points + shift) / points, _packed(signs)
