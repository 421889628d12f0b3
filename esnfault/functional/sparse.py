"""Products with a fixed sparse matrix."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def sparse_product(matrix: Tensor, device: torch.device) -> Callable[[Tensor], Tensor]:
    """A function from (columns, n) to `matrix` times that, which skips the zeros.

    A bag of embeddings is this very product, and is faster than torch's sparse tensors.
    """
    rows, columns = matrix.nonzero().T.contiguous()
    starts = torch.searchsorted(rows, torch.arange(len(matrix), device=matrix.device))
    weights, columns, starts = (
        each.to(device) for each in (matrix[rows, columns], columns, starts)
    )
    return lambda x: F.embedding_bag(columns, x, starts, mode="sum", per_sample_weights=weights)
