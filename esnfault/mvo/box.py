"""The search box, and its mapping to the cube [-1, 1]^d in which the optimizers move."""

from typing import Any

import torch
from torch import Tensor

from esnfault.errors import EsnfaultError, require
from esnfault.mvo.arguments import as_float64


class Box:
    """Bounds on real, integer and log-scaled variables. A scalar applies to every variable."""

    def __init__(self, lower: Any, upper: Any, integer: Any = None, log: Any = None) -> None:
        lower, upper, integer, log = _per_variable(
            lower=lower,
            upper=upper,
            integer=False if integer is None else integer,
            log=False if log is None else log,
        )
        self.size = len(lower)
        self.integer, self.log = integer.bool(), log.bool()
        self._any_integer, self._any_log = bool(integer.any()), bool(log.any())
        self.lower = torch.where(self.integer, lower.ceil(), lower)
        self.upper = torch.where(self.integer, upper.floor(), upper)
        for broken, cause in (
            (~(lower.isfinite() & upper.isfinite()), "bounds must be finite"),
            (lower > upper, "lower is above upper"),
            (self.lower > self.upper, "no integer lies between them"),
            (self.log & (self.lower <= 0), "a log scale needs positive bounds"),
        ):
            if broken.any():
                index = int(broken.nonzero()[0])
                raise EsnfaultError(
                    f"variable {index} has bounds [{lower[index]:g}, {upper[index]:g}]: {cause}"
                )

        # Without the margin, rounding would give the two end values half a share each.
        margin = 0.5 * self.integer
        low, high = self._scaled(self.lower - margin), self._scaled(self.upper + margin)
        self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """`(count, d)` positions, uniform in the cube."""
        return 2 * torch.rand(count, self.size, generator=generator, dtype=torch.float64) - 1

    def to_points(self, positions: Tensor) -> Tensor:
        """The points of the box at `(..., d)` positions in the cube."""
        points = torch.addcmul(self._centre, self._radius, positions)
        if self._any_log:
            points = torch.where(self.log, points.exp(), points)
        return self._nearest(points)

    def to_positions(self, points: Tensor) -> Tensor:
        """The inverse of `to_points`. A pinned variable sits at 0."""
        positions = (self._scaled(points) - self._centre) / self._radius
        return torch.where(self._radius > 0, positions, 0).clamp(-1, 1)

    def admit(self, start: Any) -> Tensor:
        """The allowed point nearest to a caller's starting point."""
        point = torch.atleast_1d(as_float64(start, "start"))
        require(
            point.shape == (self.size,) and point.isfinite().all(),
            f"start must hold one finite number for each of the {self.size} variables; "
            f"got {point.tolist()}",
        )
        return self._nearest(point)

    def _scaled(self, points: Tensor) -> Tensor:
        return torch.where(self.log, points.log(), points)

    def _nearest(self, points: Tensor) -> Tensor:
        if self._any_integer:
            points = torch.where(self.integer, points.round(), points)
        return points.clamp(self.lower, self.upper)


def _per_variable(**settings: Any) -> tuple[Tensor, ...]:
    """The settings as vectors of one length."""
    vectors = {name: as_float64(value, name) for name, value in settings.items()}
    shapes = {name: tuple(vector.shape) for name, vector in vectors.items() if vector.ndim}
    require(
        len(set(shapes.values())) <= 1
        and all(len(shape) == 1 and shape[0] > 0 for shape in shapes.values()),
        "give a scalar or one value per variable; got "
        + ", ".join(f"{name} of shape {shape}" for name, shape in shapes.items()),
    )
    return torch.broadcast_tensors(*map(torch.atleast_1d, vectors.values()))
