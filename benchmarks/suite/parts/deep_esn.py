"""The paper's model on the simulated engine, against the same model written plainly."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.peaks import in_new_process, with_peak
from benchmarks.suite.plain import PlainDeepESN
from benchmarks.suite.rows import Row, memory, speed_up
from benchmarks.suite.workloads import (
    CLASSES,
    classifier,
    engine_task,
    fit_and_predict,
)
from esnfault.models.inputs import as_batch
from esnfault.models.recipes import build_pipeline, model_settings


def run(bench: Bench) -> Iterator[Row]:
    task, ours = engine_task(bench.quick), classifier(bench, "deep_esn")
    name = f"fit plus predict, {task.size}"
    with TemporaryDirectory() as folder:
        path = Path(folder, "cycles.npz")
        cycles = [*task.x, *task.test_x]
        np.savez(path, samples=torch.cat(cycles), lengths=[len(each) for each in cycles], y=task.y)
        peak = in_new_process(_peak, bench, path)
    yield memory(f"{name}: peak above the imports", peak, 2000, "with the data")

    few = task.x[:: len(task.x) // 16]
    front = build_pipeline("deep_esn").part(1, 4).to(bench.device)  # after the gain
    features, accuracies = front.logits(as_batch(few, "signals")), {}

    def score(estimator: Any) -> None:
        accuracies[estimator] = (fit_and_predict(estimator, task) == task.test_y).mean()

    (taken,) = bench.time(partial(score, ours))
    if bench.on_gpu:
        yield Row(name, taken, at_most=0.5, note="the target is for an H100")
    for batched, style in ((True, "in batches"), (False, "a cycle at a time")):
        plain = PlainDeepESN(model_settings("deep_esn", ours.settings), bench.device, batched)
        # A GPU's convolutions round to TF32.
        require_same("features", features, plain.features(few), 1e-2 if bench.on_gpu else 1e-3)
        plain.fit(few, np.arange(len(few)) % CLASSES)  # its warm-up
        (plainly,) = bench.time(partial(score, plain), repeats=1, warm=True)
        note = f"the same features; accuracy {accuracies[ours]:.1%} and {accuracies[plain]:.1%}"
        title = f"{name}, against the plain model {style}"
        yield speed_up(title, taken, plainly, at_least=20, note=note)


def _peak(bench: Bench, path: Path) -> float | None:
    def load_fit_and_predict() -> None:
        with np.load(path) as saved:
            y = saved["y"]
            cycles = torch.from_numpy(saved["samples"]).split(saved["lengths"].tolist())
        classifier(bench, "deep_esn").fit(cycles[: len(y)], y).predict(cycles[len(y) :])

    return with_peak(load_fit_and_predict, bench.device)[1]
