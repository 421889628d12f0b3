"""Time every stage and model, and check each speed and memory target."""

import argparse
import sys
import time
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.mvo_table import positive
from benchmarks.suite import plots, tables
from benchmarks.suite.bench import Bench
from benchmarks.suite.results import Part, Results, environment
from benchmarks.suite.rows import Row
from benchmarks.timing import threads
from esnfault.devices import resolve_device
from esnfault.errors import EsnfaultError, require
from esnfault.files import make_folder, write_text

# Each is a module in parts/, whose `run(bench)` yields rows.
PARTS = (
    *("stages", "models", "ceilings", "bispectrum", "wavelets", "reservoir", "latency", "search"),
    *("scaling", "memory", "epochs", "startup", "files", "streaming", "deep_esn", "mvo"),
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.suite", description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--only", default=",".join(PARTS), metavar="PART,...", help=", ".join(PARTS))
    add("--quick", action="store_true", help="tiny sizes, to see that everything runs")
    add("--runs", type=positive, default=10, help="of each optimizer in mvo (default: 10)")
    add("--out", type=Path, metavar="DIR", help="default: runs/benchmarks/DEVICE[-quick]")
    add("--compare", type=Path, nargs=2, metavar=("A.json", "B.json"), help="instead of measuring")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 1 if a part failed or an argument is wrong. A missed target is a result."""
    options = build_parser().parse_args(arguments)
    try:
        if options.compare:
            print(tables.comparison(*map(Results.load, options.compare)))
            return 0
        return _measure(options)
    except EsnfaultError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _measure(options: argparse.Namespace) -> int:
    names = options.only.split(",")
    for name in names:
        require(name in PARTS, f"--only: no part {name!r}; the parts are {', '.join(PARTS)}")
    bench = Bench(resolve_device(options.device), options.quick, options.runs)
    if bench.device.index is not None and bench.on_gpu:
        torch.cuda.set_device(bench.device)  # the one that the clock waits for
    folder = options.out or Path("runs/benchmarks", bench.device.type + "-quick" * bench.quick)
    path = folder / "results.json"
    results = Results.continuing(path, bench.device.type, bench.quick)
    make_folder(folder)
    for name in names:
        print(f"Measuring {name}", file=sys.stderr)
        results.parts[name] = part = run_part(name, bench)
        results.save(path)
        write_text(folder / "results.md", tables.report(results))
        plots.draw(part.rows, folder / f"{name}.png", bench.quick)
        print(tables.section(name, part, bench.quick), end="\n\n", flush=True)
    print(f"Results: {folder / 'results.md'}")
    return int(any(results.parts[name].failed for name in names))


def run_part(name: str, bench: Bench) -> Part:
    module = import_module(f"benchmarks.suite.parts.{name}")
    rows, failed, start = [], False, time.perf_counter()
    try:
        with threads(torch.get_num_threads()):
            for row in module.run(bench):
                rows.append(row)
    except Exception as error:  # one part must not cost a long run the others
        traceback.print_exc()
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        rows.append(Row("the rest of this part", note=f"failed: {cause}"))
        failed = True
    seconds = time.perf_counter() - start
    return Part(str(module.__doc__), environment(bench.device), seconds, failed, rows)
