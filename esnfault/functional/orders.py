"""Signals by shaft angle, and spectra by order: the frequency over that of the shaft."""

from typing import Any

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.pooling import band_sums, spread_over, values_at
from esnfault.functional.segments import as_signal, power

# A spectrum has this many points for each independent frequency, so that lines can be placed.
PADDING = 2
NEWTON_STEPS = 5
# Samples on each side of the Lanczos kernel.
REACH = 6


def order_track(x: Any, rpm: Any) -> Tensor:
    """Resample (n, ..., time) signals to equal steps of shaft angle, as many as there were samples.

    The result is what a shaft turning steadily at the mean speed would have given, so that the
    orders of a run-up become sharp lines. Where the shaft is slower than its mean, the same share
    at the top of the band folds back.

    Args:
        x: the signals.
        rpm: (n, time) speeds above 0, or (time,) for all. Only their ratios matter.
    """
    x = as_signal(x)
    speeds = torch.atleast_2d(torch.as_tensor(rpm, dtype=torch.float64, device=x.device))
    rows, length = torch.atleast_2d(x), x.shape[-1]
    _require_speeds(speeds, rows)
    require(
        speeds.ndim == 2 and speeds.shape[1] == length > 1,
        f"rpm needs one speed for each of the {length} samples, not shape {tuple(speeds.shape)}",
    )
    angles = speeds.cumsum(1) - (speeds + speeds[:, :1]) / 2
    places = torch.arange(length, dtype=torch.float64, device=x.device).expand_as(speeds)
    wanted = places * (angles[:, -1:] / (length - 1))
    for _ in range(NEWTON_STEPS):
        places = places - (values_at(angles, places) - wanted) / values_at(speeds, places)
        places = places.clamp(0, length - 1)
    before, tracked = places.long(), torch.zeros_like(rows)
    for step in range(1 - REACH, REACH + 1):
        distance = (places - before - step).to(x)
        neighbours = rows.gather(-1, spread_over((before + step).clamp(0, length - 1), rows))
        tracked += neighbours * spread_over(distance.sinc() * (distance / REACH).sinc(), rows)
    return tracked.view_as(x)


def steadied(x: Tensor, rpm: Tensor, acceleration: Tensor | None, sample_rate: Tensor) -> Tensor:
    """`order_track` for speeds that rise evenly, by `acceleration` r/min a second, about `rpm`."""
    if acceleration is None:
        return x
    rise = (acceleration.to(rpm) * x.shape[-1] / sample_rate / rpm).nan_to_num().clamp(-1, 1)
    if not (torch.compiler.is_compiling() or rise.any()):
        return x
    times = torch.linspace(-0.5, 0.5, x.shape[-1], dtype=rise.dtype, device=rise.device)
    return order_track(x, 1 + rise[:, None] * times)


def line_spectrum(x: Tensor) -> Tensor:
    """The one-sided spectrum of whole (..., time) signals. It sums to about their variance.

    Point i is at i / (`PADDING` x time) of the sample rate. The taper is half a sine wave.
    """
    length = x.shape[-1]
    turns = (torch.arange(length, device=x.device, dtype=x.dtype) + 0.5) / length
    taper = (turns * torch.pi).sin() * (2 / length / PADDING**0.5)
    return power(torch.fft.rfft((x - x.mean(-1, keepdim=True)) * taper, PADDING * length))


def revolutions(length: int, rpm: Any, sample_rate: Any, device: torch.device) -> Tensor:
    """(n, 1) or (1, 1): how often each shaft turns in `length` samples."""
    rpm, rate = (torch.as_tensor(each, dtype=torch.float64) for each in (rpm, sample_rate))
    return (rpm.to(device) / 60 * length / rate.to(device)).reshape(-1, 1)


def order_bands(spectra: Tensor, turns: Tensor, step: float, count: int) -> Tensor:
    """The power within half a `step` of its first `count` multiples, from a `line_spectrum`."""
    edges = (torch.arange(count + 1, device=spectra.device) + 0.5) * step
    return band_sums(spectra, PADDING * turns * edges).clamp_min(0)


def order_spectrum(
    x: Any, rpm: Any, sample_rate: Any, step: float = 0.25, highest: float = 16.0
) -> Tensor:
    """The power of (n, ..., time) signals at the orders `step`, 2 `step`, ... up to `highest`.

    Each value is the mean square within half a step of its order, so a sine of amplitude A gives
    A^2 / 2 if the signal lasts at least 3 / `step` revolutions. `rpm` and `sample_rate` are one
    number, or one for each item. Pass a run-up through `order_track` first.
    """
    x, count = as_signal(x), order_count(step, highest)
    turns = revolutions(x.shape[-1], rpm, sample_rate, x.device)
    spectra = line_spectrum(torch.atleast_2d(x))
    _require_speeds(turns, spectra)
    return order_bands(spectra, turns, step, count).view(*x.shape[:-1], count)


def order_count(step: float, highest: float) -> int:
    step = checks.positive("step", step)
    return round(checks.number("highest", highest, step) / step)


def _require_speeds(speeds: Tensor, x: Tensor) -> None:
    if not torch.compiler.is_compiling():
        require(len(speeds) in (1, len(x)), f"there are {len(speeds)} speeds for {len(x)} signals")
        require(((speeds > 0) & speeds.isfinite()).all(), "speeds and sample rates must be above 0")
