"""Sample rates from time columns and rounded time steps."""

from functools import lru_cache

import numpy as np

from esnfault.io.columns import HEAD

_ROUND = sorted({first * 10**power for first in (*range(1, 10), 2.5) for power in range(8)})
# What converters and sound cards run at, in Hz.
_BINARY = [base * 2**power for base in (100, 10, 1, 3000, 11025) for power in range(21)]
_WRAPS = (3600, 43200, 86400)  # seconds after which the time on a clock starts again


@lru_cache(1024)
def tidy(rate: float, tolerance: float = 1e-5) -> float:
    """The round rate that this one was rounded from, if there is one within the tolerance."""
    usual = (*_ROUND, *_BINARY, float(f"{rate:.2g}"), float(f"{rate:.3g}"), round(rate))
    rate = float(f"{rate:.12g}")
    return float(next((near for near in usual if abs(near - rate) <= tolerance * rate), rate))


def _gaps(steps: np.ndarray) -> np.ndarray:
    """Which steps are jumps, as opposed to rounding or jitter."""
    head = steps[:HEAD]
    forward = head[head > 0]
    if not forward.size:
        return ~(steps >= 0)
    usual = np.median(forward[:: 1 + forward.size // 1001])
    is_steady = np.count_nonzero(np.abs(head - usual) > usual / 2) <= max(1, head.size // 100)
    return ~((steps >= 0) & (steps <= (1.5 if is_steady else 5) * usual))


def steps_of(times: np.ndarray) -> np.ndarray:
    """The differences, with the clock carried on past midnight."""
    if times.dtype.kind != "f":  # nanoseconds since 1970 do not fit in a float
        return np.diff(times.astype(np.int64)).astype(float)
    steps = np.diff(times).astype(float, copy=False)
    (back,) = np.nonzero(steps < 0)
    for period in _WRAPS:
        steps[back[np.abs(steps[back] + period - 1) <= 1]] += period
    return steps


def count_gaps(times: np.ndarray) -> int:
    return int(np.count_nonzero(_gaps(steps_of(times))))


def rate_of(times: np.ndarray, seconds_per_unit: float) -> float | None:
    """The rate between the gaps, or None if the time stands still."""
    steps = steps_of(times[:HEAD])
    elapsed = np.cumsum(steps[~_gaps(steps)])
    span = elapsed[-1] * seconds_per_unit if elapsed.size else 0
    if not 1e-12 < span < 1e12:
        return None
    elapsed = np.concatenate([[0], elapsed / elapsed[-1]])
    # A fitted line sees through times that were printed with too few digits.
    ticks = np.arange(elapsed.size) - (elapsed.size - 1) / 2
    slope = ticks @ elapsed / (ticks @ ticks)
    error = np.ptp(elapsed - slope * ticks)
    return tidy(1 / (slope * span), min(max(error, 1e-7), 0.01))
