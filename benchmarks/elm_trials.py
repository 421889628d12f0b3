"""Repeated trials of ELM and SS-ELM on a table of features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from benchmarks.elm_common import cpu_seconds, print_table
from esnfault.models.recipes import build_pipeline
from esnfault.nn.pipeline import Pipeline

TRIALS = 40

Rows = tuple[np.ndarray, np.ndarray]  # of the training set and of the test set


class Model(NamedTuple):
    name: str
    settings: dict[str, Any]

    def build(self, seed: int) -> Pipeline:
        return build_pipeline(self.name, self.settings, seed, input="features")


@dataclass(frozen=True)
class Table:
    x: Tensor
    labels: Tensor

    @classmethod
    def from_sklearn(cls, loader: Callable) -> Table:
        return cls(*map(torch.from_numpy, loader(return_X_y=True)))

    def __getitem__(self, rows: np.ndarray) -> Table:
        return Table(self.x[rows], self.labels[rows])

    def accuracy(self, pipeline: Pipeline) -> float:
        return 100 * float((pipeline(self.x).argmax(1) == self.labels).double().mean())


def paper_models(table: Table) -> dict[str, Model]:
    """The paper's three, whose ELMs have a hidden unit a feature and no ridge, and our `elm`."""
    as_published = {"hidden": table.x[0].numel(), "ridge": 0}
    return {
        "SS-ELM": Model("ss_elm", {}),
        "ELM, sigmoid": Model("elm", as_published),
        "ELM, Morlet": Model("elm", as_published | {"activation": "morlet"}),
        "elm, defaults": Model("elm", {}),
    }


def random_rows(count: int, train: int, test: int, seed: int) -> Rows:
    order = np.random.default_rng(seed).permutation(count)
    return order[:train], order[train : train + test]


def seventy_thirty(table: Table, seed: int) -> Rows:
    count = len(table.labels)
    train = round(0.7 * count)
    return random_rows(count, train, count - train, seed)


def run_trials(model: Model, table: Table, splits: Sequence[Rows]) -> np.ndarray:
    """(2, trials): training and test accuracy in %, with a new seed for each split."""
    accuracies = []
    for seed, rows in enumerate(splits):
        train, test = (table[side] for side in rows)
        pipeline = model.build(seed).fit(train.x, train.labels)
        accuracies.append([train.accuracy(pipeline), test.accuracy(pipeline)])
    return np.array(accuracies).T


def mean_and_spread(values: np.ndarray) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"


def compare(
    title: str, models: dict[str, Model], table: Table, splits: Sequence[Rows], axes: Sequence[Axes]
) -> None:
    """Print the models' accuracy, spread and time, and plot each trial on a pair of axes."""
    train = table[splits[0][0]]
    fits = {
        name: partial(each.build(0).fit, train.x, train.labels) for name, each in models.items()
    }
    seconds, rows = cpu_seconds(fits, TRIALS), []
    for name, model in models.items():
        accuracies = run_trials(model, table, splits)
        by_seed = run_trials(model, table, splits[:1] * len(splits))[1].std(ddof=1)
        fit_time = f"{1000 * seconds[name].median:.2f} ms"
        rows.append([name, *map(mean_and_spread, accuracies), f"{by_seed:.1f}", fit_time])
        for axis, values in zip(axes, accuracies, strict=True):
            axis.plot(np.arange(len(values)) + 1, values, linewidth=1, label=name)
    for axis, side in zip(axes, ("training", "test"), strict=True):
        axis.set(title=f"{title}: {side}", xlabel="trial", ylabel="accuracy (%)")
    print(f"\n{title}, {len(splits)} trials\n")
    print_table(["model", "training %", "test %", "spread from the seed alone", "fit"], rows)
