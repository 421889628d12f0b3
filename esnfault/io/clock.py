"""Sample rates from time columns and rounded time steps."""

import math

import numpy as np

from esnfault.io.columns import HEAD


def tidy(rate: float, tolerance: float = 1e-5) -> float:
    """The round rate that this one was rounded from, if there is one within the tolerance."""
    usual = (float(f"{rate:.2g}"), 2.0 ** round(math.log2(rate)), float(f"{rate:.3g}"), round(rate))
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


def _steps(times: np.ndarray) -> np.ndarray:
    # Whole numbers are subtracted as such: nanoseconds since 1970 do not fit in a float.
    return np.diff(times if times.dtype.kind == "f" else times.astype(np.int64)).astype(
        float, copy=False
    )


def count_gaps(times: np.ndarray) -> int:
    return int(np.count_nonzero(_gaps(_steps(times))))


def rate_of(times: np.ndarray, seconds_per_unit: float) -> float | None:
    """The rate between the gaps, or None if the time stands still."""
    steps = _steps(times[:HEAD])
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
