"""The command from start to exit, against a Python that only imports torch."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import esnfault
from benchmarks.suite.bench import Bench
from benchmarks.suite.formats import noise, write_audio
from benchmarks.suite.rows import Row, cost
from benchmarks.suite.workloads import (
    saved_model,
)
from esnfault.models.recipes import DEFAULT_MODEL


def run(bench: Bench) -> Iterator[Row]:
    log = python("-X", "importtime", "-m", "esnfault", "--help")
    packages = [line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()]
    (taken,) = bench.time(partial(python, "-m", "esnfault", "--help"), warm=True)
    yield Row("`esnfault --help`", taken)
    yield Row(
        "torch's modules that `--help` imports",
        amount=packages.count("torch"),
        unit="modules",
        at_most=0,
    )
    with TemporaryDirectory() as folder:
        model, file = saved_model(bench, DEFAULT_MODEL, Path(folder)), Path(folder, "short.wav")
        write_audio(file, noise(seconds=1))
        predict = partial(python, "-m", "esnfault", "predict", str(model), str(file))
        taken, other = bench.time(
            predict, partial(python, "-c", "import torch"), repeats=5, warm=bench.quick
        )
    yield cost(
        "`esnfault predict` on a second of WAV", taken, other, at_most=1.5, note="on the CPU"
    )


def python(*arguments: str) -> str:
    """Run Python beside the package, which need not be installed, and give its error stream."""
    root = Path(esnfault.__file__).parents[1]
    done = subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-200:])
    return done.stderr
