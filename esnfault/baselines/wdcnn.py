"""The deep CNN with wide first-layer kernels (Zhang et al., Sensors 17(2), 425, 2017)."""

import math

import torch
from torch import Tensor, nn

from esnfault.baselines.dropout import Dropout

WIDE_KERNEL = 64
WIDE_STRIDE = 16
MAPS = (16, 32, 64, 64, 64)
HIDDEN = 100
# What the layers leave of 2,048 samples, the window that the network was designed for.
POSITIONS = 3


class Average(nn.Module):
    """`AdaptiveAvgPool1d` as a product: torch's own has no deterministic gradient on CUDA."""

    members: Tensor

    def __init__(self, length: int, positions: int) -> None:
        super().__init__()
        starts, parts = torch.arange(length)[:, None] * positions, torch.arange(positions) * length
        overlaps = (starts < parts + length) & (parts < starts + positions)
        self.register_buffer("members", overlaps.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x @ (self.members / self.members.sum(0))


class WideKernelCNN(nn.Sequential):
    """(n, channels, length) signals to (n, classes) logits.

    What the layers leave of a longer window is averaged down to three positions. For a short one
    the last convolution is padded like the others.
    """

    def __init__(self, shape: tuple[int, ...], classes: int, dropout: float) -> None:
        super().__init__()
        channels, length = shape
        for layer, maps in enumerate(MAPS):
            size, stride = (3, 1) if layer else (WIDE_KERNEL, WIDE_STRIDE)
            is_unpadded = layer == len(MAPS) - 1 and length > size
            padding = 0 if is_unpadded else (size - stride) // 2
            self.append(nn.Conv1d(channels, maps, size, stride, padding, bias=False))
            # Pooling before the ReLU gives the same as after it, with half the work.
            self.extend([nn.BatchNorm1d(maps), nn.MaxPool1d(2, ceil_mode=True), nn.ReLU()])
            channels, length = maps, math.ceil(((length + 2 * padding - size) // stride + 1) / 2)
        positions = min(length, POSITIONS)
        self.extend([Average(length, positions), nn.Flatten()])
        self.extend([nn.Linear(channels * positions, HIDDEN, bias=False), nn.BatchNorm1d(HIDDEN)])
        self.extend([nn.ReLU(), Dropout(dropout), nn.Linear(HIDDEN, classes)])
