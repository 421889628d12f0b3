"""How often a verdict is right, wrong or unknown where the model has not seen everything."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.tasks import measured
from benchmarks.timing import machine, markdown_table
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.simulator.export import as_recording
from esnfault.data.simulator.recording import SimulatedRecording, simulate
from esnfault.data.splits import make_split
from esnfault.io import Recording
from esnfault.models.fitting import Plan, fit_model
from esnfault.models.model import Model
from esnfault.models.recipes import DEFAULT_MODEL, RECIPES
from esnfault.nn.context import positions_of
from esnfault.nn.stage import Training

Row = list[Any]
SIMULATED = "simulated"
OUTCOMES = ("right", "wrong", "unknown")
FAULT_SECONDS = 3
MINUTE_CYCLES = 1000  # at least a minute at every simulated speed


@cache
def dataset(name: str) -> Dataset:
    source = {} if name == SIMULATED else {"name": "files", "path": str(measured(name))}
    return load_dataset(DataSettings(**source, seconds=RECIPES[DEFAULT_MODEL].seconds))


def fitted(data: Dataset) -> Model:
    return fit_model(Plan(DEFAULT_MODEL), data, Training())[0]


def judged(train: Dataset, test: Dataset) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each test recording's label and verdict."""
    labels = [test.label_names[at[0]] for at in positions_of(test.context.recording)]
    return zip(labels, fitted(train).verdicts(test), strict=True)


def outcomes(sides: list[tuple[Dataset, Dataset]]) -> Row:
    counts = Counter(
        "unknown" if found["reason"] else "right" if found["verdict"] == label else "wrong"
        for train, test in sides
        for label, found in judged(train, test)
    )
    return [counts.total(), *(counts[name] for name in OUTCOMES)]


def trained_conditions() -> Iterator[Row]:
    """Whole recordings where a class has several at a condition; elsewhere each one's end."""
    for name, method in {
        "drone": "recording",
        SIMULATED: "recording",
        **dict.fromkeys(("adi_rig", "hit_spectraquest", "si_engine", "cwru"), "time"),
    }.items():
        data = dataset(name)
        split = make_split(data, SplitSettings(method))
        yield [name, method, *outcomes([(data[split.training_side], data[split.test])])]


def left_out_faults() -> Iterator[Row]:
    def kind(label: str) -> str:
        return re.sub(r"_(very_)?(heavy|light)$|\d+$", "", label)

    for name in ("adi_rig", "hit_spectraquest", "cwru"):
        data, counts = dataset(name), Counter[str]()
        for fault in sorted(set(data.classes) - {data.healthy}):
            is_fault = data.label_names == fault
            for label, found in judged(data[~is_fault], data[is_fault]):
                said = found["verdict"]
                is_kin = kind(said) == kind(label)
                counts[said if said in ("unknown", data.healthy) else "kin" * is_kin] += 1
        yield [name, counts.total(), *(counts[key] for key in ("unknown", "kin", "", data.healthy))]


def one_machine() -> Iterator[Row]:
    data = dataset("car_misfire")
    cars = data.context.machine
    unnamed = replace(data, context=replace(data.context, machine=np.full(len(data), "")))
    for name, each in (("named by `group`", data), ("not named", unnamed)):
        yield [name, *outcomes([(each[cars == car], each[cars != car]) for car in np.unique(cars)])]


def long_recordings() -> Iterator[Row]:
    """New recordings of the simulated engine, which yields its healthy class first."""
    data, rng = dataset(SIMULATED), np.random.default_rng(0)
    model, conditions = fitted(data), len(np.unique(data.context.condition))

    def counted(name: str, pairs: Iterable[tuple[str, Iterable[Recording]]]) -> Row:
        said = [(label, model.verdict(blocks)["verdict"]) for label, blocks in pairs]
        counts = Counter("right" if label == found else found for label, found in said)
        known = [counts[key] for key in ("right", "unknown", data.healthy)]
        return [name, len(said), *known, len(said) - sum(known)]

    def minutes(seed: int) -> Iterator[SimulatedRecording]:
        return simulate(cycles=MINUTE_CYCLES, recordings=1, seed=seed)

    healthy = {each.condition: as_recording(each)[1] for each in islice(minutes(1), conditions)}

    def spoilt(fault: SimulatedRecording) -> list[Recording]:
        whole, length = healthy[fault.condition], FAULT_SECONDS * fault.sample_rate
        samples = whole.samples[:, : 60 * fault.sample_rate].copy()
        start = rng.integers(samples.shape[1] - length)
        samples[:, start : start + length] = fault.samples[:, :length]
        return [replace(whole, samples=samples)]

    faults = islice(simulate(cycles=MINUTE_CYCLES // 15, recordings=1, seed=2), conditions, None)
    yield counted("3 s of fault in a minute", ((each.label, spoilt(each)) for each in faults))
    yield counted("a healthy minute", ((data.healthy, [each]) for each in healthy.values()))
    takes = (as_recording(next(minutes(seed)))[1] for seed in range(3, 63))
    hour = (replace(each, samples=each.samples[:, : int(60 * each.sample_rate)]) for each in takes)
    yield counted("a healthy hour", [(data.healthy, hour)])


TABLES: dict[str, tuple[Callable[[], Iterator[Row]], Sequence[str]]] = {
    "trained": (trained_conditions, ("data", "split", "recordings", *OUTCOMES)),
    "left-out": (
        left_out_faults,
        ("data", "recordings", "unknown", "same fault, other severity", "other fault", "healthy"),
    ),
    "one-machine": (one_machine, ("the other two cars", "recordings", *OUTCOMES)),
    "long": (long_recordings, ("simulated", "recordings", "right", "unknown", "missed", "other")),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES, help="default: all")
    print(machine(), file=sys.stderr)
    for name in parser.parse_args(arguments).tables or TABLES:
        rows, header = TABLES[name]
        print(f"## {name}\n\n{markdown_table(header, list(rows()))}\n", flush=True)


if __name__ == "__main__":
    main()
