"""Finding the part of a long recording that must not be outvoted by the rest."""

import math

import torch
from torch import Tensor

# A second counts for at most this much evidence, in nats, and only for what is above the bias.
MOST_EVIDENCE, BIAS = 6.0, 0.5
# A spell needs this much more evidence than the number of places where chance could put one.
BAR = 2.0
# Shorter spells count together once they fill this many steps, and this share of the recording.
RECURRING_STEPS, RECURRING_SHARE = 3, 0.1
# A step belongs to a spell if this share of its windows does.
STEP_SHARE = 0.8


def lasting_spell(evidence: Tensor, step: float) -> Tensor:
    """The windows in which trouble lasts, or keeps coming back; none if it does neither.

    `evidence` is each window's log odds of trouble, and `step` the windows that count as a second.
    """
    count = len(evidence)
    gains = (evidence.clamp(-MOST_EVIDENCE, MOST_EVIDENCE) - BIAS) / step
    sums = torch.cat([gains.new_zeros(1), gains.cumsum(0)])
    lows, starts = sums.cummin(0)
    best, stop = (sums - lows).max(0)
    if best >= BAR + math.log(max(count / step, 1) + 8):
        return torch.arange(int(starts[stop]), int(stop))
    steps = torch.arange(count) // round(step)
    shares = steps.bincount((evidence > BIAS).double()) / steps.bincount()
    (windows,) = torch.nonzero(shares[steps] >= STEP_SHARE, as_tuple=True)
    is_enough = len(windows) >= max(RECURRING_STEPS * step, RECURRING_SHARE * count)
    return windows if is_enough else windows[:0]
