"""Engine cycles by crank angle, brought into step without a trigger."""

from typing import Any

import torch
from torch import Tensor

from esnfault.errors import require
from esnfault.functional.pooling import band_means
from esnfault.functional.segments import as_signal

POINTS, MOST_CYCLES = 360, 16
# Shifts are found to this fraction of a point.
FINENESS = 4
TEMPLATE_ROUNDS = 4
# A cycle counts as whole if the signal holds this share of it.
WHOLE = 0.97


def fold_cycles(curves: Tensor, cycles: Tensor, points: int, most: int) -> tuple[Tensor, Tensor]:
    """(n, rows, time) curves that hold (n, 1) `cycles` each, as (n, most, rows, points).

    Also returns (n, most) weights, which sum to 1 over each item's whole cycles or its only one.
    """
    steps = torch.arange(most * points + 1, device=curves.device) / points
    folded = band_means(curves, steps * (curves.shape[-1] / cycles) - 0.5)
    is_whole = torch.arange(most, device=curves.device) <= (cycles - WHOLE).clamp_min(0)
    weights = is_whole.to(curves) / is_whole.sum(1, keepdim=True)
    return folded.unflatten(-1, (most, points)).transpose(1, 2), weights


def envelope_cycles(envelopes: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
    """`fold_cycles` for `band_envelopes`: by two revolutions, with the strongest impacts tamed."""
    folded, weights = fold_cycles(envelopes.flatten(1, 2), turns / 2, POINTS, MOST_CYCLES)
    logs = (folded + 1).log()
    return logs - logs.mean(-1, keepdim=True), weights


def align_cycles(cycles: Any, template: Any) -> Tensor:
    """Turn each of (..., rows, points) cycles to where it best matches the (rows, points) template.

    All rows of a cycle turn together, by the shift with the greatest circular correlation.
    """
    cycles = as_signal(cycles)
    template, points = as_signal(template).to(cycles), cycles.shape[-1]
    require(
        template.ndim == 2 and cycles.shape[-2:] == template.shape,
        "the template must be (rows, points), like each of the cycles",
    )
    spectra = torch.fft.rfft(cycles)
    products = (spectra * torch.fft.rfft(template).conj()).sum(-2, keepdim=True)
    shifts = torch.fft.irfft(products, FINENESS * points).argmax(-1, keepdim=True)
    harmonics = torch.arange(spectra.shape[-1], device=cycles.device)
    phases = (shifts * harmonics % (FINENESS * points)).to(cycles) * (
        2 * torch.pi / FINENESS / points
    )
    return torch.fft.irfft(spectra * torch.complex(phases.cos(), phases.sin()), points)


def mean_cycle(cycles: Tensor, weights: Tensor, template: Tensor) -> Tensor:
    """(n, rows, points): the mean of each item's cycles from `fold_cycles`, once aligned."""
    return (align_cycles(cycles, template) * weights[..., None, None]).sum(1)


def cycle_template(cycles: Tensor, weights: Tensor) -> Tensor:
    """The mean of all cycles, aligned first to one of them and then to their mean, in rounds."""
    template = cycles[cycles[:, 0].square().sum((1, 2)).argmax(), 0]
    for _ in range(TEMPLATE_ROUNDS):
        template = mean_cycle(cycles, weights, template).mean(0)
    return template
