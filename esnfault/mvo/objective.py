"""Calls to the function being minimised, and the record of the best point they found."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from esnfault.errors import EsnfaultError
from esnfault.mvo.arguments import as_float64
from esnfault.mvo.box import Box

Fitness = Callable[[Tensor], Any]


@dataclass(frozen=True, eq=False)
class Result:
    """The best point `x` of a search, and its `value`. Of tied points, the first found.

    `history[i]` is the best value after iteration `i`, which took `spent[i]` evaluations to
    reach. It is infinite for as long as every value has been NaN.
    """

    x: Tensor
    value: float
    evaluations: int
    history: list[float] = field(repr=False)
    spent: list[int] = field(repr=False)


class Objective:
    """Evaluates populations of positions in a box's cube, and remembers the best."""

    def __init__(self, f: Fitness, box: Box, start: Any, device: torch.device | str) -> None:
        self._f, self._box, self._device = f, box, device
        self._start = None if start is None else box.admit(start)
        self._best_point: Tensor | None = None
        self._history: list[float] = []
        self._spent: list[int] = []
        self._evaluations = 0
        self.best_value = math.inf
        self.best_position = torch.zeros(box.size, dtype=torch.float64)

    def evaluate(self, positions: Tensor) -> Tensor:
        """The fitness of `(count, d)` positions, with NaN ranked as +inf.

        The first call puts the starting point, if there is one, in `positions[0]`.
        """
        points = self._box.to_points(positions)
        if self._start is not None and not self._evaluations:
            # The point itself is kept, since a trip through the cube would round it.
            points[0], positions[0] = self._start, self._box.to_positions(self._start)
        values = as_float64(self._f(points.to(self._device, copy=True)), "the values f returns")
        if values.shape != points.shape[:1]:
            raise EsnfaultError(
                f"f must return one value per row, shape ({len(points)},), for points of shape "
                f"{tuple(points.shape)}; it returned shape {tuple(values.shape)}"
            )
        fitness = values.nan_to_num(nan=math.inf, posinf=math.inf, neginf=-math.inf)

        # Until a point is on record, even +inf is better than NaN: sorting puts NaN last.
        first = self._best_point is None
        best = int(values.argsort(stable=True)[0] if first else fitness.argmin())
        value = float(values[best])
        if value < self.best_value or (first and not math.isnan(value)):
            self.best_value = value
            self.best_position, self._best_point = positions[best].clone(), points[best].clone()
        self._evaluations += values.shape[0]
        self._history.append(self.best_value)
        self._spent.append(self._evaluations)
        return fitness

    def result(self) -> Result:
        if self._best_point is None:
            raise EsnfaultError(f"f returned NaN at all {self._evaluations} points tried")
        x = self._best_point.to(self._device)
        return Result(x, self.best_value, self._evaluations, self._history, self._spent)
