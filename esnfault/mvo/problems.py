"""The 13 test functions of the deep ESN paper's Table 1, each from `(..., d)` to `(...)`.

The table misprints f9, f10 and f12; these are the standard forms.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from esnfault.mvo.arguments import seeded_generator
from esnfault.mvo.objective import Fitness


def sphere(x: Tensor) -> Tensor:
    return x.square().sum(-1)


def sum_and_product(x: Tensor) -> Tensor:
    return x.abs().sum(-1) + x.abs().prod(-1)


def squared_partial_sums(x: Tensor) -> Tensor:
    return sphere(x.cumsum(-1))


def largest_magnitude(x: Tensor) -> Tensor:
    return x.abs().amax(-1)


def rosenbrock(x: Tensor) -> Tensor:
    head, tail = x[..., :-1], x[..., 1:]
    return 100 * sphere(tail - head.square()) + sphere(head - 1)


def offset_sphere(x: Tensor) -> Tensor:
    return sphere(x + 0.5)


def quartic(x: Tensor) -> Tensor:
    return (_ordinals(x) * x**4).sum(-1)


def schwefel(x: Tensor) -> Tensor:
    return -(x * x.abs().sqrt().sin()).sum(-1)


def rastrigin(x: Tensor) -> Tensor:
    return (x.square() - 10 * (2 * math.pi * x).cos() + 10).sum(-1)


def ackley(x: Tensor) -> Tensor:
    funnel = 20 * (-0.2 * x.square().mean(-1).sqrt()).exp()
    ripple = (2 * math.pi * x).cos().mean(-1).exp()
    return 20 - funnel + math.e - ripple


def griewank(x: Tensor) -> Tensor:
    return sphere(x) / 4000 - (x / _ordinals(x).sqrt()).cos().prod(-1) + 1


def first_penalized(x: Tensor) -> Tensor:
    y = (x + 5) / 4
    ripple, gap = 10 * (math.pi * y).sin().square(), (y - 1).square()
    inside = ripple[..., 0] + (gap[..., :-1] * (1 + ripple[..., 1:])).sum(-1) + gap[..., -1]
    return math.pi / x.shape[-1] * inside + _penalty(x, beyond=10)


def second_penalized(x: Tensor) -> Tensor:
    ripple, gap = (3 * math.pi * x).sin().square(), (x - 1).square()
    last = gap[..., -1] * (1 + (2 * math.pi * x[..., -1]).sin().square())
    inside = ripple[..., 0] + (gap[..., :-1] * (1 + ripple[..., 1:])).sum(-1) + last
    return 0.1 * inside + _penalty(x, beyond=5)


def _ordinals(x: Tensor) -> Tensor:
    return torch.arange(1, x.shape[-1] + 1, dtype=x.dtype, device=x.device)


def _penalty(x: Tensor, beyond: float) -> Tensor:
    return 100 * sphere((x.abs() - beyond).relu().square())


@dataclass(frozen=True)
class Problem:
    """A function on the box [-bound, bound]^d, plus uniform noise in [0, 1) if `noisy`."""

    function: Fitness
    bound: float
    noisy: bool = False

    def fitness(self, seed: int = 0) -> Fitness:
        """What to minimise; `seed` fixes the noise."""
        if not self.noisy:
            return self.function
        # Offset, or an optimizer given the same seed would draw the same numbers.
        generator = seeded_generator(seed + 2**31)

        def with_noise(x: Tensor) -> Tensor:
            noise = torch.rand(x.shape[:-1], generator=generator, dtype=x.dtype)
            return self.function(x) + noise.to(x.device)

        return with_noise


PROBLEMS = {
    "f1": Problem(sphere, 100),
    "f2": Problem(sum_and_product, 10),
    "f3": Problem(squared_partial_sums, 100),
    "f4": Problem(largest_magnitude, 100),
    "f5": Problem(rosenbrock, 30),
    "f6": Problem(offset_sphere, 100),
    "f7": Problem(quartic, 1.28, noisy=True),
    "f8": Problem(schwefel, 500),
    "f9": Problem(rastrigin, 5.12),
    "f10": Problem(ackley, 32),
    "f11": Problem(griewank, 600),
    "f12": Problem(first_penalized, 50),
    "f13": Problem(second_penalized, 50),
}
