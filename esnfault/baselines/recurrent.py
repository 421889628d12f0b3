"""The paper's LSTM and GRU, over short frames of the raw signal."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from esnfault.baselines.dropout import Dropout
from esnfault.functional.segments import per_item, without_padding

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}
LAYERS = 3
UNITS = 32


class FrameRNN(nn.Module):
    """(n, channels, time) signals and their lengths to (n, classes) logits.

    A step reads one frame of every channel. The logits come from the last layer's mean output
    over an item's own frames. No output depends on a later step, so padding changes nothing and
    the sequences need no packing.
    """

    def __init__(
        self, channels: int, classes: int, cell: str, frame_length: int, dropout: float
    ) -> None:
        super().__init__()
        self.frame_length = frame_length
        self.layers = CELLS[cell](channels * frame_length, UNITS, LAYERS)
        self.head = nn.Sequential(Dropout(dropout), nn.Linear(UNITS, classes))

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if lengths is None:
            lengths = torch.tensor([x.shape[-1]])
        x = F.pad(without_padding(x, lengths), (0, -x.shape[-1] % self.frame_length))
        frames = x.unflatten(-1, (-1, self.frame_length)).permute(2, 0, 1, 3).flatten(2)
        outputs = self.layers(frames)[0].permute(1, 2, 0)
        steps = (lengths + self.frame_length - 1) // self.frame_length
        sums = without_padding(outputs, steps).sum(-1)
        return self.head(sums / per_item(steps, sums))
