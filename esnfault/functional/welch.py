"""Power spectra of one resolution from signals of any length, and bands to pool them in."""

import math

import torch
from torch import Tensor

from esnfault.functional.chunking import cached_table
from esnfault.functional.segments import power

# The share of a segment that each end of the taper takes. A flat top wastes few samples.
RAMP = 0.25


@cached_table
def _layout(
    lengths: tuple[int, ...], n_fft: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each length: its segments' starts, their weights, the taper and the samples it covers."""
    length = torch.tensor(lengths, device=device)[:, None]
    size = length.clamp_max(n_fft)
    gaps = (length - size + n_fft // 2 - 1) // (n_fft // 2)
    steps = torch.arange(math.ceil(max(max(lengths) - n_fft, 0) / (n_fft // 2)) + 1, device=device)
    starts = steps.minimum(gaps) * (length - size) // gaps.clamp_min(1)
    weights = (steps <= gaps).to(dtype) / (gaps + 1)
    places = (torch.arange(min(max(lengths), n_fft), device=device).to(dtype) + 0.5) / size
    taper = (places.minimum(1 - places) / RAMP).clamp(0, 1).mul(math.pi / 2).sin().square()
    taper = taper / taper.norm(dim=1, keepdim=True)
    covered = (places < 1).to(dtype) / size
    return starts, weights[:, None, None], taper[:, None, None], covered[:, None, :, None]


def welch_power(x: Tensor, n_fft: int, lengths: tuple[int, ...]) -> Tensor:
    """(n, rows, time) to (n, rows, n_fft // 2 + 1), in which white noise has its variance.

    Segments overlap by half or more and are spread evenly from the first sample to the last. Each
    loses its mean and gets a Tukey taper. A signal shorter than `n_fft` is one zero-padded segment.
    `lengths` has one entry an item, or one for all; what lies past them must be finite.
    """
    starts, weights, taper, covered = _layout(lengths, n_fft, x.device, x.dtype)
    windows = x.unfold(-1, taper.shape[-1], 1)
    if len(lengths) == 1:
        segments = windows[:, :, starts[0]]
    else:
        items = torch.arange(len(x), device=x.device)[:, None]
        segments = windows.transpose(1, 2)[items, starts].transpose(1, 2)
    centred = segments.sub_(weighted_mean(segments, covered, -1))
    spectra = torch.fft.rfft(centred.mul_(taper), n_fft)
    return weighted_mean(power(spectra), weights, -2)[:, :, 0]


def weighted_mean(values: Tensor, weights: Tensor, dim: int) -> Tensor:
    """The mean along one of the last two axes, by weights for each item that leave out its padding.

    Weights for one item alone stand for a batch with no padding, where a plain mean is faster.
    """
    if len(weights) == 1:
        return values.mean(dim, keepdim=True)
    return values @ weights if dim == -1 else weights @ values


def widening_bands(bins: int, bands: int) -> Tensor:
    """(bins, bands) triangular weights that sum to 1: a bin apart at first, then ever wider."""
    steps = torch.arange(bands + 1, dtype=torch.float64)
    rates = torch.logspace(-4, 0, 1000, dtype=torch.float64)
    reaches = torch.expm1(rates * (bands + 1)) / torch.expm1(rates)
    gaps = (rates[(reaches - bins).abs().argmin()] * steps).exp()
    edges = torch.cat([gaps.new_zeros(1), gaps.cumsum(0)]) * bins / gaps.sum()
    places = torch.arange(bins)[:, None]
    rising = (places - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - places) / (edges[2:] - edges[1:-1])
    weights = rising.minimum(falling).clamp_min(0)
    return (weights / weights.sum(0)).float()
