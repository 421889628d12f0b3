"""The five accuracy tasks on measured data, found through ESNFAULT_DATA."""

import os
from pathlib import Path

from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import make_split

ENGINE = {"name": "files", "path": "si_engine", "window": 4096}
TASKS = {
    "forda": ({"name": "ucr", "path": "FordA"}, {}),
    "engine-later": (ENGINE, {"name": "time"}),
    "engine-new-speed": (ENGINE, {"condition": 2500}),
    "bearing-new-speed": (
        {"name": "files", "path": "hit_spectraquest", "window": 4096},
        {"condition": 900},
    ),
    "bearing-noisy": (
        {"name": "cwru", "path": "cwru", "window": 2048, "exclude": ["normal"], "snr_db": -4},
        {"condition": 0},
    ),
}


def measured(name: str) -> Path:
    if not os.environ.get("ESNFAULT_DATA"):
        raise SystemExit("Set ESNFAULT_DATA to the folder of measured data; see docs/results.md.")
    return Path(os.environ["ESNFAULT_DATA"]) / name


def task_dataset(task: str, seed: int = 0) -> Dataset:
    """All of a task's windows. The seed draws the added noise, where there is any."""
    data = TASKS[task][0]
    return load_dataset(DataSettings(**data | {"path": str(measured(data["path"])), "seed": seed}))


def divide(dataset: Dataset, **split: object) -> tuple[Dataset, Dataset]:
    """The training side and the test set."""
    sides = make_split(dataset, SplitSettings(**split))
    return dataset[sides.training_side], dataset[sides.test]


def load_task(task: str, seed: int = 0) -> tuple[Dataset, Dataset]:
    return divide(task_dataset(task, seed), **TASKS[task][1])
