"""Reading (n, ..., points) curves between their points, at places that differ for each item."""

import torch
from torch import Tensor
from torch.nn import functional as F


def spread_over(values: Tensor, like: Tensor) -> Tensor:
    """(n, k) or (1, k) values, repeated for each row of the (n, ..., points) tensor `like`."""
    return values.reshape(values.shape[0], *[1] * (like.ndim - 2), -1).expand(*like.shape[:-1], -1)


def values_at(curves: Tensor, places: Tensor) -> Tensor:
    """Linear interpolation at (n, k) places. Beyond its ends, a curve keeps its last value."""
    places = places.clamp(0, curves.shape[-1] - 1)
    before = places.long().clamp_max(curves.shape[-1] - 2)
    index, share = spread_over(before, curves), spread_over((places - before).to(curves), curves)
    return curves.gather(-1, index).lerp(curves.gather(-1, index + 1), share)


def band_sums(curves: Tensor, edges: Tensor) -> Tensor:
    """The sums between (n, k + 1) rising edges, where point i fills i - 1/2 to i + 1/2."""
    # Differences of a running sum need the extra digits, as a spectrum spans 100 dB.
    running = F.pad(curves.cumsum(-1, dtype=torch.float64), (1, 0))
    sums = values_at(running, edges.double() + 0.5)
    return (sums[..., 1:] - sums[..., :-1]).to(curves)


def band_means(curves: Tensor, edges: Tensor) -> Tensor:
    return band_sums(curves, edges) / spread_over(edges[:, 1:] - edges[:, :-1], curves).to(curves)


def running_mean(curves: Tensor, reach: int) -> Tensor:
    """The mean of the points within `reach` of each, of which there are fewer near the ends."""
    places, width = torch.arange(curves.shape[-1], device=curves.device), 2 * reach + 1
    counts = (places + reach + 1).clamp_max(len(places)) - (places - reach).clamp_min(0)
    running = F.pad(curves, (reach + 1, reach)).cumsum(-1, dtype=torch.float64)
    return (running[..., width:] - running[..., :-width]).to(curves) / counts
