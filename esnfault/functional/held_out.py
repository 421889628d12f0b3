"""Distances between training examples that were not recorded together."""

import torch
from torch import Tensor

GOLDEN_RATIO = (1 + 5**0.5) / 2


def spread_out(positions: Tensor, most: int) -> Tensor:
    """Indices, in order, of at most `most` of these whole numbers, spread evenly over their range.

    Unlike a stride, the choice cannot fall in step with a repeating order. Choosing again from the
    chosen and some newcomers gives what one choice among them all would.
    """
    keys = (positions.double() * GOLDEN_RATIO).frac()
    return keys.argsort(stable=True)[:most].sort().values


def rms_distances(x: Tensor, examples: Tensor) -> Tensor:
    """Root-mean-square differences between (n, ...) and (m, ...), as (n, m) in float64."""
    x, examples = x.flatten(1).double(), examples.flatten(1).double()
    return torch.cdist(x, examples, compute_mode="use_mm_for_euclid_dist") / x.shape[1] ** 0.5


def across_folds(distances: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`distances`, made infinite wherever the row's fold is the column's."""
    return distances.masked_fill((rows[:, None] == columns).to(distances.device), torch.inf)
