"""Speed, and the course of crank angle between marks."""

import numpy as np

from esnfault.errors import require


def revolutions_per_cycle(strokes: int) -> int:
    require(strokes in (2, 4), f"data.strokes must be 2 or 4, not {strokes!r}")
    return int(strokes) // 2


def cycle_samples(rpm: float, sample_rate: float, strokes: int = 4) -> float:
    return 60 * revolutions_per_cycle(strokes) * sample_rate / rpm


def cycle_rpm(marks: np.ndarray, sample_rate: float, strokes: int = 4) -> np.ndarray:
    """The mean speed of each cycle, in r/min."""
    return cycle_samples(1, sample_rate, strokes) / np.diff(marks)


def position_at(marks: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """The sample position at `phase`, in cycles after the first mark, with no jump in speed.

    It is a cubic Hermite curve through the marks, continued a little way past both ends.
    """
    lengths = np.diff(marks)
    slopes = np.full(len(marks), lengths[0])
    if len(lengths) > 1:
        slopes = np.gradient(marks, edge_order=2)
        # Slopes within these bounds keep the curve rising, however unequal the cycles are.
        shorter = np.minimum(np.r_[lengths[0], lengths], np.r_[lengths, lengths[-1]])
        slopes = slopes.clip(shorter / 2, shorter * 2)
    cycle = np.floor(phase).astype(np.intp).clip(0, len(lengths) - 1)
    part, length = phase - cycle, lengths[cycle]
    bend = (slopes[cycle] - length) * (1 - part) - (slopes[cycle + 1] - length) * part
    return marks[cycle] + part * (length + (1 - part) * bend)


def marks_from_speeds(
    speeds: np.ndarray, sample_rate: float, strokes: int = 4, previous: np.ndarray | None = None
) -> np.ndarray:
    """The cycle marks of a (time,) speed in r/min, from the last of `previous` or the start."""
    turned = np.r_[0, np.cumsum(speeds.clip(0), dtype=float)] / cycle_samples(
        1, sample_rate, strokes
    )
    times, first = np.arange(len(turned)), 0.0 if previous is None else previous[-1]
    phases = np.arange(np.interp(first, times, turned) + 1, turned[-1] + 1e-9)
    return np.r_[first, np.interp(phases, turned, times)]
