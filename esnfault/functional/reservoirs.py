"""The echo state network's random matrices and its update."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor

Feedback = Callable[[Tensor], Tensor]


def _sparse_uniform(rows: int, columns: int, density: float, generator: torch.Generator) -> Tensor:
    values, chance = torch.rand(2, rows, columns, generator=generator, dtype=torch.float64)
    return (2 * values - 1) * (chance < density)


def _has_cycle(matrix: Tensor) -> bool:
    """Whether some unit feeds back to itself. If none does, every eigenvalue is exactly zero."""
    links = matrix != 0
    alive = links.any(1)
    while not torch.equal(still_alive := links[:, alive].any(1), alive):
        alive = still_alive
    return bool(alive.any())


def recurrent_matrix(units: int, density: float, generator: torch.Generator) -> Tensor:
    """A sparse (units, units) float64 matrix with spectral radius 1 (Eq. 14)."""
    while not _has_cycle(matrix := _sparse_uniform(units, units, density, generator)):
        pass
    return matrix / torch.linalg.eigvals(matrix).abs().max()


def input_matrix(units: int, inputs: int, density: float, generator: torch.Generator) -> Tensor:
    """A sparse (units, inputs) float64 matrix whose largest singular value is 1 (Eq. 15 and 16)."""
    while not (matrix := _sparse_uniform(units, inputs, density, generator)).any():
        pass
    return matrix / torch.linalg.matrix_norm(matrix, ord=2)


def leaky_states(
    drives: Iterable[Tensor], recurrent: Tensor | Feedback, leak_rate: float | Tensor
) -> Iterator[Tensor]:
    """Each state of x <- (1 - leak_rate) x + tanh(drive + W x), from x = 0 (Eq. 3 and 17).

    Each drive, W_in u, is (..., n, units). `recurrent` is W, (..., units, units), or a function
    that applies it. Leading axes broadcast, so one call runs a population of reservoirs.
    """
    feedback = recurrent if callable(recurrent) else partial(torch.matmul, other=recurrent.mT)
    later = iter(drives)
    # On a strided tensor, MKL would be called once for each row.
    state = torch.tanh(next(later).contiguous())
    kept = torch.as_tensor(1 - leak_rate, dtype=state.dtype, device=state.device)
    yield state
    for drive in later:
        state = torch.addcmul(feedback(state).add_(drive).tanh_(), state, kept)
        yield state


def leaky_state(
    drives: Iterable[Tensor], recurrent: Tensor | Feedback, leak_rate: float | Tensor
) -> Tensor:
    """The last of `leaky_states`."""
    return deque(leaky_states(drives, recurrent, leak_rate), maxlen=1)[0]
