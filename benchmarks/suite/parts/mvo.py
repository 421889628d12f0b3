"""Table 1's runs of f1 against mealpy's optimizer, with the same budget; one thread each."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.mvo_table import DIMENSIONS, solve
from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.peers import skipped_without
from benchmarks.suite.rows import Row, speed_up
from benchmarks.timing import take_turns, threads
from esnfault.mvo.problems import PROBLEMS

Outcome = tuple[float, int]  # the best value, and the evaluations spent


def run(bench: Bench) -> Iterator[Row]:
    runs, universes, iterations = bench.size((bench.optimizer_runs, 500, 500), (2, 10, 10))
    size = f"{universes} x {iterations}, seeds: {runs}"
    if skipped := skipped_without("mealpy", size):
        yield skipped
        return
    optimizers: dict[str, Callable[[int, int, int], Outcome]] = {
        "mealpy": with_mealpy,
        "original": partial(with_esnfault, False),
        "improved": partial(with_esnfault, True),
    }
    outcomes: dict[str, list[Outcome]] = {name: [] for name in optimizers}

    def next_seed(name: str) -> None:
        outcomes[name].append(optimizers[name](universes, iterations, len(outcomes[name])))

    with threads(1):
        for optimize in optimizers.values():
            optimize(10, 10, 0)  # the warm-up
        theirs, *ours = take_turns([partial(next_seed, name) for name in optimizers], runs, 0)
    require_same("evaluation count", outcomes["original"][0][1], outcomes["mealpy"][0][1], 0.01)
    for name, taken in zip(("original", "improved"), ours, strict=True):
        note = f"{_described(outcomes[name])}; mealpy: {_described(outcomes['mealpy'])}"
        yield speed_up(f"one run of the {name} optimizer, {size}", taken, theirs, 100, note)


def _described(outcomes: list[Outcome]) -> str:
    value, evaluations = map(statistics.mean, zip(*outcomes, strict=True))
    return f"mean f1 {value:.1e} in {evaluations:,.0f} evaluations"


def with_esnfault(improved: bool, universes: int, iterations: int, seed: int) -> Outcome:
    result = solve("f1", improved, universes, iterations, seed)
    return result.value, result.evaluations


def with_mealpy(universes: int, iterations: int, seed: int) -> Outcome:
    from mealpy import MVO, FloatVar

    bound = PROBLEMS["f1"].bound
    problem = {
        "obj_func": lambda x: x @ x,
        "bounds": FloatVar(lb=[-bound] * DIMENSIONS, ub=[bound] * DIMENSIONS),
        "minmax": "min",
        "log_to": None,
    }
    # mealpy evaluates its first population before its first epoch; ours counts as an iteration.
    optimizer = MVO.OriginalMVO(epoch=iterations - 1, pop_size=universes)
    best = optimizer.solve(problem, seed=seed)
    return float(best.target.fitness), optimizer.nfe_counter
