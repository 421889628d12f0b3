"""Time-frequency distributions of real signals, (..., time) to (..., frequency, time)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, pad

from esnfault.errors import require
from esnfault.functional.bispectra import N_FFT, bispectrum
from esnfault.functional.segments import power

MORLET_OMEGA = 6.0
RENYI_ORDER = 3
STFT_WINDOWS = 6  # in a cycle: the deep ESN paper gives each of six cylinders one
MAX_VIEW_SAMPLES = 2**14


def spectrogram(x: Tensor, window_length: int, hop_length: int) -> Tensor:
    """|STFT|^2 with a periodic Hamming window, centred on every `hop_length`-th sample."""
    window = torch.hamming_window(window_length, dtype=x.dtype, device=x.device)
    padded = pad(x, (window_length // 2, (window_length - 1) // 2))
    frames = padded.unfold(-1, window_length, hop_length)
    return power(torch.fft.rfft(frames * window)).mT


def analytic(x: Tensor) -> Tensor:
    """x + i Hilbert(x)."""
    length = x.shape[-1]
    spectrum = torch.fft.rfft(x)
    spectrum[..., 1 : (length + 1) // 2] *= 2
    return torch.fft.ifft(spectrum, length)


def wigner_ville(x: Tensor, hop_length: int = 1) -> Tensor:
    """W(k, t) = sum over m of z(t + m) conj z(t - m) exp(-2 pi i k m / n), with z analytic.

    For n samples there are n rows, and row k is k / (2 n) cycles a sample.
    """
    length = x.shape[-1]
    reach = (length - 1) // 2
    around = pad(analytic(x), (reach, reach)).unfold(-1, 2 * reach + 1, hop_length)
    products = around[..., reach:] * around[..., : reach + 1].flip(-1).conj()
    return torch.fft.hfft(products, length).mT


def morlet_scalogram(x: Tensor, frequencies: Tensor) -> Tensor:
    """|CWT|^2 with complex Morlet wavelets of unit energy at `frequencies`, in cycles a sample."""
    length = x.shape[-1]
    scales = (MORLET_OMEGA / (2 * math.pi * frequencies)).to(x)[:, None]
    size = 1 << (2 * length - 1).bit_length()
    omega = 2 * math.pi * torch.fft.rfftfreq(size, dtype=x.dtype, device=x.device)
    # The floor keeps the far tails out of the subnormal numbers, which are slow.
    exponents = (-0.5 * (scales * omega - MORLET_OMEGA) ** 2).clamp_min(-30)
    wavelets = (2 * math.sqrt(math.pi) * scales).sqrt() * exponents.exp()
    spectra = torch.fft.rfft(x, size)[..., None, :] * wavelets
    return torch.fft.ifft(spectra, size)[..., :length].abs().square()


def renyi_entropy(plane: Tensor) -> Tensor:
    """The third-order entropy in bits of each (..., rows, columns) plane's magnitudes.

    It runs from 0, for all in one cell, to log2 of the number of cells, for an even spread.
    """
    magnitudes = plane.abs().flatten(-2)
    shares = magnitudes / magnitudes.sum(-1, keepdim=True)
    return shares.pow(RENYI_ORDER).sum(-1).log2() / (1 - RENYI_ORDER)


def four_views(x: Tensor) -> dict[str, Tensor]:
    """The STFT, Wigner-Ville, CWT and bispectrum magnitudes of one (time,) cycle.

    All are (N_FFT, N_FFT), so that their entropies compare. The first three run from 0 to the
    Nyquist frequency, over the whole cycle. The bispectrum has zero frequency in the middle.
    """
    require(
        N_FFT <= len(x) <= MAX_VIEW_SAMPLES,
        f"the views need from {N_FFT} to {MAX_VIEW_SAMPLES} samples, not {len(x)}",
    )
    x = x.double() - x.double().mean()
    require(x.abs().max() > 0, "a flat signal has no time-frequency views")
    x = (x / x.abs().max()).float()
    hop_length = len(x) // N_FFT
    frequencies = (torch.arange(N_FFT) + 0.5) / (2 * N_FFT)
    planes = {
        "STFT": spectrogram(x, len(x) // STFT_WINDOWS, hop_length),
        "Wigner-Ville": wigner_ville(x, hop_length),
        "CWT": morlet_scalogram(x, frequencies),
        "Bispectrum": torch.fft.fftshift(bispectrum(x)),
    }
    return {
        name: adaptive_avg_pool2d(plane.abs()[None], N_FFT)[0] for name, plane in planes.items()
    }
