"""The paper's CNN: the fixed layers' shapes, with kernels that are trained.

Convolutions of one or three channels leave most lanes of a processor's vectors idle. So images are
kept in blocks, as `pixel_unshuffle` arranges them: the pixels of each small square become channels.
"""

from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from esnfault.baselines.dropout import Dropout
from esnfault.functional.bispectra import centred_plane

KERNELS = (5, 7, 3)
MAPS = 3
HIDDEN = 128
# With only three maps a layer, one dead ReLU would cost a third of the network.
LEAK = 0.1
# The side of a block in the image and after each layer.
BLOCKS = (4, 2, 2, 1)
# Images with a side that is a multiple of this fill whole blocks in every layer.
SIDE_STEP = 8
SMALLEST_SIDE = 32


class Layer(nn.Module):
    """Unpadded convolution, 2 x 2 average pooling, batch norm if asked, and a leaky ReLU."""

    def __init__(self, inputs: int, size: int, blocks: tuple[int, int], batch_norm: bool) -> None:
        super().__init__()
        self.blocks = blocks
        self.weight = nn.Parameter(torch.empty(MAPS, inputs, size, size))
        nn.init.kaiming_uniform_(self.weight, LEAK)
        self.bias = None if batch_norm else nn.Parameter(torch.zeros(MAPS))
        self.norm = nn.BatchNorm1d(MAPS) if batch_norm else None

    def forward(self, x: Tensor) -> Tensor:
        before, after = self.blocks
        # Convolution and pooling are both linear: together they are one kernel at a stride of 2.
        pooled = F.avg_pool2d(F.pad(self.weight, (1, 1, 1, 1)), 2, stride=1)
        # Each pixel of an output block has that kernel, moved to its own place.
        reach = 2 * (after - 1)
        moved = [
            F.pad(pooled, (across, reach - across, down, reach - down))
            for down, across in product(range(0, reach + 1, 2), repeat=2)
        ]
        kernel = F.pixel_unshuffle(torch.stack(moved, 1).flatten(0, 1), before)
        bias = None if self.bias is None else self.bias.repeat_interleave(after**2)
        x = x.contiguous(memory_format=torch.channels_last)
        x = F.conv2d(x, kernel, bias, stride=2 * after // before)
        if self.norm is not None:
            x = self.norm(x.contiguous().view(x.shape[0], MAPS, -1)).view(x.shape)
        return F.leaky_relu(x, LEAK)


class BispectrumCNN(nn.Module):
    """(n, channels, distinct) bispectrum values to (n, classes) logits.

    Every channel's image goes through the same three layers; 256 x 256 gives 3 x 29 x 29.
    """

    mean: Tensor
    spread: Tensor
    places: Tensor

    def __init__(
        self, shape: tuple[int, ...], classes: int, n_fft: int, batch_norm: bool, dropout: float
    ) -> None:
        super().__init__()
        channels, distinct = shape
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))
        # Which value each pixel shows, in the order that the first layer reads them.
        places = F.pixel_unshuffle(centred_plane(torch.arange(distinct)[None], n_fft), BLOCKS[0])
        self.register_buffer("places", places.permute(1, 2, 0).contiguous(), persistent=False)
        self.layers, side = nn.Sequential(), n_fft
        for inputs, size, blocks in zip((1, MAPS, MAPS), KERNELS, pairwise(BLOCKS), strict=True):
            self.layers.append(Layer(inputs, size, blocks, batch_norm))
            side = (side - size + 1) // 2
        self.head = nn.Sequential(
            Dropout(dropout),
            nn.Linear(channels * MAPS * side**2, HIDDEN),
            nn.BatchNorm1d(HIDDEN) if batch_norm else nn.Identity(),
            nn.LeakyReLU(LEAK),
            nn.Linear(HIDDEN, classes),
        )

    def forward(self, values: Tensor) -> Tensor:
        scaled = ((values - self.mean) / self.spread).flatten(0, 1)
        pixels = scaled.gather(1, self.places.flatten().expand(scaled.shape[0], -1))
        images = pixels.view(-1, *self.places.shape).permute(0, 3, 1, 2)
        return self.head(self.layers(images).reshape(values.shape[0], -1))
