"""Each stage of the closed-form models, on what the stages before it give; cycles x samples."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.suite import sweeps
from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Point, Row
from benchmarks.suite.workloads import (
    classifier,
    is_network,
    tones,
)
from esnfault.models.recipes import RECIPES, build_pipeline
from esnfault.nn.bispectrum import BispectrumPlane
from esnfault.nn.novelty import Novelty
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage


def run(bench: Bench) -> Iterator[Row]:
    sizes = sweeps.sizes(bench, 256)
    for count, samples in sizes:
        cycles, classes = tones(count, samples)
        signals = Signals.stack(cycles[:, None].to(bench.device))
        labels, done = torch.from_numpy(classes), set()
        for model in (name for name in RECIPES if not is_network(name)):
            x: Batch = signals
            for name, step in _steps(bench, model):
                if name not in done:
                    done.add(name)
                    yield from _rows(
                        bench, name, step, x, labels, samples, (count, samples) == sizes[0]
                    )
                x = step.fit_transform(x, labels)
        novelty = Novelty().to(bench.device)
        for task, call in (
            ("fit", partial(novelty.fit, signals, labels)),
            ("apply", partial(novelty.assess, signals)),
        ):
            yield sweeps.profiled(bench, Point("Novelty", task, count, samples), call)


def _steps(bench: Bench, model: str) -> Iterator[tuple[str, Pipeline]]:
    """Each stage alone, except the images, which exist only on their way into the fixed layers."""
    held: list[Stage] = []
    for stage in build_pipeline(model, classifier(bench, model).settings):
        held.append(stage)
        if not isinstance(stage, BispectrumPlane):
            yield type(stage).__name__, Pipeline(held).to(bench.device)
            held = []


def _rows(
    bench: Bench, name: str, step: Pipeline, x: Batch, labels: Tensor, samples: int, is_base: bool
) -> Iterator[Row]:
    if any(stage.learns() for stage in step):
        fit = partial(step.fit, x, labels)
        yield sweeps.profiled(bench, Point(name, "fit", len(x), samples), fit)
    apply = partial(step.transform, x)
    yield sweeps.profiled(bench, Point(name, "apply", len(x), samples), apply)
    if is_base:
        yield sweeps.latency(bench, name, samples, partial(step.transform, x[:1]))
