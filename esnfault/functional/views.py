"""The fixed features of the multi-view model. Each view is a list of (n, ...) blocks.

Their widths depend on the number of channels alone, never on the length of the signals.
"""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.errors import require
from esnfault.functional.chunking import cached_table, in_chunks, items_per_chunk
from esnfault.functional.segments import length_range, power, without_padding
from esnfault.functional.sparse import Sparse, as_sparse, sparse_product
from esnfault.functional.welch import weighted_mean, welch_power, widening_bands

FRAME = 64
HOP = 32
# 100 dB below a signal of variance 1, which is what `Gain` makes of the training set.
FLOOR = 1e-10
SPECTRUM_SIZES = (256, 1024)
LINE_SIZE, LINE_BANDS = 4096, 256
ENVELOPES, ENVELOPE_SIZE, ENVELOPE_BANDS = 4, 128, 32
TEXTURE_BANDS = 16
LAGS = 12


@cached_table
def _bands(bins: int, bands: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return widening_bands(bins, bands).to(device, dtype)


@cached_table
def _line_bands(device: torch.device, dtype: torch.dtype) -> Sparse:
    """As a dense matrix, these bands would be 99% zeros."""
    return as_sparse(widening_bands(LINE_SIZE // 2 + 1, LINE_BANDS).T.to(dtype), device)


@cached_table
def _frame_taper(device: torch.device, dtype: torch.dtype) -> Tensor:
    taper = torch.hann_window(FRAME, dtype=dtype, device=device)
    return taper / taper.norm()


@cached_table
def _mean_weights(counts: tuple[int, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """(items, 1, 1, longest): 1 / count within each item's count, and 0 after it."""
    each = torch.tensor(counts, device=device).view(-1, 1, 1, 1)
    return (torch.arange(max(counts), device=device) < each).to(dtype) / each


@cached_table
def _upper_places(size: int, offset: int, device: torch.device) -> Tensor:
    rows, columns = torch.triu_indices(size, size, offset, device=device)
    return rows * size + columns


def _upper(matrices: Tensor, offset: int) -> Tensor:
    places = _upper_places(matrices.shape[-1], offset, matrices.device)
    return matrices.flatten(-2).index_select(-1, places)


def _pooled(powers: Tensor, bands: int) -> Tensor:
    return powers @ _bands(powers.shape[-1], bands, powers.device, powers.dtype)


# `sqrt` and `log` go through MKL, which costs milliseconds a call once another library, such as
# numba, has let threads nest. These two do not.
def _root(powers: Tensor) -> Tensor:
    return powers * powers.rsqrt()


def _log_above_floor(powers: Tensor) -> Tensor:
    return (powers / FLOOR).log1p()


def _shape(powers: Tensor) -> Tensor:
    """The log spectrum less its mean, which no change of gain alters."""
    logs = _log_above_floor(powers)
    return logs - logs.mean(-1, keepdim=True)


class Frames:
    """A padded (n, channels, time) batch with its short-time spectra, which the views share."""

    def __init__(self, x: Tensor, lengths: Tensor | None = None) -> None:
        require(x.ndim == 3, f"the views take (n, channels, time), not {tuple(x.shape)}")
        shortest, longest = length_range(x, lengths)
        require(
            shortest >= FRAME,
            f"a signal of {shortest} samples is too short for the multi-view model, "
            f"which needs {FRAME}: use longer windows",
        )
        lengths = None if shortest == longest else lengths
        self.lengths = (longest,) if lengths is None else tuple(lengths.tolist())
        self.counts = tuple((length - FRAME) // HOP + 1 for length in self.lengths)
        self.x = without_padding(x[..., :longest], lengths)
        frames = self.x.unfold(-1, FRAME, HOP)
        taper = _frame_taper(x.device, x.dtype)
        spectra = torch.fft.rfft((frames - frames.mean(-1, keepdim=True)).mul_(taper))
        self.powers = power(spectra) + FLOOR  # (n, channels, frames, bins)
        self.weights = _mean_weights(self.counts, x.device, x.dtype)

    def average(self, values: Tensor) -> Tensor:
        """(n, rows, frames, width) to (n, rows, 1, width): the mean over each item's own frames."""
        return weighted_mean(values, self.weights, -2)

    @cached_property
    def magnitudes(self) -> Tensor:
        return _root(self.powers)

    @cached_property
    def levels(self) -> Tensor:
        """The coarse log spectrum: the one fixed block that knows how loud a signal is."""
        return self.average(self.powers).log()

    @cached_property
    def lines(self) -> Tensor:
        """The finest spectrum's shape, on a frequency axis that is nearly logarithmic."""
        by_bin = welch_power(self.x, LINE_SIZE, self.lengths).flatten(0, 1).T.contiguous()
        pooled = sparse_product(_line_bands(by_bin.device, by_bin.dtype), by_bin)
        return _shape(pooled.T.unflatten(0, self.x.shape[:2]))


def spectrum_blocks(frames: Frames) -> list[Tensor]:
    """The spectrum at four resolutions."""
    shapes = [_shape(welch_power(frames.x, size, frames.lengths)) for size in SPECTRUM_SIZES]
    return [frames.levels, *shapes, frames.lines]


def line_blocks(frames: Frames) -> list[Tensor]:
    """What repeats: the spectrum's lines, and the spectra of a few bands' envelopes."""
    envelopes = _root(_pooled(frames.powers, ENVELOPES))
    relative = (envelopes / frames.average(envelopes)).mT.flatten(1, 2)
    rhythms = _pooled(welch_power(relative, ENVELOPE_SIZE, frames.counts), ENVELOPE_BANDS)
    return [frames.lines, _log_above_floor(rhythms) + math.log(FLOOR)]


def _triple_correlations(frames: Frames) -> Tensor:
    """Means of d(t) d(t + i) d(t + j) for the normalised slope d: a smoothed bispectrum."""
    slope = frames.x.diff()[:, :, None]
    counts = tuple(length - 1 for length in frames.lengths)
    weights = _mean_weights(counts, slope.device, slope.dtype)
    slope = slope * (weights > 0)
    slope = slope * ((slope * weights * slope).sum(-1, keepdim=True) + FLOOR).rsqrt()
    delayed = F.pad(slope[:, :, 0], (0, LAGS - 1)).unfold(-1, slope.shape[-1], 1)
    # The delayed copies are made a few items at a time, so that they stay in the cache.
    size = items_per_chunk(4 * math.prod(delayed.shape[1:]), slope.device)
    return _upper(in_chunks(_weighted_products, size, delayed, slope * weights), 0)


def _weighted_products(delayed: Tensor, present: Tensor) -> Tensor:
    copies = delayed.contiguous()
    return (copies * present) @ copies.mT


def texture_blocks(frames: Frames) -> list[Tensor]:
    """How impulsive each band is, and which bands rise and fall together, at any level or speed."""
    bands = _pooled(frames.powers, TEXTURE_BANDS)
    relative = bands / frames.average(bands)
    envelopes = _root(relative)
    moments = frames.average(torch.cat([envelopes, relative.square()], -1)).log()
    roots = _root(envelopes)
    centred = roots - frames.average(roots)
    covariance = (centred.mT * frames.weights) @ centred
    # The constant keeps the rounding in a steady band from passing for a correlation.
    scale = (covariance.diagonal(dim1=-2, dim2=-1)[..., None] + 1e-6).rsqrt()
    return [
        torch.cat([frames.average(relative.log()), moments], -1),
        _upper(covariance * scale * scale.mT, 1),
        _triple_correlations(frames),
    ]
