"""What a hyper-parameter search costs, on the simulated engine."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Row, cost, speed_up
from benchmarks.suite.workloads import (
    Task,
    classifier,
    engine_task,
)
from esnfault.data.dataset import Dataset
from esnfault.data.splits import validation_mask
from esnfault.models.candidates import Refits, ReservoirUpdates
from esnfault.models.inputs import as_batch
from esnfault.models.recipes import build_pipeline, model_settings
from esnfault.nn.context import Context
from esnfault.nn.stage import Training

QUICK_BUDGET = {"search_budget": {"universes": 4, "iterations": 2}}
PAPER_BUDGET = {"search_budget": {"universes": 500, "iterations": 500}}
SMALL = 240


def run(bench: Bench) -> Iterator[Row]:
    task = engine_task(bench.quick)
    yield _candidate(bench, task)
    step = max(len(task.x) // SMALL, 1)
    for model in ("deep_esn", "esn"):
        estimators = (
            classifier(bench, model, "imvo", **bench.size({}, QUICK_BUDGET)),
            classifier(bench, model),
        )
        # The small size comes first, and warms up for the large one.
        for stride in dict.fromkeys((step, 1)):
            x, y = task.x[::stride], task.y[::stride]
            fits = (partial(each.fit, x, y) for each in estimators)
            taken, other = bench.time(*fits, repeats=2, warm=stride < step)
            yield cost(
                f"{model}, {len(x):,} cycles: a fit with search=imvo and without",
                taken,
                other,
                at_most=3,
            )
    if bench.on_gpu:
        estimator = classifier(bench, "deep_esn", "imvo", **bench.size(PAPER_BUDGET, QUICK_BUDGET))
        (taken,) = bench.time(partial(estimator.fit, task.x, task.y), repeats=1, warm=True)
        budget = bench.size("the 500 x 500", "a tiny")
        name = f"deep_esn, {len(task.x):,} cycles: a fit with {budget} search"
        yield Row(name, taken, at_most=10, note="the target is for an H100")


def _candidate(bench: Bench, task: Task) -> Row:
    pipeline = build_pipeline("deep_esn", classifier(bench, "deep_esn").settings).to(bench.device)
    labels, head = torch.from_numpy(task.y), pipeline.part(-2, None)
    u = pipeline.part(None, -2).fit_transform(as_batch(task.x, "signals"), labels)
    held_out = validation_mask(
        Dataset(torch.as_tensor(task.y), Context.of(len(task.y)), task.y, []), "auto", seed=0
    )
    training = Training(validation=torch.from_numpy(held_out))
    updates = ReservoirUpdates(head, u, labels, training)
    # Given the ridge, a refit solves the same problem and is spared its leave-one-out.
    refits = Refits(head.with_settings({"ridge": updates.ridge}), u, labels, training)
    space, draws = model_settings("deep_esn")["search_space"], np.random.default_rng(0)
    population = [
        {
            name: (
                int(draws.integers(ends["low"], ends["high"] + 1))
                if ends.get("integer")
                else draws.uniform(ends["low"], ends["high"])
            )
            for name, ends in space.items()
        }
        for _ in range(bench.size(500, 4))
    ]
    require_same("fitness", updates(population)[:1], refits(population[:1]), 1e-2)
    whole, refit = bench.time(
        partial(updates, population), partial(refits, population[:1]), warm=True
    )
    name = f"a deep_esn candidate, {len(u):,} cycles, against refitting the readout"
    note = f"one of a population of {len(population)}; the same fitness"
    return speed_up(name, whole / len(population), refit, at_least=50, note=note)
