"""Unfamiliar recordings, the detector and signatures. Needs ESNFAULT_DATA; see docs/results.md."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks.tasks import TASKS, divide, measured, task_dataset
from benchmarks.timing import machine
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.data.splits import conditions_in
from esnfault.experiment.signatures import fault_signatures
from esnfault.functional.decibels import decibel_spectrum
from esnfault.nn.context import numbered
from esnfault.nn.detector import Detector
from esnfault.nn.novelty import Novelty
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Training

MACHINES = ("si_engine", "hit_spectraquest", "cwru")
FEW, DRAWS = 5, 5
FAINT = 1e-3

Unknowns = tuple[int, int]  # the recordings called unknown, and all those judged


def table(title: str, rows: Iterable[dict[str, Any]]) -> None:
    print(f"\n{title}\n")
    for position, row in enumerate(rows):
        if not position:
            print(f"| {' | '.join(row)} |\n|{' --- |' * len(row)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def out_of(counts: Iterable[Unknowns]) -> str:
    pairs = list(counts)
    return " / ".join(f"{sum(column):,}" for column in zip(*pairs, strict=True)) if pairs else "-"


@cache
def machine_data(name: str, window: int, rate: float | None) -> Dataset:
    kind = "cwru" if name == "cwru" else "files"
    return load_dataset(DataSettings(kind, str(measured(name)), window=window, sample_rate=rate))


def informed(data: Dataset) -> Training:
    return Training(data.context)


def novelty(data: Dataset, training: Training | None = None) -> Novelty:
    return Novelty().fit(data.signals, torch.from_numpy(data.labels), training)


def unknowns(model: Novelty, data: Dataset, windows: Tensor | None = None) -> Unknowns:
    """A recording is unknown when more than half of its windows are."""
    strangeness, _ = model.assess(data.signals if windows is None else Signals.stack(windows))
    recordings = numbered(data.context.recording)
    shares = np.bincount(recordings, (strangeness > 1).numpy()) / np.bincount(recordings)
    return int((shares > 0.5).sum()), len(shares)


def few_a_class(data: Dataset, seed: int) -> Dataset:
    """Neighbouring windows from a random place, which show less variety than scattered ones."""
    generator, chosen = np.random.default_rng(seed), []
    for label in np.unique(data.labels):
        members = np.flatnonzero(data.labels == label)
        chosen.append(members[generator.integers(len(members) - FEW) :][:FEW])
    return data[np.concatenate(chosen)]


def ordinary(task: str, data: Dataset, split: dict[str, Any]) -> dict[str, Any]:
    each = [{"condition": name} for name in conditions_in(data.context)]
    sides = [divide(data, **one) for one in (each if "condition" in split else [split])]
    few = [(few_a_class(train, seed), test) for train, test in sides for seed in range(DRAWS)]
    return {
        "task": task,
        "with groups and conditions": out_of(
            unknowns(novelty(a, informed(a)), b) for a, b in sides
        ),
        "without": out_of(unknowns(novelty(a), b) for a, b in sides),
        f"{FEW} windows a class": out_of(unknowns(novelty(a), b) for a, b in few),
    }


def strangers(task: str, data: Dataset, split: dict[str, Any]) -> dict[str, Any]:
    train, test = divide(data, **split)
    model, windows = novelty(train, informed(train)), test.signals.padded()
    level = train.signals.padded().std(-1).median()
    white = torch.randn(windows.shape, generator=torch.Generator().manual_seed(0))

    def other_machines(rate: float | None) -> Iterator[Unknowns]:
        for name in MACHINES:
            if not data.name.startswith(name):
                other = machine_data(name, windows.shape[-1], rate)
                x = other.signals.padded()
                yield unknowns(model, other, level * x / x.std(-1, keepdim=True))

    def left_out() -> Iterator[Unknowns]:
        for label, name in enumerate(data.classes):
            if name != data.healthy:
                rest = train[np.flatnonzero(train.labels != label)]
                fault = test[np.flatnonzero(test.labels == label)]
                yield unknowns(novelty(rest, informed(rest)), fault)

    rate = data.preprocessing.sample_rate
    return {
        "task": task,
        "silence": out_of([unknowns(model, test, 0 * white)]),
        "dead sensor": out_of([unknowns(model, test, level * (1 + FAINT * white))]),
        "white noise": out_of([unknowns(model, test, windows.std(-1, keepdim=True) * white)]),
        "another machine, resampled": out_of(other_machines(rate) if rate else []),
        "another machine, as sampled": out_of(other_machines(None)),
        "fault left out": out_of(left_out()),
    }


def detections(title: str, data: Dataset, **split: Any) -> Iterator[dict[str, Any]]:
    healthy = data.classes.index(str(data.healthy))
    train, test = divide(data, **split)
    train = train[np.flatnonzero(train.labels == healthy)]
    faulty = test.labels != healthy

    def row(method: str, scores: np.ndarray) -> dict[str, Any]:
        return {
            "test set": f"{title}: {(~faulty).sum()} healthy, {faulty.sum():,} faulty",
            "method": method,
            "AUROC": f"{roc_auc_score(faulty, scores):.3f}",
            "false alarms": f"{(scores[~faulty] > 0).mean():.1%}",
            "faults found": f"{(scores[faulty] > 0).mean():.1%}",
        }

    known = informed(train)
    for method, training in {
        "detector": known,
        "detector, groups only": replace(known, conditions=None),
        "detector, neither": None,
    }.items():
        detector = Detector()
        pipeline = Pipeline([Gain(), detector]).fit(train.signals, train.labels, training)
        yield row(method, pipeline.logits(test.signals).diff(dim=1)[:, 0].numpy())
    seen, new = (
        decibel_spectrum(side.signals.padded(), detector.n_fft).flatten(1).numpy()
        for side in (train, test)
    )
    yield row("isolation forest", -IsolationForest(random_state=0).fit(seen).decision_function(new))


def signatures(data: Dataset) -> Iterator[dict[str, Any]]:
    healthy, rate = data.classes.index(str(data.healthy)), data.preprocessing.sample_rate
    conditions = informed(data).conditions
    found = fault_signatures(
        data.signals, torch.from_numpy(data.labels), data.classes, healthy, rate, conditions
    )
    for name, fault in found["faults"].items():
        bands = ("{low:,.0f} to {high:,.0f} Hz: {db:+.1f} dB".format(**b) for b in fault["bands"])
        yield {"fault": name, "bands": "; ".join(bands)}


def main() -> None:
    print(machine())
    faults = DataSettings("cwru", str(measured("cwru")), window=2048, exclude=["normal"])
    tasks: list[Any] = [(task, task_dataset(task), split) for task, (_, split) in TASKS.items()]
    tasks.append(("bearing-noisy, without the noise", load_dataset(faults), {"condition": 0}))
    table("Ordinary recordings called unknown", (ordinary(*task) for task in tasks))
    table("Strangers called unknown", (strangers(*task) for task in tasks))
    engine, bearings = task_dataset("engine-later"), machine_data("cwru", 2048, 12000)
    table(
        "Healthy-only detection, by window",
        [
            *detections("si_engine, later", engine, name="time"),
            *detections("cwru, later", bearings, name="time"),
            *detections("si_engine, new speed", engine, condition=2500),
            *detections("cwru, new load", bearings, condition=0),
        ],
    )
    table("Signatures on si_engine", signatures(engine))


if __name__ == "__main__":
    main()
