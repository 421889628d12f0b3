"""What repeats from cycle to cycle: not the waveform, but how loud each band is at each moment."""

import itertools

import numpy as np

BAND_EDGES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1)  # of Nyquist
MAX_CHANNELS = 4
SILENT_BAND = 1e-7  # of a channel's power: below it there is only leakage and rounding
COMPRESSION = 0.25
LEAST_MODULATION = 0.01  # a steady tone's envelopes vary less than this


def band_envelopes(samples: np.ndarray, hop: int) -> np.ndarray:
    """(channels, time) samples to (time // hop, bands) compressed powers of analytic signals.

    Each band's mean is 1, and so is its value in a dropout. Frame k stands for sample k * hop.
    """
    from scipy import fft

    frames = samples.shape[1] // hop
    padded_frames = fft.next_fast_len(frames + 1, real=True)
    live = np.flatnonzero(samples.max(1) > samples.min(1))
    bands = []
    for row in live[:: -(-len(live) // MAX_CHANNELS) or 1]:
        centred = samples[row] - samples[row].mean(dtype=np.float64)
        spectrum = fft.rfft(np.float32(centred / np.abs(centred).max()), padded_frames * hop)
        is_dropout = _dropouts(samples[row], hop)
        floor = SILENT_BAND * np.vdot(spectrum, spectrum).real
        edges = (np.array(BAND_EDGES) * (len(spectrum) - 1)).astype(int)
        for low, high in itertools.pairwise(edges):
            per_frame = -(-(high - low) // padded_frames) or 1
            analytic = fft.ifft(spectrum[low:high], padded_frames * per_frame, norm="forward")
            power = (analytic.real**2 + analytic.imag**2).reshape(-1, per_frame).mean(1)
            envelope = (power[:frames] + floor) ** COMPRESSION
            bands.append(np.where(is_dropout, 1, envelope / envelope[~is_dropout].mean()))
    return np.stack(bands, 1) if bands else np.empty((frames, 0), np.float32)


def _dropouts(values: np.ndarray, hop: int) -> np.ndarray:
    """The frames in which the signal stands still, unless that is its habit."""
    frames = len(values) // hop
    moves = np.diff(values[: frames * hop], prepend=values[0]).reshape(frames, hop).any(1)
    is_still = np.convolve(moves, np.ones(5), "same") == 0
    return is_still & (is_still.mean() < 0.5)


class Envelopes:
    """Band envelopes that can be averaged over any stretches of time at a fixed cost for each."""

    def __init__(self, values: np.ndarray) -> None:
        self.frames = len(values)
        self._sums = np.zeros((self.frames + 1, values.shape[1]))
        np.cumsum(values, axis=0, dtype=np.float64, out=self._sums[1:])

    def between(self, edges: np.ndarray) -> np.ndarray:
        """The means between neighbouring `edges`: (..., n + 1) frames to (..., n, bands).

        They are 0 outside the recording.
        """
        inside = edges.clip(0, self.frames)
        whole = inside.astype(np.intp).clip(max=self.frames - 1)
        below = self._sums[whole]
        sums = below + (self._sums[whole + 1] - below) * (inside - whole)[..., None]
        return (np.diff(sums, axis=-2) / np.diff(inside).clip(1e-9)[..., None]).astype(np.float32)

    def patterns(self, edges: np.ndarray) -> np.ndarray:
        """Like `between`, less each band's mean, and scaled so that dot products correlate."""
        values = self.between(edges)
        is_inside = ((edges[..., 1:] > 0) & (edges[..., :-1] < self.frames))[..., None]
        count = is_inside.sum(-2, keepdims=True, dtype=np.float32).clip(1)
        values = (values - values.sum(-2, keepdims=True) / count) * is_inside
        # Each band has an equal say, or the narrow ones, which flicker most, would drown the rest.
        energy = np.square(values).sum(-2, keepdims=True) + LEAST_MODULATION**2 * count
        return values / np.sqrt(energy * values.shape[-1])
