"""The log power spectrum by Welch's method."""

from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.functional.segments import mean_power
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training

MIN_N_FFT = 4
MAX_N_FFT = 2**16
# More bins than this would cost the readout much and tell it little.
MAX_AUTO_N_FFT = 2048
# Relative to a signal's strongest bin. Below this, float32 holds only rounding error.
SMALLEST_POWER = 1e-12


class LogSpectrum(Stage):
    """(n, channels, time) to (n, channels, n_fft // 2 + 1): log mean |X|^2 over segments.

    Segments overlap by three quarters, lose their mean and take a Hann window; X = FFT / n_fft.

    Args:
        n_fft: the samples in a segment, or `auto` for the largest power of two, up to 2,048, that
            fits three times into the shortest training signal.
    """

    reads_signals = True
    fitted_n_fft: int

    def __init__(self, n_fft: int | str = "auto") -> None:
        super().__init__()
        if n_fft != "auto":
            n_fft = checks.whole("n_fft (unless auto)", n_fft, MIN_N_FFT, MAX_N_FFT)
        self.n_fft = n_fft
        self.register_size("fitted_n_fft", MIN_N_FFT, MAX_N_FFT)

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        room = min(max(int(x.lengths.min()) // 3, MIN_N_FFT), MAX_AUTO_N_FFT)
        self.fitted_n_fft = (
            1 << (room.bit_length() - 1) if self.n_fft == "auto" else int(self.n_fft)
        )
        return self

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.fitted_n_fft)
        power = mean_power(x, self.fitted_n_fft, self.fitted_n_fft // 4, lengths)
        floor = SMALLEST_POWER * power.amax(-1, keepdim=True) + torch.finfo(x.dtype).tiny
        return (power + floor).log()
