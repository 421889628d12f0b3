"""Finding the part of a long recording that must not be outvoted by the rest."""

import math

import torch
from torch import Tensor

# A second counts for at most this much evidence, in nats, and only for what is above the bias.
MOST_EVIDENCE, BIAS = 6.0, 0.5
# A spell needs this much more evidence than the number of places where chance could put one.
BAR, LEAST_PLACES = 2.0, 8
LEAST_SECONDS = 2.0
# The spread of a recording's log odds is taken to be at least this.
LEAST_SPREAD = 0.5
# Shorter spells count together once they fill this many steps, and this share of the recording.
RECURRING_STEPS, RECURRING_SHARE = 3, 0.1
# A step belongs to a spell if this share of its windows does.
STEP_SHARE = 0.8


def against_the_rest(log_odds: Tensor) -> Tensor:
    """Odds in favour of trouble, raised where they stand far out from the recording's usual ones.

    A model that has seen few recordings is never very sure, but its scatter may still be small.
    """
    usual = log_odds.median()
    spread = (1.48 * (log_odds - usual).abs().median()).clamp_min(LEAST_SPREAD)
    return log_odds.where(log_odds <= 0, log_odds.maximum((log_odds - usual) / spread))


def lasting_spell(evidence: Tensor, per_second: float, seconds: float = LEAST_SECONDS) -> Tensor:
    """The windows in which trouble lasts this long, or keeps coming back; else none.

    `evidence` is each window's log odds of trouble, and `per_second` the windows in a second.
    """
    step = max(per_second, 1)
    count = len(evidence)
    gains = (evidence.clamp(-MOST_EVIDENCE, MOST_EVIDENCE) - BIAS) / step
    sums = torch.cat([gains.new_zeros(1), gains.cumsum(0)])
    lows, starts = sums.cummin(0)
    best, stop = (sums - lows).max(0)
    is_long = stop - starts[stop] >= round(seconds * per_second)
    if best >= BAR + math.log(max(count / step, 1) + LEAST_PLACES) and is_long:
        return torch.arange(int(starts[stop]), int(stop))
    steps = torch.arange(count) // round(step)
    shares = steps.bincount((evidence > BIAS).double()) / steps.bincount()
    (windows,) = torch.nonzero(shares[steps] >= STEP_SHARE, as_tuple=True)
    is_enough = len(windows) >= max(RECURRING_STEPS * step, RECURRING_SHARE * count)
    return windows if is_enough else windows[:0]
