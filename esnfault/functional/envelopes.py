"""How the strength of a frequency band rises and falls, which is where impacts show."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from esnfault.errors import require
from esnfault.functional.orders import order_spectrum
from esnfault.functional.segments import as_signal, power

Bands = Sequence[Sequence[float]]
# As shares of half the sample rate. Impacts show best in the upper ones.
BANDS = (
    (1 / 64, 1 / 16),
    (1 / 16, 1 / 8),
    (1 / 8, 1 / 4),
    (1 / 4, 1 / 2),
    (1 / 2, 3 / 4),
    (3 / 4, 1),
)
SILENCE = 1e-20


def band_envelopes(x: Any, bands: Bands = BANDS) -> Tensor:
    """(..., time) to (..., bands, points): each band's instantaneous power, over its mean.

    That is the squared magnitude of the band's analytic signal. The points span the same time as
    the samples, and are just enough for the widest band: a quarter as many, by default.

    Args:
        x: the signals.
        bands: pairs of lower and upper edges, as shares of half the sample rate.
    """
    x = as_signal(x)
    require(
        len(bands) and all(len(band) == 2 and 0 <= band[0] < band[1] <= 1 for band in bands),
        f"bands must be pairs of rising shares of half the sample rate, not {bands!r}",
    )
    spectra, half = torch.fft.rfft(x), x.shape[-1] / 2
    edges = [(max(int(low * half), 1), max(int(high * half), 2)) for low, high in bands]
    points = max(int(x.shape[-1] * max(high - low for low, high in bands)), 2)
    analytic = [
        torch.fft.ifft(spectra[..., low : max(high, low + 1)], points) for low, high in edges
    ]
    powers = torch.stack([power(each) for each in analytic], -2)
    return powers / (powers.mean(-1, keepdim=True) + SILENCE)


def envelope_spectrum(
    x: Any,
    rpm: Any,
    sample_rate: Any,
    step: float = 0.25,
    highest: float = 16.0,
    bands: Bands = BANDS,
) -> Tensor:
    """(n, ..., time) to (n, ..., bands, orders): the `order_spectrum` of each band's envelope.

    The envelope has a mean square of 1, so no gain alters the result. A band whose amplitude swings
    by the small share m at some order gives m^2 / 2 there.
    """
    x = as_signal(x)
    envelopes = band_envelopes(torch.atleast_2d(x), bands).sqrt()
    rate = torch.as_tensor(sample_rate, dtype=torch.float64) * envelopes.shape[-1] / x.shape[-1]
    spectra = order_spectrum(envelopes, rpm, rate, step, highest)
    return spectra if x.ndim > 1 else spectra[0]
