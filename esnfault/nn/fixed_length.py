"""Cycles of unequal length brought to one, for models with a weight for each sample."""

from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.functional.segments import length_range, per_item
from esnfault.limits import MAX_WINDOW
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training


class FixedLength(Stage):
    """(n, channels, time) signals to (n, channels, length), by linear interpolation.

    Each keeps its first and last sample, and one that already has the length is unchanged.

    Args:
        length: a number of samples, or `auto` for the longest training signal's, so that none
            loses detail, up to twice the median, so that one outlier cannot set the cost.
    """

    reads_signals = True
    fitted_length: int

    def __init__(self, length: int | str = "auto") -> None:
        super().__init__()
        if length != "auto":
            length = checks.whole("length (unless auto)", length, 1, MAX_WINDOW)
        self.length = length
        self.register_size("fitted_length", 1, MAX_WINDOW)

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        suited = min(int(x.lengths.max()), 2 * int(x.lengths.median()))
        self.fitted_length = min(suited, MAX_WINDOW) if self.length == "auto" else int(self.length)
        return self

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.fitted_length)
        length = self.fitted_length
        if length_range(x, lengths) == (length, length):
            return x[..., :length]
        if lengths is None:
            lengths = torch.full((1,), x.shape[-1])
        # Whole numbers keep the positions exact at any length.
        last, steps = per_item(lengths - 1, x), max(length - 1, 1)
        positions = torch.arange(length, device=x.device) * last
        before = positions // steps
        left, right = (
            x.gather(-1, index.expand(*x.shape[:-1], -1))
            for index in (before, torch.minimum(before + 1, last))
        )
        return left.lerp(right, (positions - before * steps).to(x.dtype) / steps)
