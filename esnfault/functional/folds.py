"""Dividing training examples into parts that can each be held out from the rest."""

import torch
from torch import Tensor

ALONE = -1


def make_folds(
    groups: Tensor, *keys: Tensor, count: int | None = None, blocks: int | None = None
) -> Tensor:
    """A fold for each example. Groups stay whole, each in its own fold or dealt into `count`.

    Examples that agree in all `keys`, such as class and condition, are a cell. A cell's groups go
    to different folds. A cell that would still lie in one fold is not held out whole, which would
    measure an unseen class or speed. It is cut into `blocks` consecutive folds, or without `blocks`
    each of its examples is to be held out `ALONE`.
    """
    cells = together(torch.zeros_like(groups), *(key.to(groups) for key in keys))
    names, groups = groups.unique(return_inverse=True)
    count = count or len(names)
    homes = torch.zeros_like(names).scatter_reduce(0, groups, cells, "amax")
    folds = homes.argsort(stable=True).argsort()[groups] % count
    places = (cells * count + folds).unique(return_inverse=True)[1]
    sizes = cells.bincount()[cells]
    is_divided = places.bincount()[places] < sizes
    if blocks is None:
        return folds.where(is_divided, ALONE)
    return folds.where(is_divided, count + cells * blocks + turns(cells) * blocks // sizes)


def together(*columns: Tensor) -> Tensor:
    """A number from 0 for each combination of the columns' values, in their order."""
    return torch.stack(columns, 1).unique(dim=0, return_inverse=True)[1]


def turns(keys: Tensor) -> Tensor:
    """How many earlier examples have the same key."""
    return keys.argsort(stable=True).argsort() - torch.searchsorted(keys.sort().values, keys)
