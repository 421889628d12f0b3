"""The Lightning checkpoint from which an interrupted fit goes on."""

import io
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from esnfault.errors import EsnfaultError
from esnfault.files import remove_parts, write_bytes

NAME = "checkpoint.pt"
MIN_PAUSE_SECONDS = 1.0
# The pause is also this many times the last write, so writing takes 2% of a fit at most.
PAUSE_PER_WRITE = 50


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own moves a file in from the temporary folder, so a kill can cut it short."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        torch.save(checkpoint, content := io.BytesIO())
        write_bytes(path, content.getvalue())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return torch.load(path, map_location="cpu", weights_only=True)


class ResumePoint(Checkpoint):
    """Saves between epochs, where a fit resumes exactly; `ModelCheckpoint`'s clock does not."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.path, self.identity = Path(folder).absolute() / NAME, identity

    def earlier(self) -> Path | None:
        """The checkpoint of this very fit, if there is one. Another fit's will be replaced."""
        if not self.path.exists():
            return None
        try:
            identity = SafeCheckpointIO().load_checkpoint(self.path).pop("identity")
        except Exception as error:
            raise EsnfaultError(
                f"{self.path}: is damaged or not esnfault's: move it, or choose another folder"
            ) from error
        return self.path if identity == self.identity else None

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["identity"] = self.identity
        checkpoint["callbacks"].pop("Timer", None)  # `max_time` counts from each call's start

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.due = time.monotonic() + MIN_PAUSE_SECONDS

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        start = time.monotonic()
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(start >= self.due and not is_last):
            trainer.save_checkpoint(self.path)
            end = time.monotonic()
            self.due = end + max(MIN_PAUSE_SECONDS, PAUSE_PER_WRITE * (end - start))

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.strategy.remove_checkpoint(self.path)
        remove_parts(self.path.parent)
