"""The Lightning datamodule, through which every model gets its cut and split data."""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Sampler

from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import Split, make_split
from esnfault.limits import SMALLEST_BATCH
from esnfault.nn.context import Context
from esnfault.nn.signals import Batch, Signals


class FaultDataModule(LightningDataModule):
    """After `setup`, `dataset` holds every window and `split` the positions of each side.

    The loaders give (samples, lengths, labels), with zero-padded (batch, channels, time) samples.
    """

    dataset: Dataset[Any]
    split: Split

    def __init__(
        self,
        data: DataSettings | None = None,
        split: SplitSettings | None = None,
        batch_size: int = 64,
    ) -> None:
        super().__init__()
        self.data_settings = data or DataSettings()
        self.split_settings = split or SplitSettings()
        self.batch_size = batch_size

    def setup(self, stage: str | None = None) -> None:
        if not hasattr(self, "split"):
            self.dataset = data = load_dataset(self.data_settings)
            self.split = make_split(data, self.split_settings)

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.split.train, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.split.val)

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.split.test)

    def _loader(self, positions: np.ndarray, shuffle: bool = False) -> DataLoader:
        generator = torch.Generator().manual_seed(self.split_settings.seed)
        return DataLoader(
            positions.tolist(),
            self.batch_size,
            shuffle,
            collate_fn=self._batch,
            generator=generator,
        )

    def _batch(self, positions: Sequence[int] | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, items = self.dataset.signals, torch.as_tensor(positions)
        labels = torch.from_numpy(self.dataset.labels[items.numpy()])
        if isinstance(x, Signals):
            return x[items].padded(), x.lengths[items], labels
        # A plain index would wait for a GPU to take the item numbers.
        values = x.index_select(0, items.to(x.device, non_blocking=True))
        return values, torch.full_like(items, x.shape[-1]), labels


class PreparedDataModule(FaultDataModule):
    """The loaders that a network trains from, over windows as the stages ahead of it left them.

    So fixed features are computed once a fit. Processes share out each batch.
    """

    def __init__(
        self, x: Batch, labels: Tensor, train: Tensor, val: Tensor, batch_size: int, seed: int
    ) -> None:
        super().__init__(batch_size=batch_size)
        classes, self.seed = list(range(int(labels.max()) + 1)), seed
        self.dataset = Dataset(x, Context.of(len(x)), labels.numpy(), classes)
        self.split = Split(train.numpy(), val.numpy(), np.empty(0, int), "given", "")

    def _loader(self, positions: np.ndarray, shuffle: bool = False) -> DataLoader:
        rank, count = (
            (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        )
        seed = self.seed if shuffle else None
        batches = EvenBatches(torch.from_numpy(positions), self.batch_size, seed, rank, count)
        everything: Any = torch.arange(len(self.dataset))
        # Without a generator of its own, a loader draws from the global one, as dropout does.
        return DataLoader(
            everything, None, sampler=batches, collate_fn=self._batch, generator=torch.Generator()
        )


class EvenBatches(Sampler[Tensor]):
    """One process's share of each batch. Batches differ by one item at most.

    With a seed, each epoch has an order of its own, which a resumed fit repeats.
    """

    def __init__(self, items: Tensor, size: int, seed: int | None, rank: int, count: int) -> None:
        self.items, self.seed, self.epoch = items, seed, 0
        # Where there are too few items to share out, every process takes them all.
        self.share = slice(rank, None, count) if len(items) >= count else slice(None)
        batches = min(math.ceil(len(items) / size), len(items) // (SMALLEST_BATCH * count))
        self.sizes = [len(batch) for batch in items.tensor_split(max(batches, 1))]

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Tensor]:
        items = self.items
        if self.seed is not None:
            generator = torch.Generator().manual_seed(epoch_seed(self.seed, self.epoch, 0))
            items = items[torch.randperm(len(items), generator=generator)]
        yield from (batch[self.share] for batch in items.split(self.sizes))


def epoch_seed(seed: int, epoch: int, stream: int) -> int:
    return zlib.crc32(f"{seed} {epoch} {stream}".encode())
