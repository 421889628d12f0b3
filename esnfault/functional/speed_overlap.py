"""How far classes were recorded at the same speeds."""

import math

import torch
from torch import Tensor

from esnfault import limits

# Speeds are counted in steps of this share, and each is smeared by this share.
STEP, SMEAR = 0.02, 0.04
STEPS = math.ceil(math.log(limits.MAX_RPM) / STEP) + 1
# Bhattacharyya coefficients at which two classes share no speed, and share enough.
APART, ALIKE = 0.15, 0.45


def speed_counts(rpm: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(classes, steps): how many examples have each speed. NaN counts nowhere."""
    steps = (rpm[rpm > 0].log() / STEP).round().clamp(0, STEPS - 1).long()
    return (labels[rpm > 0] * STEPS + steps).bincount(minlength=classes * STEPS).view(classes, -1)


def speed_overlaps(counts: Tensor) -> Tensor:
    """(classes, classes) from 0 to 1. A class whose speeds nobody knows overlaps with all."""
    steps = torch.arange(STEPS, dtype=counts.dtype, device=counts.device) * (STEP / SMEAR)
    smeared = counts @ (-(steps - steps[:, None]).square().clamp_max(100) / 2).exp()
    roots = (smeared / smeared.sum(1, keepdim=True)).sqrt()
    return ((roots @ roots.T - APART) / (ALIKE - APART)).clamp(0, 1).nan_to_num(1)
