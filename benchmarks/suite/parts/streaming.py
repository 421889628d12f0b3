"""Peak memory of `esnfault predict` on a long file, above its peak on a short one."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.suite.bench import Bench
from benchmarks.suite.formats import FORMATS, noise
from benchmarks.suite.peaks import in_new_process, resident_peak
from benchmarks.suite.peers import skipped_without
from benchmarks.suite.rows import Row, memory
from benchmarks.suite.workloads import (
    RATE,
    saved_model,
)
from esnfault.cli.main import main
from esnfault.models.recipes import DEFAULT_MODEL

# A cheap model is enough to show whether the other readers stream.
MODELS = {"wav": DEFAULT_MODEL, "csv": "spectrum_ridge", "tdms": "spectrum_ridge"}


def run(bench: Bench) -> Iterator[Row]:
    seconds, times = bench.size((60, 60), (1, 2))
    for suffix in bench.size(list(MODELS), ["wav"]):
        name = f"{suffix.upper()}, {MODELS[suffix]}: {seconds * times:,} s above {seconds} s"
        if skipped := skipped_without(FORMATS[suffix].module, name):
            yield skipped
            continue
        with TemporaryDirectory() as folder:
            model, peaks = saved_model(bench, MODELS[suffix], Path(folder)), []
            for repeats in (1, times):
                path = Path(folder, f"{repeats}.{suffix}")
                FORMATS[suffix].write(path, noise(seconds), repeats)
                peaks.append(in_new_process(_peak_of_predict, model, path))
        short, long = peaks
        if short is None or long is None:
            yield memory(name, None, at_most=200)
        else:
            yield memory(
                name, long - short, 200, f"{long:,.0f} against {short:,.0f} MB, on the CPU"
            )


def _peak_of_predict(model: Path, file: Path) -> float | None:
    with contextlib.redirect_stdout(io.StringIO()):
        if main(["predict", str(model), str(file), "--sample-rate", str(RATE)]):
            raise RuntimeError(f"esnfault predict failed on {file.name}")
    return resident_peak()
