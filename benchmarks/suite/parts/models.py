"""Each model through `FaultClassifier`; cycles x samples. A network trains for one epoch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.suite import sweeps
from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Point, Row
from benchmarks.suite.workloads import (
    CLASSES,
    classifier,
    is_network,
    tones,
)
from benchmarks.timing import Call
from esnfault.models.recipes import RECIPES, model_settings


def run(bench: Bench) -> Iterator[Row]:
    for model in RECIPES:
        network = is_network(model)
        one_epoch: dict[str, Any] = {
            key: 1 for key in ("epochs", "pretrain_epochs") if key in model_settings(model)
        }
        estimator = classifier(bench, model, **one_epoch)
        sizes = sweeps.sizes(bench, 64 if network and not bench.on_gpu else 256)
        # Imports and tables that the first fit loads are no part of any size's peak.
        estimator.fit(*tones(2 * CLASSES, sizes[0][1]))
        for count, samples in sizes:
            x, y = tones(count, samples)
            calls: dict[str, Call] = {
                "fit": partial(estimator.fit, x, y),
                "predict": partial(estimator.predict, x),
            }
            for task, call in calls.items():
                yield sweeps.profiled(bench, Point(model, task, count, samples), call)
            if (count, samples) == sizes[0]:
                yield sweeps.latency(bench, model, samples, partial(estimator.predict, x[:1]))
