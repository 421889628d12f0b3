"""Accuracy, calibration and time of a bare `fit(x, y)`, beside aeon's MiniRocket."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.mvo_table import positive
from benchmarks.suite.peers import minirocket, skipped_without
from benchmarks.suite.workloads import WINDOW, Task, tone_task
from benchmarks.tasks import TASKS, divide, task_dataset
from benchmarks.timing import machine, markdown_table, threads, wall_clock
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.data.splits import conditions_in
from esnfault.errors import EsnfaultError
from esnfault.experiment.metrics import calibration
from esnfault.files import make_folder, write_text
from esnfault.models.classifier import FaultClassifier
from esnfault.models.recipes import DEFAULT_MODEL, RECIPES
from esnfault.report.page import new_figure

PEER = "MiniRocket"
SIMULATED = "simulated"
SPLITS: dict[str, Any] = {task: split for task, (_, split) in TASKS.items()}
BY_CONDITION = [task for task, split in SPLITS.items() if "condition" in split]
HEADER = (
    *("task", "train + test", "model", "seeds", "accuracy, %", f"errors / {PEER}'s"),
    *("calibration error", "fit plus predict, s", f"speed-up over {PEER}"),
)
NOTES = f"""\
Accuracy is the mean and standard deviation over seeds; time is the median.
{PEER} gives only probabilities of 0 and 1, so its calibration error is its error rate.
It needs equal lengths, so on the simulated engine every model gets fixed windows of {WINDOW:,}
samples, not engine cycles."""

UNTRIED = {"accuracy": np.nan, "seconds": np.nan}
Maker = Callable[[int], Any]  # from a seed to an unfitted estimator


def cases(task: str, seed: int, conditions: bool) -> Iterator[tuple[str, Task]]:
    """The task, or with `conditions` each of its conditions held out in turn."""
    if task == SIMULATED:
        data = load_dataset(DataSettings(window=WINDOW))
        yield "simulated engine, fixed windows", as_arrays(*divide(data))
        return
    data = task_dataset(task, seed)
    if not conditions:
        yield task, as_arrays(*divide(data, **SPLITS[task]))
        return
    for name in conditions_in(data.context):
        yield f"{task}, condition {name} held out", as_arrays(*divide(data, condition=name))


def as_arrays(train: Dataset, test: Dataset) -> Task:
    return Task(
        train.signals.padded().numpy(),
        train.labels,
        test.signals.padded().numpy(),
        test.labels,
    )


def trial(estimator: Any, task: Task) -> dict[str, float]:
    start = wall_clock()
    probabilities = estimator.fit(task.x, task.y).predict_proba(task.test_x)
    seconds = wall_clock() - start
    correct = estimator.classes_[probabilities.argmax(1)] == task.test_y
    return {
        "accuracy": float(correct.mean()),
        "calibration_error": calibration(probabilities.max(1), correct)["expected_error"],
        "seconds": seconds,
    }


def lines(case: str, found: dict[str, Any]) -> Iterator[list[object]]:
    values = {
        model: {key: np.array([each[key] for each in trials]) for key in trials[0]}
        for model, trials in found["trials"].items()
    }
    for model, own in values.items():
        accuracy, seconds = own["accuracy"], np.median(own["seconds"])
        spread = f" ± {100 * accuracy.std(ddof=1):.1f}" if len(accuracy) > 1 else ""
        errors = speed = ""
        if model != PEER and PEER in values:
            peer_errors = 1 - values[PEER]["accuracy"].mean()
            errors = f"{(1 - accuracy.mean()) / peer_errors:.2f}" if peer_errors else "it made none"
            speed = f"{np.median(values[PEER]['seconds']) / seconds:.1f}x"
        yield [
            *(case, found["size"], model, len(accuracy), f"{100 * accuracy.mean():.1f}{spread}"),
            *(errors, f"{own['calibration_error'].mean():.3f}", f"{seconds:.3g}", speed),
        ]


def report(results: dict[str, Any]) -> str:
    machines = "\n".join(dict.fromkeys(found["machine"] for found in results.values()))
    rows = [line for case, found in results.items() for line in lines(case, found)]
    return f"{machines}\n\n{markdown_table(HEADER, rows)}\n\n{NOTES}\n"


def plot(results: dict[str, Any], path: Path) -> None:
    figure = new_figure(9, 0.9 + 0.4 * len(results))
    errors, times = figure.subplots(1, 2, sharey=True)
    models = list(dict.fromkeys(name for found in results.values() for name in found["trials"]))
    height = 0.8 / len(models)
    for number, model in enumerate(models):
        places = np.arange(len(results)) - 0.4 + (number + 0.5) * height
        trials = [found["trials"].get(model, [UNTRIED]) for found in results.values()]
        wrong = [100 - 100 * np.mean([each["accuracy"] for each in own]) for own in trials]
        seconds = [np.median([each["seconds"] for each in own]) for own in trials]
        style = {"height": height, "color": "#a9b1bd" if model == PEER else f"C{number}"}
        for axes, values, name in ((errors, wrong, model), (times, seconds, None)):
            axes.bar_label(
                axes.barh(places, values, label=name, **style), fmt="%.1f", padding=2, size=8
            )
    errors.set_yticks(range(len(results)), list(results))
    errors.invert_yaxis()
    for axes, title in ((errors, "Test errors (%)"), (times, "Fit plus predict (s)")):
        axes.set(title=title, xmargin=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    errors.legend(frameon=False, loc="best")
    figure.savefig(path, dpi=110)


def estimators(models: Sequence[str]) -> dict[str, Maker]:
    """Warmed up, so that no trial pays for an import or for numba's compiler."""
    makers: dict[str, Maker] = {
        name: partial(FaultClassifier, name, device="cpu") for name in models
    }
    if skipped := skipped_without("aeon", PEER):
        print(f"{PEER} is {skipped.note}", file=sys.stderr)
    else:
        makers[PEER] = minirocket
    x, y, test_x, test_y = tone_task(32, 512)
    for make in makers.values():
        trial(make(0), Task(x[:, None].numpy(), y, test_x[:, None].numpy(), test_y))
    return makers


