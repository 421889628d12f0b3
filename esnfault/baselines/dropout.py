"""Dropout that a seed decides alike on every device."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """As `torch.nn.Dropout`, with the mask drawn on the CPU."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        mask = torch.rand(x.shape, dtype=torch.float32).ge_(self.share).div_(1 - self.share)
        return x * mask.to(x, non_blocking=True)
