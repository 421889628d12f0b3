"""Reading a cached file and cutting it into windows, against its library's read alone."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.formats import FORMATS, noise
from benchmarks.suite.peers import skipped_without
from benchmarks.suite.rows import Row, cost
from benchmarks.suite.workloads import (
    RATE,
    WINDOW,
)
from esnfault.data.preprocessing import Preprocessing
from esnfault.io import read


def run(bench: Bench) -> Iterator[Row]:
    for suffix, kind in FORMATS.items():
        seconds = bench.size(60 if suffix == "csv" else 300, 1)
        name = f"{suffix.upper()}, {seconds} s at {RATE / 1000:g} kHz, against {kind.module}"
        if skipped := skipped_without(kind.module, name):
            yield skipped
            continue
        with TemporaryDirectory() as folder:
            path = Path(folder, f"signal.{suffix}")
            kind.write(path, noise(seconds))
            ours, theirs = partial(read_and_cut, path), partial(kind.read, path)
            whole_windows = seconds * RATE // WINDOW * WINDOW
            require_same("samples", torch.cat(ours(), 1)[0], theirs()[:whole_windows])
            taken, other = bench.time(ours, theirs, repeats=5, warm=True)
            yield cost(name, taken, other, at_most=1.5)


def read_and_cut(path: Path) -> list[Tensor]:
    recording = read(path, sample_rate=RATE)
    plan = Preprocessing(recording.channels, recording.units, RATE, window=WINDOW)
    return [windows.samples for windows in plan.cut([recording])]