def measure(options: argparse.Namespace) -> None:
    make_folder(options.out)
    path = options.out / ("conditions.json" if options.conditions else "accuracy.json")
    results = json.loads(path.read_bytes()) if path.exists() else {}
    makers = estimators(options.models)
    with threads(torch.get_num_threads()):
        for name in options.tasks:
            for seed in range(options.seeds):
                for case, task in cases(name, seed, options.conditions):
                    print(f"{case}, seed {seed}", file=sys.stderr)
                    if seed == 0:
                        size = f"{len(task.x):,} + {len(task.test_x):,}"
                        results[case] = {"machine": machine(), "size": size, "trials": {}}
                    for model, make in makers.items():
                        scores = trial(make(seed), task)
                        results[case]["trials"].setdefault(model, []).append(scores)
                    write_text(path, json.dumps(results, indent=1) + "\n")
                    write_text(path.with_suffix(".md"), report(results))
    plot(results, path.with_suffix(".png"))
    print(report(results))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    add, tasks = parser.add_argument, [*TASKS, SIMULATED]
    add("--seeds", type=positive, default=3, help="default: %(default)s")
    add("--tasks", nargs="+", choices=tasks, help="default: all")
    add(
        "--models", nargs="+", choices=RECIPES, default=[DEFAULT_MODEL], help="default: %(default)s"
    )
    add("--conditions", action="store_true", help="hold out every speed or load in turn")
    add("--out", type=Path, default="runs/accuracy", metavar="DIR", help="default: %(default)s")
    options = parser.parse_args(arguments)
    options.tasks = options.tasks or (BY_CONDITION if options.conditions else tasks)
    if options.conditions and not set(options.tasks) <= set(BY_CONDITION):
        parser.error(f"--conditions goes with the tasks {', '.join(BY_CONDITION)}")
    try:
        measure(options)
    except EsnfaultError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
