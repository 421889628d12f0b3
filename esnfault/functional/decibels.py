"""Power spectra in decibels, for signals of any unit, offset and length."""

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.segments import mean_power, without_padding

# Relative to a signal's swing. Float32 rounding noise lies just below.
FLOOR = 1e-13
# Only a constant signal is this quiet.
FLAT_DB = -800.0


def decibel_spectrum(x: Tensor, n_fft: int, lengths: Tensor | None = None, bins: int = 1) -> Tensor:
    """Welch's spectrum of `x`, (items, ..., time), in float64 decibels, without the zero bin.

    Each of the `n_fft // 2 // bins` values is the mean power of `bins` neighbouring bins. A signal
    shorter than `n_fft` is padded, and a constant one gives values below `FLAT_DB`.
    """
    x = without_padding(x - x[..., :1], lengths)
    swing = x.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(torch.float32).tiny)
    x = x.div_(swing)
    if x.shape[-1] < n_fft:
        x = F.pad(x, (0, n_fft - x.shape[-1]))
    lengths = None if lengths is None else lengths.clamp_min(n_fft)
    mean = mean_power(x, n_fft, n_fft // 2, lengths)
    bands = mean[..., 1:].unflatten(-1, (-1, bins)).mean(-1).clamp_min(FLOOR)
    return 10 * (bands.double() * swing.double().square()).log10()


def segment_length(lengths: Tensor, parts: int, most: int) -> int:
    """The largest power of two that a typical signal holds `parts` times, from 32 to `most`."""
    return min(1 << (max(int(lengths.median()) // parts, 32).bit_length() - 1), most)
