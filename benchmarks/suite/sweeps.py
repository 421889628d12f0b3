"""What the sweeps over stages and over models share."""

from benchmarks.suite.bench import Bench
from benchmarks.suite.peaks import with_peak
from benchmarks.suite.rows import Point, Row
from benchmarks.suite.workloads import WINDOW
from benchmarks.timing import Call


def sizes(bench: Bench, cycles: int) -> list[tuple[int, int]]:
    """Cycles and samples: a base size, then more cycles, then longer ones."""
    full = [(cycles, WINDOW), (4 * cycles, WINDOW), (cycles, 4 * WINDOW)]
    return bench.size(full, [(16, 512), (24, 512)])


def profiled(bench: Bench, point: Point, call: Call) -> Row:
    """The call's time and peak memory. The call that reads the peak is also the warm-up."""
    peak = with_peak(call, bench.device)[1]
    (taken,) = bench.time(call, warm=True)
    name = f"{point.subject}, {point.task}, {point.cycles:,} x {point.samples:,}"
    return Row(name, taken, peak_mb=peak, point=point)


def latency(bench: Bench, subject: str, samples: int, call: Call) -> Row:
    return Row(f"{subject}, one cycle of {samples:,}", bench.time(call)[0])
