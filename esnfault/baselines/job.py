"""What a fit is given and what it gives back, as plain data that can cross to another process."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from esnfault.nn.signals import Batch, Signals

# Batch normalisation has nothing to measure in a single item.
SMALLEST_BATCH = 2


def pick(values: Tensor, items: Tensor) -> Tensor:
    """`values[items]`, without waiting for a GPU to take the item numbers."""
    return values.index_select(0, items.to(values.device, non_blocking=True))


@dataclass(frozen=True)
class Job:
    """A network, its data and how to train it. Item numbers stay on the CPU."""

    network: nn.Module
    x: Batch
    labels: Tensor
    learning: Tensor  # the numbers of the items to learn from
    validation: Tensor  # and of those that judge the epochs
    epochs: int
    learning_rate: float
    batch_size: int
    seed: int
    adam_options: dict[str, Any]
    folder: Path | None
    description: str  # of the settings, to tell this job's checkpoint from another's

    def batches(self, processes: int = 1) -> tuple[Tensor, ...]:
        """Every item to learn from once, shuffled, in batches that differ by one item at most."""
        items = len(self.learning)
        count = min(math.ceil(items / self.batch_size), items // (SMALLEST_BATCH * processes))
        return self.learning[torch.randperm(items)].tensor_split(count)

    def logits(self, items: Tensor) -> Tensor:
        dtype = next(self.network.parameters()).dtype
        if isinstance(self.x, Signals):
            batch = self.x[items]
            return self.network(batch.padded().to(dtype), batch.lengths)
        return self.network(pick(self.x, items).to(dtype))

    @torch.no_grad()
    def predict(self, items: Tensor) -> Tensor:
        """The logits of any number of items, with the network left in eval mode."""
        self.network.eval()
        return torch.cat([self.logits(batch) for batch in items.split(self.batch_size)]).float()


@dataclass
class Record:
    """A fit so far, with the weights of its best epoch, or without validation of its last."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
