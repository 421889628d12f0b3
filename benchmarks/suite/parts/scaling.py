"""Fit plus predict at ten times the size, against the base size, for each closed-form model."""

from collections.abc import Iterator
from functools import partial

from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Row, cost
from benchmarks.suite.workloads import (
    PAPER_TRAINING,
    WINDOW,
    classifier,
    fit_and_predict,
    is_network,
    tone_task,
)
from esnfault.models.recipes import RECIPES


def run(bench: Bench) -> Iterator[Row]:
    count, samples = bench.size((PAPER_TRAINING // 10, WINDOW), (16, 256))
    base = tone_task(count, samples)
    larger = {"cycles": tone_task(10 * count, samples), "length": tone_task(count, 10 * samples)}
    for model in (name for name in RECIPES if not is_network(name)):
        call = partial(fit_and_predict, classifier(bench, model))
        call(base)
        calls = (partial(call, task) for task in (base, *larger.values()))
        small, *large = bench.time(*calls, repeats=2, warm=True)
        for what, taken in zip(larger, large, strict=True):
            name = f"{model}, ten times the {what} of {base.size} of {samples:,}"
            yield cost(name, taken, small, at_most=12)
