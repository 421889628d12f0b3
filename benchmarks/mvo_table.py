"""Run Table 1 of the deep ESN paper with both optimizers, and draw its convergence and TDR."""

import argparse
import statistics
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from benchmarks.timing import machine
from esnfault.mvo import Result, minimize
from esnfault.mvo.problems import PROBLEMS
from esnfault.mvo.schedules import new_distance_rate, original_distance_rate

DIMENSIONS = 10

# As the paper prints them, for its original and its improved optimizer at 500 x 500.
REPORTED = {
    "f1": (2.78e-3, 9.66e-15),
    "f2": (2.78e-2, 2.42e-8),
    "f3": (7.26e-3, 2.09e-14),
    "f4": (2.88e-2, 5.48e-8),
    "f5": (1.25e2, 1.06e2),
    "f6": (1.86e-3, 9.93e-15),
    "f7": (7.58e-4, 1.72e-3),
    "f8": (-3.11e3, -3.36e3),
    "f9": (13.04, 9.95),
    "f10": (0.18, 3.92e-8),
    "f11": (0.32, 9.31e-2),
    "f12": (3.12e-2, 5.37e-5),
    "f13": (2.50e-4, 1.27e-16),
}
REPORTED_EVALUATIONS = (250_000, 124_805)

ORIGINAL_STYLE = {"color": "black", "linestyle": ":"}
IMPROVED_STYLE = {"color": "tab:red"}

# For each function, the runs of the original optimizer and those of the improved one.
Runs = dict[str, tuple[list[Result], list[Result]]]


def solve(name: str, improved: bool, universes: int, iterations: int, seed: int) -> Result:
    """One run on one of Table 1's functions."""
    problem = PROBLEMS[name]
    upper = torch.full((DIMENSIONS,), problem.bound, dtype=torch.float64)
    return minimize(problem.fitness(seed), -upper, upper, universes, iterations, improved, seed)


def run_all(universes: int, iterations: int, runs: int) -> Runs:
    def repeat(name: str, improved: bool) -> list[Result]:
        return [solve(name, improved, universes, iterations, seed) for seed in range(runs)]

    names = tqdm(PROBLEMS, unit="function", disable=None)
    return {name: (repeat(name, False), repeat(name, True)) for name in names}


def format_table(runs: Runs) -> str:
    """Markdown: our means with their standard deviations, beside the paper's means."""
    rows = [
        ["function", "original", "original, reported", "improved", "improved, reported"],
        ["---"] * 5,
    ]
    for name, both in runs.items():
        rows.append([name])
        for results, reported in zip(both, REPORTED[name], strict=True):
            values = [result.value for result in results]
            spread = f" ± {statistics.stdev(values):.1e}" if len(values) > 1 else ""
            rows[-1] += [f"{statistics.mean(values):.2e}{spread}", f"{reported:.2e}"]
    rows.append(["evaluations"])
    for results, count in zip(runs["f1"], REPORTED_EVALUATIONS, strict=True):
        rows[-1] += [f"{results[0].evaluations:,}", f"{count:,}"]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot_convergence(runs: Runs) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(3, 5).ravel()
    for panel, (name, (original, improved)) in zip(panels, runs.items(), strict=False):
        for results, style in ((original, ORIGINAL_STYLE), (improved, IMPROVED_STYLE)):
            mean = np.mean([result.history for result in results], axis=0)
            panel.plot(np.array(results[0].spent) / 1000, mean, **style)
        panel.set(title=name, yscale="log" if panel.dataLim.ymin > 0 else "linear")
    for unused in panels[len(runs) :]:
        unused.set_axis_off()
    panels[-1].legend(panels[0].lines, ["original", "improved"], loc="center", frameon=False)
    figure.supxlabel("thousands of evaluations")
    figure.supylabel(f"best value so far, mean of {len(original)} runs")
    return figure


def plot_distance_rates(iterations: int) -> Figure:
    """The paper's Figure 4, and the same on a log scale, where the late difference shows."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    steps = range(iterations)
    for panel, scale in zip(figure.subplots(1, 2), ("linear", "log"), strict=True):
        for rate, label, style in (
            (original_distance_rate, "original (Eq. 10)", ORIGINAL_STYLE),
            (new_distance_rate, "new (Eq. 18)", IMPROVED_STYLE),
        ):
            panel.plot(steps, [rate(step, iterations) for step in steps], label=label, **style)
        panel.set(xlabel="iteration", ylabel=f"TDR, {scale} scale", yscale=scale)
    figure.axes[0].legend(frameon=False)
    return figure


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def add_budget_options(parser: argparse.ArgumentParser) -> None:
    """Options whose defaults are the paper's budget."""
    for name, default in (("--runs", 10), ("--universes", 500), ("--iterations", 500)):
        parser.add_argument(name, type=positive, default=default, help="default: %(default)s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/mvo", help="default: %(default)s")
    add_budget_options(parser)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    runs = run_all(options.universes, options.iterations, options.runs)
    report = (
        f"Mean ± standard deviation of {options.runs} runs, {options.universes} universes, "
        f"{options.iterations} iterations; {machine()}\n\n{format_table(runs)}\n"
    )
    (options.out / "mvo_table.md").write_text(report, encoding="utf-8")
    plot_convergence(runs).savefig(options.out / "mvo_convergence.png", dpi=90)
    plot_distance_rates(options.iterations).savefig(options.out / "mvo_tdr.png", dpi=90)
    print(f"{report}\nThe table and plots are in {options.out}")


if __name__ == "__main__":
    main()
