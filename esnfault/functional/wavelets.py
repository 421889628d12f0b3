"""Orthogonal wavelet transforms as matrix products, and wavelet-packet energies.

A signal is zero outside its span (PyWavelets' `zero` mode). The transforms then keep its energy at
any length, and padding adds nothing but zero coefficients.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.chunking import cached_table, in_chunks, items_per_chunk
from esnfault.functional.segments import as_signal, without_padding

WAVELET = "db4"
LEVELS = 3
MAX_LEVELS = 10
ORTHOGONAL_FAMILIES = ("haar", "db", "sym", "coif")
# Samples in one row of a matrix product: narrower rows idle the processor, wider ones add zeros.
BLOCK = 16
# Levels that one filter bank splits at once. Its filters double in length with each.
LEVELS_PER_PASS = 3
# The steps are light, so they run at the speed of whichever cache holds their temporaries.
WORKING_COPIES = 8


@cached_table
def _families() -> tuple[tuple[str, ...], ...]:
    import pywt

    return tuple(tuple(pywt.wavelist(family)) for family in ORTHOGONAL_FAMILIES)


def check_wavelet(wavelet: Any, levels: Any) -> tuple[str, int]:
    """The two settings as plain values, or an error."""
    families = _families()
    spans = ", ".join(" to ".join(dict.fromkeys((names[0], names[-1]))) for names in families)
    require(
        isinstance(wavelet, str) and any(wavelet in names for names in families),
        f"wavelet must be an orthogonal wavelet ({spans}), not {wavelet!r}",
    )
    return str(wavelet), checks.whole("levels", levels, 1, MAX_LEVELS)


def zero_padded(x: Any, lengths: Tensor | None) -> Tensor:
    """`x`, (items, ..., time), as floats with zeros after each item's length."""
    x = as_signal(x)
    time = x.shape[-1]
    require(time, "a signal has no samples")
    if lengths is None or not len(lengths):
        return x
    require(
        x.ndim > 1 and lengths.shape == x.shape[:1] and 1 <= lengths.min() <= lengths.max() <= time,
        f"lengths must hold one length from 1 to {time} for each item of the batch",
    )
    return x if lengths.min() == time else without_padding(x, lengths)


def peaks(x: Tensor) -> Tensor:
    """(..., 1): a divisor that keeps the squares of `x` within range, in any unit."""
    x = x.detach()
    largest = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True))
    return largest.clamp_min(torch.finfo(x.dtype).tiny)


@cached_table
def _block_matrices(wavelet: str, levels: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """(lags, BLOCK, BLOCK): what a block of samples adds to the coefficients `lag` blocks on."""
    import pywt

    pair = np.array(pywt.Wavelet(wavelet).filter_bank[:2])
    filters = np.ones((1, 1))
    for level in range(levels):
        dilated = np.zeros((2, (pair.shape[1] - 1) * 2**level + 1))
        dilated[:, :: 2**level] = pair
        filters = np.array([np.convolve(parent, taps) for parent in filters for taps in dilated])
    bands, length = filters.shape
    lags = 1 + -((bands - length) // BLOCK)
    lag, sample, output = np.ogrid[:lags, :BLOCK, :BLOCK]
    band = output % bands
    tap = BLOCK * lag + (output - band + bands - 1) - sample
    taps = np.where((tap >= 0) & (tap < length), filters[band, tap.clip(0, length - 1)], 0)
    return torch.from_numpy(taps).to(device, dtype)


def split_bands(x: Tensor, wavelet: str, levels: int = 1) -> Tensor:
    """(..., time) to (..., steps, 2**levels) packet coefficients, in the tree's natural order.

    `levels` is at most `LEVELS_PER_PASS`. The last few steps are zeros.
    """
    matrices = _block_matrices(wavelet, levels, x.device, x.dtype)
    # The zeros after a signal also part it from the next, so all go through one product a lag.
    padded = F.pad(x, (0, -x.shape[-1] % BLOCK + BLOCK * (len(matrices) - 1)))
    blocks = padded.reshape(-1, BLOCK)
    coefficients = blocks @ matrices[0]
    for lag in range(1, len(matrices)):
        coefficients[lag:].addmm_(blocks[:-lag], matrices[lag])
    return coefficients.view(*x.shape[:-1], padded.shape[-1] >> levels, 2**levels)


def merge_bands(low: Tensor, high: Tensor, wavelet: str, length: int) -> Tensor:
    """Undo one level of `split_bands`: its two (..., steps) bands to (..., length)."""
    matrices = _block_matrices(wavelet, 1, low.device, low.dtype).mT.contiguous()
    blocks = torch.stack([low, high], -1).view(-1, BLOCK)
    samples = blocks @ matrices[0]
    for lag in range(1, len(matrices)):
        samples[:-lag].addmm_(blocks[lag:], matrices[lag])
    return samples.view(*low.shape[:-1], 2 * low.shape[-1])[..., :length]


def packet_energies(
    x: Any, wavelet: str = WAVELET, levels: int = LEVELS, lengths: Tensor | None = None
) -> Tensor:
    """(..., time) to (..., 2**levels): each band's share of the energy, lowest frequency first.

    Silence gives equal shares. `lengths` gives the true length of each item of a padded batch.
    """
    wavelet, levels = check_wavelet(wavelet, levels)
    x = zero_padded(x, lengths)
    rows = x.reshape(-1, x.shape[-1])
    size = items_per_chunk(WORKING_COPIES * (x.shape[-1] + (BLOCK << levels)), x.device)
    energies = in_chunks(partial(_natural_energies, wavelet=wavelet, levels=levels), size, rows)
    # Downsampling mirrors each high band, which leaves the tree's nodes in Gray-code order.
    ranks = torch.arange(2**levels, device=x.device)
    energies = energies[:, ranks ^ (ranks >> 1)] + torch.finfo(x.dtype).tiny
    return (energies / energies.sum(1, keepdim=True)).view(*x.shape[:-1], 2**levels)


def _natural_energies(rows: Tensor, wavelet: str, levels: int) -> Tensor:
    nodes = rows / peaks(rows)
    while levels > LEVELS_PER_PASS:
        nodes, levels = split_bands(nodes, wavelet, LEVELS_PER_PASS).mT, levels - LEVELS_PER_PASS
    return split_bands(nodes, wavelet, levels).square_().sum(-2).flatten(1)
