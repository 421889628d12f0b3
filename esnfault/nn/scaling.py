"""Stages that take the unit out of the data, using the training set's statistics."""

from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.segments import standardized, without_padding
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training, as_table


class Gain(Stage):
    """Centre each channel and divide it by its spread over the whole training set.

    One offset and gain serve all items, so a louder cycle stays louder.
    """

    reads_signals = True
    writes_signals = True
    offset: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted("offset", "spread")

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        device = self.offset.device
        sums = torch.zeros(2, x.channels, 1, dtype=torch.float64, device=device)
        # Measured from a real sample, a large offset cannot swamp a small spread.
        origin = x.samples[:, x.starts[:1]].to(device).double()
        for chunk in x.chunks(device):
            centred = without_padding(chunk.padded().to(device) - origin, chunk.lengths)
            sums[0, :, 0] += centred.sum((0, 2))
            sums[1, :, 0] += centred.square_().sum((0, 2))
        mean, mean_square = sums / x.lengths.sum()
        spread = (mean_square - mean.square()).sqrt()
        self.offset = (origin + mean).to(x.samples.dtype)
        self.spread = torch.where(spread > 0, spread, 1).to(x.samples.dtype)
        return self

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.spread)
        return (x - self.offset) / self.spread


class UnitLevel(Stage):
    """Give each channel of each item mean 0 and variance 1, so that no gain alters it."""

    reads_signals = True
    writes_signals = True

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return standardized(x, lengths)


class Standardize(Stage):
    """(n, ...) to (n, features), each with mean 0 and variance 1 over the training set.

    Args:
        floor: the least that a feature is divided by, as a share of the mean spread. Where all
            features have one unit, it keeps a nearly constant one from being blown up.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, floor: float = 0.0) -> None:
        super().__init__()
        self.floor = checks.number("floor", floor)
        self.register_fitted("mean", "spread")

    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        x = as_table(x)
        chunks = x.split(items_per_chunk(self.footprint(x), x.device))
        mean = torch.stack([chunk.double().sum(0) for chunk in chunks]).sum(0) / len(x)
        squares = torch.stack([(chunk - mean).square_().sum(0) for chunk in chunks]).sum(0)
        spread = (squares / len(x)).sqrt()
        spread = spread.clamp_min(self.floor * spread.mean())
        # A feature that never varied taught the model nothing, so it counts for nothing later.
        varies = spread > 4 * torch.finfo(x.dtype).eps * mean.abs()
        self.mean, self.spread = (
            mean.to(x.dtype),
            torch.where(varies, spread, torch.inf).to(x.dtype),
        )
        return self

    def forward(self, x: Tensor) -> Tensor:
        return (self.matching(x, self.mean) - self.mean).div_(self.spread)
