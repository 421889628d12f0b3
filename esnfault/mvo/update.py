"""One move of a whole population in the cube [-1, 1]^d: Eqs. 7 and 8 of the deep ESN paper."""

from typing import NamedTuple

import torch
from torch import Tensor


class Draws(NamedTuple):
    """Uniform numbers in [0, 1), each `(survivors, d)`."""

    exchange: Tensor  # r1
    roulette: Tensor
    wormhole: Tensor  # r2
    direction: Tensor  # r3
    distance: Tensor  # r4


def draw(survivors: int, variables: int, generator: torch.Generator) -> Draws:
    """The random numbers for one move."""
    shape = (len(Draws._fields), survivors, variables)
    return Draws(*torch.rand(shape, generator=generator, dtype=torch.float64))


def move(
    positions: Tensor, fitness: Tensor, best: Tensor, wep: float, tdr: float, draws: Draws
) -> Tensor:
    """The next positions of the fittest universes, as many as `draws` has rows, fittest first.

    `positions` is `(universes, d)`, `fitness` is `(universes,)` without NaN, and `best` is the
    `(d,)` best position so far. Only the order of the fitness values matters.
    """
    fitness, order = fitness.sort(stable=True)
    survivors = len(draws.exchange)
    exchanged = _exchange(positions[order[:survivors]], fitness[:survivors], draws)
    jump = tdr * (2 * draws.distance - 1)  # (ub - lb) r4 + lb
    # r3 < 0.5 adds the jump and r3 >= 0.5 subtracts it.
    through_wormhole = best - jump * torch.ones_like(jump).copysign(draws.direction - 0.5)
    return torch.where(draws.wormhole < wep, through_wormhole, exchanged).clamp(-1, 1)


def _exchange(positions: Tensor, fitness: Tensor, draws: Draws) -> Tensor:
    """Eq. 7 on a sorted population: poor universes take variables from good ones."""
    better = torch.searchsorted(fitness, fitness).double()
    worse = len(fitness) - torch.searchsorted(fitness, fitness, right=True)
    # If all tie then no universe has a better one, so none receives anything.
    inflation = better / better.norm().clamp(min=1)
    receiver, variable = (draws.exchange < inflation[:, None]).nonzero(as_tuple=True)
    wheel = worse.cumsum(0).double()
    donor = torch.searchsorted(wheel, draws.roulette[receiver, variable] * wheel[-1], right=True)
    return positions.index_put((receiver, variable), positions[donor, variable])
