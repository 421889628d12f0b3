"""The default model on a large training set, in a process of its own."""

from collections.abc import Iterator
from functools import partial

from benchmarks.suite.bench import Bench
from benchmarks.suite.peaks import in_new_process, with_peak
from benchmarks.suite.rows import Row, memory
from benchmarks.suite.workloads import (
    WINDOW,
    classifier,
    tones,
)
from benchmarks.timing import Timing, take_turns
from esnfault.models.recipes import DEFAULT_MODEL


def run(bench: Bench) -> Iterator[Row]:
    count = bench.size(65_000, 64)
    taken, peak = in_new_process(_fit, bench, count)
    name = f"fit on {count:,} cycles of {WINDOW:,}, above the data"
    yield memory(name, peak, at_most=4000, note=f"the fit took {taken.median:.3g} s")


def _fit(bench: Bench, count: int) -> tuple[Timing, float | None]:
    fit = partial(classifier(bench, DEFAULT_MODEL).fit, *tones(count))
    (taken,), peak = with_peak(partial(take_turns, [fit], 1, warm_up=0), bench.device)
    return taken, peak
