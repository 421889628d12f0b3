"""One move of a whole population in the cube [-1, 1]^d: Eqs. 7 and 8 of the deep ESN paper."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Draws(NamedTuple):
    """Uniform numbers in [0, 1), each `(survivors, d)`.

    Drawing is the dearest part of a move, so three numbers stand for the paper's five. A wormhole
    overrides an exchange, so one number serves as either r4 or the roulette's. And r3 only flips
    the sign of a jump that is symmetric in the cube already.
    """

    exchange: Tensor  # r1
    wormhole: Tensor  # r2
    destination: Tensor


def draw(survivors: int, variables: int, generator: torch.Generator) -> Draws:
    """The random numbers for one move."""
    shape = (len(Draws._fields), survivors, variables)
    return Draws(*torch.rand(shape, generator=generator, dtype=torch.float64).unbind())


def move(
    positions: Tensor, fitness: Tensor, best: Tensor, wep: float, tdr: float, draws: Draws
) -> Tensor:
    """The next positions of the fittest universes, as many as `draws` has rows, fittest first.

    `positions` is `(universes, d)`, `fitness` is `(universes,)` without NaN, and `best` is the
    `(d,)` best position so far. Only the order of the fitness values matters.
    """
    fitness, order = fitness.sort(stable=True)
    survivors = draws.exchange.shape[0]
    moved = positions.index_select(0, order[:survivors])
    _exchange_in_place(moved, fitness[:survivors], draws)
    near_best = torch.add(best - tdr, draws.destination, alpha=2 * tdr)  # best + TDR (2 r4 - 1)
    return torch.where(draws.wormhole < wep, near_best, moved).clamp_(-1, 1)


def _exchange_in_place(positions: Tensor, fitness: Tensor, draws: Draws) -> None:
    """Eq. 7 on a sorted population: poor universes take variables from good ones."""
    rank = torch.searchsorted(fitness, fitness).double()  # how many are strictly better
    # If all tie then every rank is 0, and no universe receives anything.
    inflation = rank / max(1.0, math.sqrt(rank.dot(rank)))
    receiver, variable = (draws.exchange < inflation.unsqueeze(1)).nonzero(as_tuple=True)
    wheel = (fitness.shape[0] - rank).masked_fill_(fitness == math.inf, 0).cumsum(0)
    spin = draws.destination[receiver, variable] * wheel[-1]
    donor = torch.searchsorted(wheel, spin, right=True)
    positions[receiver, variable] = positions[donor, variable]
