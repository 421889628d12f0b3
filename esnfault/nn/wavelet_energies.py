"""The SS-ELM paper's features."""

from torch import Tensor

from esnfault.functional import wavelets
from esnfault.nn.stage import Stage


class WaveletEnergies(Stage):
    """(n, ..., time) to (n, ..., 2**levels): each wavelet-packet band's share of the energy.

    Bands are in order of frequency, and each channel's shares sum to 1.

    Args:
        wavelet: `haar`, or one of the `db`, `sym` and `coif` families, as PyWavelets names them.
    """

    reads_signals = True

    def __init__(self, wavelet: str = wavelets.WAVELET, levels: int = wavelets.LEVELS) -> None:
        super().__init__()
        self.wavelet, self.levels = wavelets.check_wavelet(wavelet, levels)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return wavelets.packet_energies(x, self.wavelet, self.levels, lengths)
