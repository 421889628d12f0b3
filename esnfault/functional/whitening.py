"""A linear map that balances blocks of features and damps their strongest directions."""

from collections.abc import Sequence

import torch
from torch import Tensor

# The features are logarithms or bounded, so less variation than this is rounding.
SMALLEST_SPREAD = 1e-3
POWER_STEPS = 3


def whitening_map(
    blocks: Sequence[Tensor], components: int, knee: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The mean and the (features, components) matrix for (n, width) blocks laid side by side.

    Each feature is standardised and each block given an equal share of the variance. Of the
    leading principal directions, one that holds a share s of it is scaled by (1 + s / knee)^-0.5.
    Where the data spans too few directions, random ones make up the number, so that later data
    can still differ along them. Columns beyond the number of features are zero.
    """
    x = torch.cat(list(blocks), 1)
    mean = x.mean(0)
    x = x - mean
    widths = torch.cat([x.new_full(block.shape[1:], block.shape[1]) for block in blocks])
    scale = (widths * len(blocks)).rsqrt() / x.square().mean(0).sqrt().clamp_min(SMALLEST_SPREAD)
    x = x * (scale / len(x) ** 0.5)
    kept = min(components, x.shape[1])
    basis = leading_basis(x, kept, generator)
    projected = (x @ basis).double()
    shares, rotation = torch.linalg.eigh(projected.T @ projected)
    damping = (rotation * (1 + shares / knee).rsqrt()) @ rotation.T
    matrix = scale[:, None] * (basis @ damping.to(x))
    return mean, torch.nn.functional.pad(matrix, (0, components - kept))


def leading_basis(x: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Orthonormal columns that span the leading directions of a table whose squares sum to 1."""
    basis = torch.randn(x.shape[1], count, generator=generator).to(x)
    for _ in range(POWER_STEPS):
        # The shift, a tenth of the mean eigenvalue, keeps the random start where the data is flat.
        basis = torch.linalg.qr(x.T @ (x @ basis) + basis * (0.1 / max(x.shape[1], 1))).Q
    return basis
