"""ELM's accuracy, spread and time against its hidden size: the SS-ELM paper's Figures 1 to 4."""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.elm_common import cpu_seconds, new_figure, output_folder, print_table, save_figure
from benchmarks.elm_trials import Model, Rows, Table, mean_and_spread, run_trials, seventy_thirty

SIZES = (10, 25, 50, 100, 200, 400, 800)
SEEDS = 10
TIMED_REPEATS = 5
RIDGES = {"ELM, no ridge": 0, "ELM, ridge by leave-one-out": "auto"}
PANELS = ("training accuracy (%)", "test accuracy (%)", "fit (CPU ms)", "predict (CPU ms)")


def milliseconds(models: list[Model], table: Table, rows: Rows) -> np.ndarray:
    """(models, 2): the median time to fit and to predict."""
    train, test = (table[side] for side in rows)
    calls = {}
    for position, model in enumerate(models):
        pipeline = model.build(0)
        calls[f"fit {position}"] = partial(pipeline.fit, train.x, train.labels)
        calls[f"predict {position}"] = partial(pipeline, test.x)
    timings = cpu_seconds(calls, TIMED_REPEATS).values()
    return 1000 * np.array([timing.median for timing in timings]).reshape(-1, 2)


def main() -> None:
    folder = output_folder(__doc__)
    table = Table.from_sklearn(load_digits)
    rows = seventy_thirty(table, seed=0)
    names = [(name, size) for name in RIDGES for size in SIZES] + [("SS-ELM", "")]
    models = [Model("elm", {"hidden": size, "ridge": RIDGES[name]}) for name, size in names[:-1]]
    models.append(Model("ss_elm", {}))
    accuracies = np.array([run_trials(model, table, [rows] * SEEDS) for model in models])
    times = milliseconds(models, table, rows)

    print(f"Digits, one 70/30 split, {SEEDS} seeds\n")
    print_table(
        ["model", "hidden", *PANELS],
        (
            [*name, *map(mean_and_spread, accuracy), *(f"{each:.2f}" for each in taken)]
            for name, accuracy, taken in zip(names, accuracies, times, strict=True)
        ),
    )

    figure, axes = new_figure(2, 2, height=5.5, sharex=True)
    means = np.hstack([accuracies.mean(2), times]).T
    spreads = np.hstack([accuracies.std(2, ddof=1), np.zeros_like(times)]).T
    for axis, panel, mean, spread in zip(axes.flat, PANELS, means, spreads, strict=True):
        curves = (values[:-1].reshape(len(RIDGES), -1) for values in (mean, spread))
        for name, curve, error in zip(RIDGES, *curves, strict=True):
            axis.errorbar(SIZES, curve, error, marker=".", label=name)
        axis.axhline(mean[-1], color="black", linestyle="--", label="SS-ELM")
        axis.set(xscale="log", ylabel=panel)
    for axis in axes[1]:
        axis.set(yscale="log", xlabel="hidden units")
    figure.suptitle(f"Digits: mean and standard deviation over {SEEDS} seeds")
    save_figure(figure, folder / "elm_hidden_size.png")


if __name__ == "__main__":
    main()
