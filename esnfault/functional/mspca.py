"""Multiscale principal component analysis (MSPCA), which denoises each item on its own."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.errors import require
from esnfault.functional import wavelets
from esnfault.functional.chunking import MAX_EIGENPROBLEMS, in_chunks, items_per_chunk
from esnfault.functional.segments import per_item, without_padding

Rule = str | int | float

COMPONENTS = "kaiser"
RULES = ("kaiser", "heuristic")
HEURISTIC_SHARE = 0.05
ONE_SENSOR_COPIES = 8
MAX_COPIES = 64
MAX_COLUMNS = 1024


def check_components(components: Any) -> Rule:
    """A rule's name, a count, or a share of the variance, as a plain value."""
    if isinstance(components, str):
        return checks.choice("components (unless a number)", components, RULES)
    value = checks.positive("components", components)
    return value if value < 1 else checks.whole("components (unless a share below 1)", components)


def check_copies(copies: Any) -> int | str:
    if copies == "auto":
        return "auto"
    return checks.whole("copies (unless auto)", copies, 1, MAX_COPIES)


def mspca(
    x: Any,
    wavelet: str = wavelets.WAVELET,
    levels: int = wavelets.LEVELS,
    components: Rule = COMPONENTS,
    copies: int | str = "auto",
    lengths: Tensor | None = None,
) -> Tensor:
    """Denoise (items, channels, time), (items, time) or (time,). Padding comes back as zeros.

    `esnfault.nn.mspca.MSPCA` describes the method and its settings.
    """
    wavelet, levels = wavelets.check_wavelet(wavelet, levels)
    rule, copies = check_components(components), check_copies(copies)
    x = wavelets.zero_padded(x, lengths)
    require(x.ndim <= 3, f"MSPCA takes (items, channels, time), not shape {tuple(x.shape)}")
    if 0 in x.shape:
        return x
    channels, time = x.shape[1] if x.ndim == 3 else 1, x.shape[-1]
    if isinstance(copies, str):
        copies = ONE_SENSOR_COPIES if channels == 1 else 1
    columns = channels * copies
    require(
        columns <= MAX_COLUMNS,
        f"MSPCA takes at most {MAX_COLUMNS} columns, not {channels} channels times copies={copies}",
    )
    items = x.reshape(-1, channels, time)
    lengths = torch.full(items.shape[:1], time) if lengths is None else lengths
    size = items_per_chunk(wavelets.WORKING_COPIES // 2 * columns * (time + columns), x.device)
    # Each item has an eigenproblem at each scale.
    size = min(size, MAX_EIGENPROBLEMS // (levels + 1))
    denoise = partial(_denoise, wavelet=wavelet, levels=levels, rule=rule, copies=copies)
    return in_chunks(denoise, size, items, lengths.to(x.device)).view(x.shape)


def _denoise(
    x: Tensor, lengths: Tensor, wavelet: str, levels: int, rule: Rule, copies: int
) -> Tensor:
    unit = wavelets.peaks(x)
    x = x / unit
    mean = x.sum(-1, keepdim=True) / per_item(lengths, x)
    x = without_padding(x - mean, lengths)
    # Equal energy gives every sensor an equal say, whatever its unit.
    norm = x.square().sum(-1, keepdim=True).clamp_min(torch.finfo(x.dtype).tiny).sqrt()
    columns = _delayed(x / norm, copies)
    x = _realigned(_project_scales(columns, wavelet, levels, rule), copies)
    return without_padding((x * norm + mean) * unit, lengths)


def _delayed(x: Tensor, copies: int) -> Tensor:
    """(items, channels, time) to (items, channels * copies, time + copies - 1), latest first."""
    return F.pad(x, (copies - 1, copies - 1)).unfold(-1, x.shape[-1] + copies - 1, 1).flatten(1, 2)


def _realigned(columns: Tensor, copies: int) -> Tensor:
    """Undo `_delayed`: the mean of each channel's copies, with their delays taken out."""
    time = columns.shape[-1] - copies + 1
    by_channel = columns.unflatten(1, (-1, copies))
    aligned = [by_channel[:, :, -1 - delay, delay : delay + time] for delay in range(copies)]
    return torch.stack(aligned).mean(0)


def _project_scales(columns: Tensor, wavelet: str, levels: int, rule: Rule) -> Tensor:
    scales, spans, low = [], [], columns
    for _ in range(levels):
        spans.append(low.shape[-1])
        low, high = wavelets.split_bands(low, wavelet).unbind(-1)
        scales.append(high.contiguous())
    scales.append(low.contiguous())
    scatters = torch.stack([(scale @ scale.mT).detach() for scale in scales]).double()
    # A graph cannot branch on values.
    require(
        torch.compiler.is_compiling() or scatters.isfinite().all(),
        "MSPCA was given samples that are NaN or infinite",
    )
    kept = _projector(scatters, rule)
    # The transform is orthogonal, so the rebuilt columns' scatter is the sum over the scales, and
    # the last PCA costs no further pass over the samples.
    maps = (_projector((kept @ scatters).sum(0), rule) @ kept).to(columns.dtype)
    low = maps[-1] @ scales[-1]
    for level in reversed(range(levels)):
        low = wavelets.merge_bands(low, maps[level] @ scales[level], wavelet, spans[level])
    return low


def _projector(scatter: Tensor, rule: Rule) -> Tensor:
    """(..., columns, columns): the projection on the principal components that `rule` keeps."""
    variances, axes = torch.linalg.eigh(scatter)  # smallest first
    columns, total = variances.shape[-1], variances.sum(-1, keepdim=True)
    if rule == "kaiser":
        keep = variances > total / columns
    elif rule == "heuristic":
        keep = variances > total * HEURISTIC_SHARE
    elif isinstance(rule, int):
        keep = torch.arange(columns, device=scatter.device) >= max(columns - rule, 0)
    else:
        keep = variances.cumsum(-1) > total * (1 - float(rule))
    keep[..., -1] = True
    return (axes * keep[..., None, :]) @ axes.mT
