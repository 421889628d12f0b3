"""The one LightningModule, which trains every network."""

import copy
import math
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from esnfault import checks
from esnfault.baselines.network_stage import NetworkStage
from esnfault.data.datamodule import epoch_seed
from esnfault.progress import progress

DECAY = 0.9 ** (1 / 20)  # of the learning rate in each epoch, as in the paper


class Learner(LightningModule):
    """Trains a network with a stage's settings, and keeps a record of the fit.

    The record has the history and the best epoch's weights, or the last's if the validation batches
    are not held out. It is part of the state, so it is in checkpoints and comes back from DDP.
    """

    def __init__(self, network: nn.Module, stage: NetworkStage, seed: int, held_out: bool) -> None:
        super().__init__()
        self.network, self.seed, self.held_out = network, seed, held_out
        self.reads_signals = stage.reads_signals
        self.adam_options = {"lr": stage.learning_rate, **stage.adam_options()}
        self.record: dict[str, Any] = {"history": [], "best_epoch": 0, "diverged": False}

    def get_extra_state(self) -> dict[str, Any]:
        return self.record

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.record = state

    def configure_optimizers(self) -> Any:
        # Under mixed precision, Lightning cannot clip a fused optimizer's gradients.
        can_fuse = not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        adam = torch.optim.Adam(self.parameters(), fused=can_fuse or None, **self.adam_options)
        return [adam], [torch.optim.lr_scheduler.ExponentialLR(adam, DECAY)]

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = x.to(self.dtype)
        return (self.network(x, lengths) if self.reads_signals else self.network(x)).float()

    def on_train_start(self) -> None:
        self.bar = progress("Epochs", total=(self.trainer.max_epochs or 0) - self.current_epoch)
        self.bar.disable = not self.trainer.is_global_zero
        for row in self.record["history"]:
            self._write(row)

    def on_train_epoch_start(self) -> None:
        # An epoch's draws depend on its number alone, so that a resumed fit repeats them.
        seed = epoch_seed(self.seed, self.current_epoch, 1 + self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.on_gpu:
            torch.cuda.manual_seed(seed)
        self.rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        # `self.log` in every step would slow a small network down.
        self.steps: list[tuple[Tensor, int]] = []
        self.val_sums = torch.zeros(3, device=self.device)

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        x, lengths, labels = batch
        loss, processes = _summed_loss(self(x, lengths), labels), self.trainer.world_size
        size = self.trainer.train_dataloader.sampler.sizes[index]  # type: ignore[union-attr]
        self.steps.append((loss.detach(), size))
        if processes > 1:
            # DDP waits for a gradient of every weight, and a user's module may leave some unused.
            loss = loss + 0 * sum(weight.sum() for weight in self.parameters())
        # DDP averages over processes, whose shares may be unequal; this makes it the batch's mean.
        return loss * (processes / size)

    def validation_step(self, batch: list[Tensor]) -> None:
        x, lengths, labels = batch
        with torch.autocast(self.device.type, enabled=False):
            logits = self(x, lengths)
        correct = (logits.argmax(1) == labels).sum()
        count = correct.new_full((), len(labels))
        self.val_sums += torch.stack([_summed_loss(logits, labels), correct, count])

    def on_validation_epoch_end(self) -> None:
        losses, sizes = zip(*self.steps, strict=True)
        sums = torch.cat([torch.stack(losses).sum()[None], self.val_sums])
        train_loss, loss, correct, count = self.trainer.strategy.reduce(sums, None, "sum").tolist()
        record, history = self.record, self.record["history"]
        row = {
            "epoch": self.current_epoch + 1,
            "train_loss": train_loss / sum(sizes),
            "val_loss": loss / count if self.held_out else None,
            "val_accuracy": correct / count if self.held_out else None,
            "learning_rate": self.rate,
        }
        history.append(row)
        best = history[record["best_epoch"] - 1]
        if best is row or not self.held_out or _merit(row) > _merit(best):
            weights = copy.deepcopy(self.network.state_dict())
            record.update(best_epoch=row["epoch"], weights=weights)
        if not math.isfinite(train_loss + loss):
            record["diverged"] = self.trainer.should_stop = True
        self.log_dict(
            {k: v for k, v in row.items() if k != "epoch" and v is not None}, logger=False
        )
        self._write(row)
        self.bar.update()

    def on_train_epoch_end(self) -> None:
        for each in self.trainer.early_stopping_callbacks:
            if each.strict:
                checks.choice(
                    "EarlyStopping's monitor", each.monitor, self.trainer.callback_metrics
                )

    def on_train_end(self) -> None:
        self.bar.close()
        stoppers = self.trainer.early_stopping_callbacks
        self.record["stopped_early"] = any(each.stopping_reason_message for each in stoppers)

    def _write(self, row: dict[str, Any]) -> None:
        """Loggers get the history's own rows, so a resumed fit's log is whole."""
        for logger in self.loggers:
            logger.log_metrics({k: v for k, v in row.items() if v is not None}, row["epoch"])
            logger.save()


def _summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy without torch's NLLLoss, which is listed as not deterministic on CUDA."""
    return -logits.log_softmax(1).gather(1, labels[:, None]).sum()


def _merit(row: dict[str, Any]) -> tuple[float, float]:
    # Accuracy comes first: the loss also rises with overconfidence, which the temperature undoes.
    return row["val_accuracy"], -row["val_loss"]
