"""An epoch through Lightning, with its set-up, logs and checkpoints, against a bare loop."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Row, cost
from benchmarks.suite.workloads import (
    PAPER_TRAINING,
    WINDOW,
    is_network,
    tones,
)
from esnfault.baselines import NetworkStage
from esnfault.models.recipes import RECIPES, build_pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training


def run(bench: Bench) -> Iterator[Row]:
    for model in filter(is_network, RECIPES):
        count, epochs = bench.size((_cycles(bench, model), 2), (16, 1))
        cycles, classes = tones(count, bench.size(WINDOW, 512))
        labels = torch.from_numpy(classes).to(bench.device)
        pipeline = build_pipeline(model).to(bench.device)
        x = pipeline.part(None, -1).fit_transform(Signals.stack(cycles[:, None]), labels)
        stage = list(pipeline)[-1].with_settings({"epochs": epochs, "pretrain_epochs": 0})
        assert isinstance(stage, NetworkStage)
        fits = (through_lightning, bare_loop)
        data = stage.to(bench.device), x.to(bench.device), labels
        for fit in fits:
            fit(data[0], data[1][:16], labels[:16])
        ours, bare = bench.time(*(partial(fit, *data) for fit in fits), repeats=2, warm=True)
        name = f"{model}, {count:,} cycles of {cycles.shape[1]:,}"
        yield cost(name, ours / epochs, bare / epochs, at_most=1.2)


def _cycles(bench: Bench, model: str) -> int:
    """The paper's size, but an eighth of it for the slow networks on the CPU."""
    return PAPER_TRAINING // 8 if model.startswith("cnn") and not bench.on_gpu else PAPER_TRAINING


def bare_loop(stage: NetworkStage, x: Batch, labels: Tensor) -> None:
    shape = [x.channels] if isinstance(x, Signals) else x.shape[1:]
    network = stage.drawn([*shape, int(labels.max()) + 1]).to(x.device)
    stage.prepare(network, x)
    optimizer = torch.optim.Adam(
        network.parameters(), stage.learning_rate, fused=True, **stage.adam_options()
    )
    for _ in range(stage.epochs):
        for items in torch.randperm(len(x)).tensor_split(math.ceil(len(x) / stage.batch_size)):
            if isinstance(x, Signals):
                logits = network(x[items].padded(), x.lengths[items])
            else:
                logits = network(x.index_select(0, items.to(x.device, non_blocking=True)))
            optimizer.zero_grad()
            F.cross_entropy(logits, labels[items]).backward()
            optimizer.step()


def through_lightning(stage: NetworkStage, x: Batch, labels: Tensor) -> None:
    with TemporaryDirectory() as folder:
        stage.fit(x, labels, Training(folder=Path(folder)))
