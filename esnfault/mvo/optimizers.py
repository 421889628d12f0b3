"""The two search loops."""

import math
from typing import Any

import torch

from esnfault import checks
from esnfault.mvo import schedules
from esnfault.mvo.arguments import seeded_generator
from esnfault.mvo.box import Box
from esnfault.mvo.objective import Fitness, Objective, Result
from esnfault.mvo.update import draw, move


def minimize(
    f: Fitness,
    lower: Any,
    upper: Any,
    universes: int = 500,
    iterations: int = 500,
    improved: bool = True,
    seed: int = 0,
    *,
    new_tdr: bool | None = None,
    collapse: bool | None = None,
    integer: Any = None,
    log: Any = None,
    start: Any = None,
    device: torch.device | str | None = None,
) -> Result:
    """Minimise `f` over a box with the multi-verse optimizer.

    Args:
        f: maps a `(universes, d)` float64 tensor to `(universes,)` values; called once an
            iteration, with fewer rows as the universes collapse. NaN marks a failed point.
        lower, upper: inclusive bounds, each a scalar or one per variable. Equal bounds pin it.
        improved: the default for both `new_tdr` and `collapse`.
        seed: the same seed and fitness values give the same run, on any device.
        new_tdr: shorten the wormhole jumps by Eq. 18 instead of Eq. 10.
        collapse: drop the worst universes as the run goes on (Eq. 19).
        integer, log: a bool per variable: whole numbers only; searched on a log scale.
        start: the first point to evaluate. It is moved into the box if it lies outside.
        device: where `f` gets its points and the result's `x` lies; by default, with the bounds.
    """
    new_tdr = improved if new_tdr is None else new_tdr
    collapse = improved if collapse is None else collapse
    distance_rate = schedules.new_distance_rate if new_tdr else schedules.original_distance_rate
    first_size, *later_sizes = schedules.population_sizes(universes, iterations, collapse)
    box = Box(lower, upper, integer, log)
    objective = Objective(f, box, start, _choose_device(device, lower, upper))
    generator = seeded_generator(seed)

    positions = box.sample(first_size, generator)
    fitness = objective.evaluate(positions)
    for iteration, survivors in enumerate(later_sizes, start=1):
        if objective.best_value == math.inf:
            # Every point has failed so far, so there is nothing to gather around.
            positions = box.sample(survivors, generator)
        else:
            wep = schedules.wormhole_probability(iteration, iterations)
            tdr = distance_rate(iteration, iterations)
            draws = draw(survivors, box.size, generator)
            positions = move(positions, fitness, objective.best_position, wep, tdr, draws)
        fitness = objective.evaluate(positions)
    return objective.result()


def random_search(
    f: Fitness,
    lower: Any,
    upper: Any,
    evaluations: int,
    seed: int = 0,
    *,
    integer: Any = None,
    log: Any = None,
    start: Any = None,
    device: torch.device | str | None = None,
    batch_size: int = 50,
) -> Result:
    """Minimise `f` over `evaluations` uniform points, `batch_size` to a call.

    The other arguments are those of `minimize`. The points do not depend on `batch_size`.
    """
    evaluations = checks.whole("evaluations", evaluations)
    batch_size = checks.whole("batch_size", batch_size)
    box = Box(lower, upper, integer, log)
    objective = Objective(f, box, start, _choose_device(device, lower, upper))
    generator = seeded_generator(seed)
    for done in range(0, evaluations, batch_size):
        objective.evaluate(box.sample(min(batch_size, evaluations - done), generator))
    return objective.result()


def _choose_device(device: torch.device | str | None, *bounds: Any) -> torch.device | str:
    if device is not None:
        return device
    return next((bound.device for bound in bounds if isinstance(bound, torch.Tensor)), "cpu")
