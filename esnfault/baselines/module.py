"""The one LightningModule, which trains every network."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn import functional as F

from esnfault.baselines.checkpoint import Checkpoint
from esnfault.baselines.job import SMALLEST_BATCH, Job, Record, pick
from esnfault.errors import DivergedError, require
from esnfault.progress import progress


def scheduled_rate(initial: float, epoch: int) -> float:
    """The paper's schedule, with epochs counted from 0."""
    return initial * 0.9 ** (epoch / 20)


class Steps:
    """An epoch as step numbers. The module indexes its own tensors, so nothing is collated."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.count))


class Learner(LightningModule):
    """Trains a job's network, from the start or from a checkpoint's state, and keeps its record.

    An epoch's random draws depend on the seed and its number alone, so a resumed fit repeats them.
    Processes share out each batch and the validation items, with none left out or repeated.
    """

    def __init__(
        self, job: Job, checkpoint: Checkpoint | None, state: dict[str, Any] | None
    ) -> None:
        super().__init__()
        self.job, self.checkpoint, self.resumed = job, checkpoint, state
        self.network = job.network
        self.record = Record(**state["record"]) if state else Record()

    def train_dataloader(self) -> Steps:
        return Steps(len(self.job.batches(self.trainer.world_size)))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.adam = torch.optim.Adam(self.parameters(), fused=True, **self.job.adam_options)
        if self.resumed:
            self.network.load_state_dict(self.resumed["network"])
            self.adam.load_state_dict(self.resumed["optimizer"])
            self.trainer.precision_plugin.load_state_dict(self.resumed["precision"])
        return self.adam

    def on_train_start(self) -> None:
        job = self.job
        self.job = replace(job, x=job.x.to(self.device), labels=job.labels.to(self.device))
        self.bar = progress("Epochs", total=job.epochs - len(self.record.history))
        self.bar.disable = not self.trainer.is_global_zero
        for row in self.record.history:
            self._report(row)

    def on_train_epoch_start(self) -> None:
        epoch = len(self.record.history)
        self.adam.param_groups[0]["lr"] = scheduled_rate(self.job.learning_rate, epoch)
        self._seed(epoch, 0)
        self.batches = self.job.batches(self.trainer.world_size)
        self._seed(epoch, 1 + self.global_rank)
        self.loss_sum, self.items_seen = torch.zeros((), device=self.device), 0
        self.network.train()

    def transfer_batch_to_device(self, batch: int, device: torch.device, index: int) -> int:
        return batch

    def training_step(self, step: int) -> Tensor:
        batch = self.batches[step]
        items = self._share(batch)
        logits = self.job.logits(items).float()
        loss = F.cross_entropy(logits, pick(self.job.labels, items), reduction="sum")
        self.loss_sum += loss.detach()
        self.items_seen += len(batch)
        # DDP averages over processes, whose shares may be unequal; this makes it the batch's mean.
        return loss * (self.trainer.world_size / len(batch))

    def on_train_epoch_end(self) -> None:
        record, row = self.record, self._judge_epoch()
        record.history.append(row)
        best = record.history[record.best_epoch - 1]
        if best is row or row["val_loss"] is None or _merit(row) > _merit(best):
            record.best_epoch = row["epoch"]
            record.weights = {key: each.clone() for key, each in self.network.state_dict().items()}
        self._report(row)
        self.bar.update()
        is_unfinished = row["epoch"] < self.job.epochs and not self.trainer.should_stop
        if self.checkpoint and is_unfinished and self.trainer.is_global_zero:
            self.checkpoint.write_if_due(
                {
                    "record": vars(record),
                    "network": self.network.state_dict(),
                    "optimizer": self.adam.state_dict(),
                    "precision": self.trainer.precision_plugin.state_dict(),
                }
            )

    def on_train_end(self) -> None:
        self.bar.close()

    def _judge_epoch(self) -> dict[str, Any]:
        job, strategy, held = self.job, self.trainer.strategy, len(self.job.validation)
        if self.trainer.world_size > 1:
            # Batch statistics differ between processes, and the first one's are those kept.
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)
        # Without validation items, a few others show whether the last step broke the network.
        items = self._share(job.validation) if held else job.learning[:SMALLEST_BATCH]
        sums = torch.zeros(3, device=self.device)
        sums[0] = self.loss_sum
        if len(items):
            logits, labels = job.predict(items), job.labels[items]
            sums[1] = F.cross_entropy(logits, labels, reduction="sum")
            sums[2] = (logits.argmax(1) == labels).sum()
        train_loss, loss, correct = strategy.reduce(sums, reduce_op="sum").tolist()
        epoch = len(self.record.history) + 1
        require(
            math.isfinite(train_loss + loss),
            f"training diverged in epoch {epoch}, where the loss is not finite: "
            f"lower learning_rate from {job.learning_rate:g}, and check that the input is scaled",
            DivergedError,
        )
        return {
            "epoch": epoch,
            "train_loss": train_loss / self.items_seen,
            "val_loss": loss / held if held else None,
            "val_accuracy": correct / held if held else None,
            "learning_rate": self.adam.param_groups[0]["lr"],
        }

    def _report(self, row: dict[str, Any]) -> None:
        metrics = {name: value for name, value in row.items() if value is not None}
        # Callbacks such as EarlyStopping look here. `self.log` would cost time in every step.
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value) for name, value in metrics.items()}
        )
        for logger in self.loggers:
            logger.log_metrics(metrics, step=row["epoch"])
            logger.save()

    def _share(self, items: Tensor) -> Tensor:
        return items[self.global_rank :: self.trainer.world_size]

    def _seed(self, epoch: int, stream: int) -> None:
        torch.default_generator.manual_seed(
            zlib.crc32(f"{self.job.seed} {epoch} {stream}".encode())
        )


def _merit(row: dict[str, Any]) -> tuple[float, float]:
    # Accuracy comes first: the loss also rises with overconfidence, which the temperature undoes.
    return row["val_accuracy"], -row["val_loss"]
