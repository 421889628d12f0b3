"""An epoch of each baseline through Lightning, against a bare torch loop over the same batches.

python -m benchmarks.epoch_speed [--cycles 1000] [--samples 2000] [--device cpu] [MODEL ...]
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional as F

from benchmarks.timing import machine, measure
from esnfault.baselines import CNN, DBN, WDCNN, NetworkStage, Recurrent
from esnfault.nn.bispectrum import BispectrumValues
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training

CLASSES = 8
STAGES: dict[str, NetworkStage] = {
    "cnn": CNN(),
    "cnn_bn": CNN(batch_norm=True),
    "lstm": Recurrent("lstm"),
    "gru": Recurrent("gru"),
    "wdcnn": WDCNN(),
    "dbn": DBN(pretrain_epochs=0),
}


def bare_loop(stage: NetworkStage, x: Batch, labels: torch.Tensor) -> None:
    job = stage.job(x, labels, Training())
    job = replace(job, network=job.network.to(x.device))
    stage.prepare(job.network, x)
    optimizer = torch.optim.Adam(job.network.parameters(), job.learning_rate, fused=True)
    for _ in range(job.epochs):
        for items in job.batches():
            optimizer.zero_grad()
            F.cross_entropy(job.logits(items), labels[items]).backward()
            optimizer.step()


def through_lightning(stage: NetworkStage, x: Batch, labels: torch.Tensor) -> None:
    with tempfile.TemporaryDirectory() as folder:
        stage.fit(x, labels, Training(folder=Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(STAGES), help=", ".join(STAGES))
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()
    generator = torch.Generator().manual_seed(0)
    cycles = torch.randn(args.cycles, 1, args.samples, generator=generator).to(args.device)
    labels = torch.arange(args.cycles, device=args.device) % CLASSES
    print(f"{machine()}, {args.device}; {args.cycles} cycles of {args.samples} samples")
    print("Seconds an epoch, with Lightning's set-up, logs and checkpoints included\n")
    print("| model | Lightning | bare loop | ratio |\n| --- | --- | --- | --- |")
    for name in args.models:
        stage = STAGES[name].with_settings({"epochs": args.epochs}).to(args.device)
        x: Batch = Signals.stack(cycles) if stage.reads_signals else cycles
        if isinstance(stage, CNN):
            x = Pipeline([BispectrumValues()]).to(args.device).transform(Signals.stack(cycles))
        ours, bare = (
            measure(partial(fit, stage, x, labels), args.repeats).median / args.epochs
            for fit in (through_lightning, bare_loop)
        )
        print(f"| {name} | {ours:.3f} | {bare:.3f} | {ours / bare:.2f} |", flush=True)


if __name__ == "__main__":
    main()
