"""The synthetic and simulated data that the parts run on."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.suite.bench import Bench
from benchmarks.tasks import divide
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.models.classifier import FaultClassifier
from esnfault.models.recipes import RECIPES

CLASSES = 8
RATE = 25_600
WINDOW = 2048
PAPER_TRAINING = 4320
# An autoencoder of the paper's size would take up most of a quick run.
QUICK_SETTINGS = {"deep_esn": {"hidden": 32}}


class Task(NamedTuple):
    x: Any
    y: np.ndarray
    test_x: Any
    test_y: np.ndarray

    @property
    def size(self) -> str:
        return f"{len(self.x):,} + {len(self.test_x):,} cycles"


def tones(count: int, samples: int = WINDOW, seed: int = 0) -> tuple[Tensor, np.ndarray]:
    """(count, samples) of noise with a weak tone whose pitch is the class, and the classes."""
    x = torch.randn(count, samples, generator=torch.Generator().manual_seed(seed))
    for label in range(CLASSES):
        x[label::CLASSES] += 0.3 * torch.sin(0.3 * (label + 1) * torch.arange(samples))
    return x, np.arange(count) % CLASSES


def tone_task(count: int, samples: int = WINDOW) -> Task:
    """With half as many cycles to test as to train on, as the paper has."""
    return Task(*tones(count, samples), *tones(count // 2, samples, seed=1))


@cache
def engine_task(quick: bool) -> Task:
    """The simulated engine, as lists of unequal cycles: the paper's size unless `quick`."""
    sides: list[Any] = []
    for side in divide(load_dataset(DataSettings(cycles=2 if quick else None))):
        signals, step = side.signals, 3 if quick else 1
        spans = zip(signals.starts.tolist(), signals.lengths.tolist(), strict=True)
        cycles = [signals.samples[0, start : start + length] for start, length in spans]
        sides += [cycles[::step], side.labels[::step]]
    return Task(*sides)


def is_network(model: str) -> bool:
    return any(stage.needs_validation for stage in RECIPES[model].stages("signals"))


def classifier(bench: Bench, model: str, search: str = "none", **settings: Any) -> FaultClassifier:
    settings = bench.size({}, QUICK_SETTINGS.get(model, {})) | settings
    return FaultClassifier(
        model, sample_rate=RATE, device=bench.device, settings=settings, search=search
    )


def fit_and_predict(estimator: Any, task: Task) -> np.ndarray:
    return estimator.fit(task.x, task.y).predict(task.test_x)


@cache
def fitted(bench: Bench, model: str) -> FaultClassifier:
    """Fitted on as many windows as the paper has, since a kernel's cost grows with them."""
    return classifier(bench, model).fit(*tones(bench.size(PAPER_TRAINING, 32)))


def saved_model(bench: Bench, model: str, folder: Path) -> Path:
    path = folder / f"{model}.safetensors"
    fitted(bench, model).save(path)
    return path
