"""Cycles of unequal length brought to one, for models with a weight for each sample."""

from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.functional.segments import per_item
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
    fitted_length: Tensor

    def __init__(self, length: int | str = "auto") -> None:
        super().__init__()
        if length != "auto":
            length = checks.whole("length (unless auto)", length, 1, MAX_WINDOW)
        self.length = length
        self.register_fitted("fitted_length")

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        suited = min(int(x.lengths.max()), 2 * int(x.lengths.median()))
        length = suited if self.length == "auto" else self.length
        self.fitted_length = torch.tensor(length, device=self.fitted_length.device)
        return self

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.fitted_length)
        length = checks.whole("the fitted length", int(self.fitted_length), 1, MAX_WINDOW)
        if lengths is None:
            lengths = torch.tensor([x.shape[-1]])
        if (lengths == length).all():
            return x[..., :length]
        # Whole numbers keep the positions exact at any length.
        last, steps = per_item(lengths - 1, x), max(length - 1, 1)
        positions = torch.arange(length, device=x.device) * last
        before = positions // steps
        left, right = (
            x.gather(-1, index.expand(*x.shape[:-1], -1))
            for index in (before, torch.minimum(before + 1, last))
        )
        return left.lerp(right, (positions - before * steps).to(x.dtype) / steps)
