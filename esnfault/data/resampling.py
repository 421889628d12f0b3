"""Bringing a stream of samples to another rate, block by block."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from types import ModuleType

import numpy as np
import torch

from esnfault.errors import EsnfaultError

# Zero crossings of the sinc on each side.
FILTER_WIDTH = 128
# Kaiser windows. Resampling rejects 80 dB, which keeps its edge within 2% of the Nyquist frequency.
# The band limit rejects 140 dB, so that nothing above it shows in a log spectrum.
RESAMPLING_BETA, BAND_LIMIT_BETA = 8.0, 14.77
# Resamplers and recorders differ only above this share of the Nyquist frequency.
CLEAN_BAND = 0.8
# torchaudio's kernel grows with the product of the ratio's terms; this is exact to a part in 1e6.
LARGEST_TERM = 1000


def rate_ratio(from_rate: float, to_rate: float) -> Fraction:
    if to_rate <= from_rate:
        return 1 / Fraction(from_rate / to_rate).limit_denominator(
            max(int(LARGEST_TERM * to_rate / from_rate), 1)
        )
    return 1 / rate_ratio(to_rate, from_rate)


def resampled(blocks: Iterable[np.ndarray], ratio: Fraction) -> Iterator[np.ndarray]:
    """(channels, time) blocks at `ratio` times their rate: one out for each in, then the rest."""
    if ratio == 1:
        return iter(blocks)
    transform = _torchaudio().transforms.Resample(
        ratio.denominator,
        ratio.numerator,
        resampling_method="sinc_interp_kaiser",
        lowpass_filter_width=FILTER_WIDTH,
        # An earlier cut-off would empty a band that a model trained at this rate has seen filled.
        rolloff=1.0,
        beta=RESAMPLING_BETA,
    )
    return _filtered(blocks, transform, ratio, math.ceil(1.1 * FILTER_WIDTH / min(float(ratio), 1)))


def band_limited(blocks: Iterable[np.ndarray], band: float) -> Iterator[np.ndarray]:
    """The blocks without the frequencies at which files recorded at different rates differ.

    Left in, they would tell a model the rate. `band` is the lowest rate over the blocks' own.
    """
    fftconvolve = _torchaudio().functional.fftconvolve
    offsets = torch.arange(-FILTER_WIDTH, FILTER_WIDTH + 1)
    window = torch.kaiser_window(len(offsets), periodic=False, beta=BAND_LIMIT_BETA)
    cutoff = CLEAN_BAND * band
    taps = (cutoff * torch.sinc(cutoff * offsets) * window)[None]
    return _filtered(blocks, lambda x: fftconvolve(x, taps, "same"), Fraction(1), len(offsets))


def _torchaudio() -> ModuleType:
    """Imported late: it fails to load beside some builds of torch, and few files need it."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        raise EsnfaultError(
            f"resampling needs torchaudio, which does not load beside torch {torch.__version__}: "
            f"install the build that matches it ({error})"
        ) from error
    return torchaudio


def _filtered(
    blocks: Iterable[np.ndarray],
    transform: Callable[[torch.Tensor], torch.Tensor],
    ratio: Fraction,
    reach: int,
) -> Iterator[np.ndarray]:
    """Apply a filter that looks `reach` samples each way as if the blocks were one signal."""
    period = ratio.denominator
    margin = math.ceil(reach / period) * period
    held = None
    for block in blocks:
        if not block.shape[1]:
            yield block
            continue
        # Holding the end values, not zeros, keeps an offset from ringing.
        held = (
            np.pad(block, ((0, 0), (margin, 0)), "edge")
            if held is None
            else np.hstack([held, block])
        )
        ready = max(held.shape[1] - 2 * margin, 0) // period * period
        yield _middle(transform, held, ratio, margin, ready)
        held = held[:, ready:]
    if held is not None:
        rest = held.shape[1] - margin
        yield _middle(transform, np.pad(held, ((0, 0), (0, margin)), "edge"), ratio, margin, rest)


def _middle(
    transform: Callable[[torch.Tensor], torch.Tensor],
    samples: np.ndarray,
    ratio: Fraction,
    start: int,
    count: int,
) -> np.ndarray:
    if not count:
        return samples[:, :0]
    output = transform(torch.from_numpy(samples)).numpy()
    return output[:, int(start * ratio) : math.ceil((start + count) * ratio)]
