"""Products with a fixed sparse matrix."""

import torch
from torch import Tensor
from torch.nn import functional as F

Sparse = tuple[Tensor, Tensor, Tensor]
"""The entries that are not zero, their columns, and where each row starts among them."""


def as_sparse(matrix: Tensor, device: torch.device) -> Sparse:
    rows, columns = matrix.nonzero().T.contiguous()
    starts = torch.searchsorted(rows, torch.arange(len(matrix), device=matrix.device))
    return matrix[rows, columns].to(device), columns.to(device), starts.to(device)


def sparse_product(matrix: Sparse, x: Tensor) -> Tensor:
    """`matrix` times (columns, n) `x`, skipping the zeros.

    A bag of embeddings is this very product, and is faster than torch's sparse tensors.
    """
    weights, columns, starts = matrix
    return F.embedding_bag(columns, x, starts, mode="sum", per_sample_weights=weights)
