"""The bispectrum's magnitude, as an image or as its distinct values."""

import torch
from torch import Tensor

from esnfault import checks
from esnfault.functional import bispectra
from esnfault.functional.segments import as_padded, power, without_padding
from esnfault.nn.stage import Stage

# Relative to the cube of a signal's peak. Below this, float32 holds only rounding error.
SMALLEST_MAGNITUDE = 1e-18


class BispectrumValues(Stage):
    """(n, ..., time) to (n, ..., distinct): the scaled magnitudes that symmetry leaves distinct.

    Args:
        scale: `cbrt` (cube root, in the signal's own unit), `log` or `none`.
        bicoherence: take the bicoherence in place of the magnitude.
    """

    reads_signals = True

    def __init__(
        self,
        n_fft: int = bispectra.N_FFT,
        hop_length: int = bispectra.HOP_LENGTH,
        scale: str = "cbrt",
        bicoherence: bool = False,
    ) -> None:
        super().__init__()
        self.n_fft = checks.whole("n_fft", n_fft, 4, bispectra.MAX_N_FFT)
        self.hop_length = checks.whole("hop_length", hop_length)
        self.scale = checks.choice("scale", scale, ("cbrt", "log", "none"))
        self.bicoherence = checks.flag("bicoherence", bicoherence)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        x, lengths = as_padded(x, lengths)
        batch = without_padding(torch.atleast_2d(x), lengths)
        # Sixth powers of the samples follow: at a peak of 1 they stay within float32's range.
        peaks = batch.detach().abs().amax(-1, keepdim=True).clamp_min(torch.finfo().tiny)
        values = bispectra.distinct_bispectrum(
            batch / peaks, self.n_fft, self.hop_length, lengths, self.bicoherence
        )
        logs = (power(values) + SMALLEST_MAGNITUDE**2).log()
        unit = torch.ones_like(peaks) if self.bicoherence else peaks
        if self.scale == "log":
            scaled = logs / 2 + 3 * unit.log()
        else:
            degree = 1 if self.scale == "cbrt" else 3
            scaled = (logs * (degree / 6)).exp() * unit**degree
        return scaled if x.ndim > 1 else scaled[0]


class BispectrumPlane(Stage):
    """(..., distinct) to (..., n_fft, n_fft), with zero frequency in the middle."""

    # Only the fixed layers need an image; without them it would repeat each value twelve times.
    optional_as = "fixed_conv"

    def __init__(self, n_fft: int = bispectra.N_FFT) -> None:
        super().__init__()
        self.n_fft = checks.whole("n_fft", n_fft, 4, bispectra.MAX_N_FFT)

    def footprint(self, x: Tensor) -> int:
        return x.shape[1:-1].numel() * self.n_fft**2

    def forward(self, values: Tensor) -> Tensor:
        return bispectra.centred_plane(values, self.n_fft)


class Bispectrum(BispectrumValues):
    """(..., time) to the centred, scaled magnitude (..., n_fft, n_fft).

    `lengths` gives the true length of each item of a padded batch. Models use the two halves,
    `BispectrumValues` and `BispectrumPlane`, so that only a few images exist at a time.
    """

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return bispectra.centred_plane(super().forward(x, lengths), self.n_fft)
