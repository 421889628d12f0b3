"""Overlapping segments of padded signals, and their spectra."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from esnfault.errors import require


def as_signal(x: Any) -> Tensor:
    """`x` as a float32 or float64 tensor with a time axis."""
    signal = x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, order="C"))
    require(signal.ndim >= 1 and not signal.is_complex(), "a signal is real, of shape (..., time)")
    return signal if signal.dtype == torch.float64 else signal.float()


def as_padded(x: Any, lengths: Any) -> tuple[Tensor, Tensor | None]:
    """Signals and their lengths, from a padded batch or from a list of unequal cycles."""
    if lengths is None and isinstance(x, list | tuple) and x and np.ndim(x[0]):
        cycles = [as_signal(cycle).movedim(-1, 0) for cycle in x]
        return pad_sequence(cycles).movedim(0, -1), torch.tensor([len(each) for each in cycles])
    x = as_signal(x)
    if lengths is None:
        return x, None
    lengths, count = torch.as_tensor(lengths).reshape(-1), len(torch.atleast_2d(x))
    require(len(lengths) == count, f"{len(lengths)} lengths for {count} signals")
    return x, lengths


def per_item(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value for each item so that it broadcasts against `like`, (items, ...)."""
    return values.to(like.device).reshape(-1, *[1] * (like.ndim - 1))


def without_padding(x: Tensor, lengths: Tensor | None) -> Tensor:
    """`x`, (items, ..., time), with zeros after each item's length."""
    if lengths is None:
        return x
    return torch.where(torch.arange(x.shape[-1], device=x.device) < per_item(lengths, x), x, 0)


def length_range(x: Tensor, lengths: Tensor | None) -> tuple[int, int]:
    """The shortest and the longest item of a padded batch. Without `lengths` no value is read."""
    time = x.shape[-1]
    if lengths is None:
        return time, time
    each = lengths.tolist()
    shortest, longest = min(each), max(each)
    require(longest <= time, f"a length of {longest} is past the {time} samples given")
    return shortest, longest


def standardized(x: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Each row of the padded (items, ..., time) `x` with mean 0, and unless flat variance 1."""
    count = x.shape[-1] if lengths is None else per_item(lengths, x)
    x = without_padding(x - x[..., :1], lengths)
    x = without_padding(x - x.sum(-1, keepdim=True) / count, lengths)
    return x * (x.square().sum(-1, keepdim=True) / count + 1e-30).rsqrt()


def by_length(
    describe: Callable[[Tensor, dict[str, Tensor]], Tensor],
    x: Tensor,
    lengths: Tensor | None,
    context: dict[str, Tensor],
) -> Tensor:
    """`describe(items, their context)` for the items of each length, so that none sees padding."""
    if lengths is None:
        return describe(x, context)
    order, outputs = lengths.argsort(stable=True), []
    for at in order.split(lengths.unique(return_counts=True)[1].tolist()):
        known = {name: values[at] for name, values in context.items()}
        outputs.append(describe(x[at, ..., : int(lengths[at[0]])], known))
    return torch.cat(outputs)[order.argsort()]


def segment_spectra(
    x: Tensor, n_fft: int, hop_length: int, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """FFT / n_fft of each Hann-windowed segment of `x`, (items, ..., time), less its mean.

    Returns the (items, ..., segments, n_fft // 2 + 1) spectra, zero where a segment reaches into
    padding, and the number of real segments, which broadcasts against (items, ...). Keep `lengths`
    on the CPU: they are read there.
    """
    shortest, longest = length_range(x, lengths)
    require(
        shortest >= n_fft,
        f"a signal of {shortest} samples is shorter than one segment (n_fft={n_fft}): "
        "use longer windows or a smaller n_fft",
    )
    segments = x[..., :longest].unfold(-1, n_fft, hop_length)
    counts = torch.full((1,), segments.shape[-2], device=x.device)
    if lengths is not None and shortest < longest:
        counts = (lengths - n_fft) // hop_length + 1
        is_real = torch.arange(segments.shape[-2], device=x.device) < per_item(counts, x)
        segments = torch.where(is_real[..., None], segments, 0)
    window = torch.hann_window(n_fft, dtype=x.dtype, device=x.device) / n_fft
    spectra = torch.fft.rfft((segments - segments.mean(-1, keepdim=True)).mul_(window))
    return spectra, per_item(counts, x[..., 0]).to(x.dtype)


def power(spectra: Tensor) -> Tensor:
    real, imaginary = torch.view_as_real(spectra).unbind(-1)
    return torch.addcmul(real * real, imaginary, imaginary)


def mean_power(x: Tensor, n_fft: int, hop_length: int, lengths: Tensor | None = None) -> Tensor:
    """Welch's spectrum: (items, ..., time) to the mean |X|^2 of `segment_spectra`."""
    spectra, counts = segment_spectra(x, n_fft, hop_length, lengths)
    return power(spectra).sum(-2) / counts[..., None]
