"""The Lightning datamodule, through which every model gets its cut and split data."""

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import Split, make_split


class FaultDataModule(LightningDataModule):
    """After `setup`, `dataset` holds every window and `split` the positions of each side.

    The loaders give (samples, lengths, labels), with zero-padded (batch, channels, time) samples.
    """

    dataset: Dataset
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

    def _batch(self, positions: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        batch = self.dataset[np.array(positions)]
        return batch.signals.padded(), batch.signals.lengths, torch.from_numpy(batch.labels)
