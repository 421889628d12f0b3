"""Each network as a stage. All take the settings of `NetworkStage` beside their own."""

import math
from typing import Any

import torch
from torch import nn

from esnfault import checks
from esnfault.baselines import cnn, dbn, recurrent, wdcnn
from esnfault.baselines.network_stage import NetworkStage
from esnfault.errors import require
from esnfault.functional import bispectra
from esnfault.nn.scaling import Standardize

# A thousand weights for each, held four times over in training: 2 GB.
MAX_DBN_FEATURES = 2**17
MAX_FRAME_LENGTH = 4096
# Keeps the parts of the plane that hold next to nothing from being blown up to the others' size.
SPREAD_FLOOR = 0.1


class CNN(NetworkStage):
    """`BispectrumValues`' (n, channels, distinct) to logits. Images exist a batch at a time."""

    def __init__(
        self, batch_norm: bool = False, n_fft: int = bispectra.N_FFT, **shared: Any
    ) -> None:
        super().__init__(**shared)
        self.batch_norm = checks.flag("batch_norm", batch_norm)
        self.n_fft = checks.whole("n_fft", n_fft, cnn.SMALLEST_SIDE, bispectra.MAX_N_FFT)
        require(
            self.n_fft % cnn.SIDE_STEP == 0,
            f"the CNN's n_fft must be a multiple of {cnn.SIDE_STEP}, not {n_fft}",
        )

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        distinct = bispectra.distinct_bispectrum(torch.zeros(self.n_fft), self.n_fft, 1).numel()
        require(
            shape[1:] == (distinct,),
            f"CNN with n_fft={self.n_fft} takes items of shape (channels, {distinct}), not {shape}",
        )
        return cnn.BispectrumCNN(shape, classes, self.n_fft, self.batch_norm, self.dropout)

    def prepare(self, network: Any, x: Any) -> None:
        scaling = Standardize(SPREAD_FLOOR).fit(x)
        network.mean.copy_(scaling.mean.view(x.shape[1:]))
        network.spread.copy_(scaling.spread.view(x.shape[1:]))

    def footprint(self, x: torch.Tensor) -> int:
        return x.shape[1] * self.n_fft**2


class Recurrent(NetworkStage):
    """Signals of any lengths to logits, by an `lstm` or `gru` that reads a frame a step."""

    reads_signals = True

    def __init__(
        self, cell: str = "lstm", frame_length: int = 32, learning_rate: float = 4e-3, **shared: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **shared)
        self.cell = checks.choice("cell", cell, recurrent.CELLS)
        self.frame_length = checks.whole("frame_length", frame_length, 1, MAX_FRAME_LENGTH)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return recurrent.FrameRNN(shape[0], classes, self.cell, self.frame_length, self.dropout)


class WDCNN(NetworkStage):
    """`FixedLength`'s (n, channels, length) to logits."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        require(
            len(shape) == 2 and shape[1] >= wdcnn.WIDE_KERNEL,
            f"WDCNN takes items of shape (channels, at least {wdcnn.WIDE_KERNEL}), not {shape}",
        )
        return wdcnn.WideKernelCNN(shape, classes, self.dropout)


class DBN(NetworkStage):
    """Standardised (n, features) to logits.

    Args:
        momentum: of contrastive divergence, and Adam's first beta in fine-tuning.
        pretrain_epochs: for each of the three layers.
    """

    def __init__(self, momentum: float = 0.9, pretrain_epochs: int = 5, **shared: Any) -> None:
        super().__init__(**shared)
        self.momentum = checks.number("momentum", momentum, 0, 0.999)
        self.pretrain_epochs = checks.whole("pretrain_epochs", pretrain_epochs, 0)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        features = math.prod(shape)
        require(
            features <= MAX_DBN_FEATURES,
            f"DBN takes at most {MAX_DBN_FEATURES} values an item, not {features}: "
            "use shorter windows or fewer channels",
        )
        return dbn.BeliefNetwork(features, classes, self.dropout)

    def prepare(self, network: Any, x: Any) -> None:
        generator = self.generator(self.seed)
        network.pretrain(x.float(), self.pretrain_epochs, self.batch_size, self.momentum, generator)

    def adam_options(self) -> dict[str, Any]:
        return {"betas": (self.momentum, 0.999)}
