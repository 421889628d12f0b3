"""Time Table 1's runs of f1 against mealpy's multi-verse optimizer, with the same budget."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

from benchmarks.mvo_table import DIMENSIONS, add_budget_options, solve
from benchmarks.timing import Timing, machine, measure
from esnfault.mvo.problems import PROBLEMS

# mealpy pins an old NumPy, but its optimizer runs on ours. It imports pandas.
INSTALL = "pip install pandas && pip install --no-deps mealpy==3.0.3"

Run = Callable[[int], tuple[float, int]]  # from a seed to the best value and the evaluations


def run_ours(improved: bool, universes: int, iterations: int, seed: int) -> tuple[float, int]:
    result = solve("f1", improved, universes, iterations, seed)
    return result.value, result.evaluations


def run_mealpy(universes: int, iterations: int, seed: int) -> tuple[float, int]:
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
    return best.target.fitness, optimizer.nfe_counter


def time_seeds(runners: dict[str, Run], runs: int) -> None:
    """Print each runner's time for `runs` seeds, and its speed against the first runner."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    outcomes: dict[str, list[tuple[float, int]]] = {name: [] for name in runners}

    def record(name: str, seed: int) -> None:
        outcomes[name].append(runners[name](seed))

    # Taking turns spreads any drift in the machine's load over all runners.
    for seed in range(runs):
        for name in runners:
            seconds[name].append(measure(partial(record, name, seed), repeats=1, warm_up=0).median)

    peer_total = sum(next(iter(seconds.values())))
    print(f"| optimizer | evaluations a run | mean f1 | one run | {runs} runs | speed-up |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, taken in seconds.items():
        values, evaluations = zip(*outcomes[name], strict=True)
        print(
            f"| {name} | {statistics.mean(evaluations):,.0f} | {statistics.mean(values):.2e} "
            f"| {Timing(statistics.median(taken), min(taken), max(taken))} "
            f"| {sum(taken):.4g} s | {peer_total / sum(taken):.0f}x |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Needs mealpy: {INSTALL}")
    add_budget_options(parser)
    options = parser.parse_args()
    if options.universes < 5 or options.iterations < 2:
        parser.error("mealpy needs at least 5 universes and 2 iterations")
    try:
        import mealpy
    except ImportError as error:
        raise SystemExit(f"{error}. Install it with: {INSTALL}") from error

    optimizers: dict[str, Callable[..., tuple[float, int]]] = {
        f"mealpy {mealpy.__version__} OriginalMVO": run_mealpy,
        "esnfault, original": partial(run_ours, False),
        "esnfault, improved": partial(run_ours, True),
    }
    for run in optimizers.values():
        run(universes=10, iterations=10, seed=0)  # warm-up
    print(f"f1, {options.universes} universes, {options.iterations} iterations; {machine()}\n")
    budget = (options.universes, options.iterations)
    time_seeds({name: partial(run, *budget) for name, run in optimizers.items()}, options.runs)


if __name__ == "__main__":
    main()
