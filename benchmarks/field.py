"""The field tasks: whole recordings at a speed, or on a machine, that was left out of training."""

import argparse
import csv
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.suite.peers import minirocket, skipped_without
from benchmarks.tasks import measured
from benchmarks.timing import machine, markdown_table
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.experiment.scoring import score
from esnfault.models.fitting import Plan, fit_model
from esnfault.models.recipes import DEFAULT_MODEL, RECIPES
from esnfault.nn.context import positions_of
from esnfault.nn.stage import Training

# For each task: the folder of measured data, and the manifest's column to leave out by.
FIELD_TASKS = {
    "rotor-speeds": ("adi_rig", "rpm"),
    "bearing-speeds": ("hit_spectraquest", "condition"),
    "engine-speeds": ("si_engine", "condition"),
    "new-car": ("car_misfire", "group"),
}
PEER, PEER_WINDOW = "MiniRocket", 4096
COUNTS = ("best_guess_right", "right", "wrong", "unknown")
HEADER = ("task", "recordings", "model", "best guess right", *COUNTS[1:], "CPU time of a fit, s")
NOTES = f"""\
Each value of one column is left out in turn, and the model learns from the rest.
{PEER}'s verdict is the majority over windows of {PEER_WINDOW:,} samples."""


def folds(task: str, settings: dict) -> Iterator[tuple[Dataset, Dataset]]:
    """The training and test sets for each value left out. The test set is cut as the other was."""
    name, column = FIELD_TASKS[task]
    folder = measured(name).resolve()
    with (folder / "manifest.csv").open(encoding="utf-8", newline="") as file:
        rows = [row | {"path": folder / row["path"]} for row in csv.DictReader(file)]
    with TemporaryDirectory() as temporary:
        path = Path(temporary) / "manifest.csv"
        for value in dict.fromkeys(row[column] for row in rows):
            sides: list[Dataset] = []
            for is_test in (False, True):
                with path.open("w", encoding="utf-8", newline="") as file:
                    writer = csv.DictWriter(file, list(rows[0]))
                    writer.writeheader()
                    writer.writerows(row for row in rows if (row[column] == value) == is_test)
                cut = sides[0].preprocessing if is_test else None
                sides.append(load_dataset(DataSettings("files", str(path), **settings), cut))
            yield sides[0], sides[1]


def own_trials(task: str, name: str, seed: int) -> Iterator[tuple[dict[str, int], float]]:
    for train, test in folds(task, {"seconds": RECIPES[name].seconds}):
        start = time.process_time()
        model, _ = fit_model(Plan(name, seed=seed), train, Training())
        seconds = time.process_time() - start
        yield score(model, test).figures["recordings"], seconds


def peer_trials(task: str, seed: int) -> Iterator[tuple[dict[str, int], float]]:
    rng = np.random.default_rng(0)
    for number, (train, test) in enumerate(folds(task, {"window": PEER_WINDOW})):
        x = train.signals.padded().numpy()
        if not number:
            # Otherwise the first fit would pay for numba's compiler.
            minirocket(seed).fit(rng.permutation(x)[:8], np.arange(8) % 2)
        start = time.process_time()
        peer = minirocket(seed).fit(x, train.label_names)
        seconds, votes = time.process_time() - start, peer.predict(test.signals.padded().numpy())
        hits = [
            Counter(votes[at]).most_common(1)[0][0] == test.label_names[at[0]]
            for at in positions_of(test.context.recording)
        ]
        yield (
            dict(zip(COUNTS, (sum(hits), sum(hits), len(hits) - sum(hits), 0), strict=True)),
            seconds,
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.field", description=__doc__)
    add, models = parser.add_argument, [name for name in RECIPES if RECIPES[name].head]
    add("--tasks", nargs="+", choices=FIELD_TASKS, default=list(FIELD_TASKS), help="default: all")
    add("--models", nargs="+", choices=[*models, PEER], default=[DEFAULT_MODEL, PEER])
    add("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args(arguments)
    if PEER in options.models and (skipped := skipped_without("aeon", PEER)):
        print(f"{PEER} is {skipped.note}", file=sys.stderr)
        options.models.remove(PEER)
    rows = []
    for task in options.tasks:
        for name in options.models:
            trials = (
                peer_trials(task, options.seed)
                if name == PEER
                else own_trials(task, name, options.seed)
            )
            counts, seconds = zip(*trials, strict=True)
            totals = [sum(each[key] for each in counts) for key in COUNTS]
            rows.append([task, sum(totals[1:]), name, *totals, f"{np.median(seconds):.1f}"])
            print(*rows[-1], file=sys.stderr)
    print(f"{machine()}\n\n{markdown_table(HEADER, rows)}\n\n{NOTES}")


if __name__ == "__main__":
    main()
