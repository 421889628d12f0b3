"""The times of a tacho channel's pulses, whatever their shape, level and polarity."""

import numpy as np

HYSTERESIS = 0.15  # of the swing, on either side of the middle
LEVEL_STRETCHES = 16
# Above this share of time at the high level, the pulses are the dips. No usual duty is near it,
# so all blocks of a stream decide alike.
INVERTED_DUTY = 0.57
SLOW_EDGE_RATIO = 4
LOCAL_PULSES = 4  # the local levels come from stretches that hold about so many pulses
WEAKEST_SWING = 0.1  # of the whole recording's


def pulse_times(tacho: np.ndarray) -> np.ndarray:
    """The fractional sample at which each pulse passes half its height."""
    low, high = _levels(tacho)
    if high <= low:
        return np.empty(0)
    level = (tacho - low) / (high - low)
    times = _pulse_edges(level)
    if len(times) <= LOCAL_PULSES:
        return times
    stretch = int(LOCAL_PULSES * np.quantile(np.diff(times), 0.9)) + 1
    return _pulse_edges(_levelled(level, stretch))


def _levels(tacho: np.ndarray) -> tuple[float, float]:
    """The low and high level, which one stray spike does not move."""
    starts = np.unique(np.arange(LEVEL_STRETCHES) * len(tacho) // LEVEL_STRETCHES)
    lows, highs = np.minimum.reduceat(tacho, starts), np.maximum.reduceat(tacho, starts)
    return np.sort(lows)[:2][-1], np.sort(highs)[-2:][0]


def _levelled(level: np.ndarray, stretch: int) -> np.ndarray:
    """Even out a drifting offset, and the swing of an inductive pickup, which grows with speed."""
    starts = np.arange(0, max(len(level) - stretch, 0) + 1, stretch)
    centres = starts + stretch / 2
    low = running_median(np.minimum.reduceat(level, starts), 3)
    swing = running_median(np.maximum.reduceat(level, starts), 3) - low
    everywhere = np.arange(len(level))
    is_above = level > np.interp(everywhere, centres, low + swing / 2)
    # Where the engine stands still there is only noise, which crosses its middle all the time.
    crossings = np.add.reduceat(np.diff(is_above, append=False), starts)
    has_pulses = (swing > WEAKEST_SWING) & (crossings < stretch / 4)
    if not has_pulses.any():
        return level
    low, swing = (np.interp(everywhere, centres[has_pulses], v[has_pulses]) for v in (low, swing))
    return (level - low) / swing


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    padded = np.pad(values, width // 2, "reflect")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)


def _pulse_edges(level: np.ndarray) -> np.ndarray:
    """The leading edges, unless the trailing ones are far sharper, as an inductive pickup's are."""
    rising, rise_time = _rising_edges(level)
    falling, fall_time = _rising_edges(1 - level)
    if max(rise_time, fall_time) > SLOW_EDGE_RATIO * (min(rise_time, fall_time) + 1):
        return rising if rise_time < fall_time else falling
    return falling if np.mean(level > 0.5) > INVERTED_DUTY else rising


def _rising_edges(level: np.ndarray) -> tuple[np.ndarray, float]:
    """A Schmitt trigger's rising edges, and how many samples the slower ones take."""
    # With a low sample before and a high one after, an edge that an end cuts short counts too.
    level = np.r_[0, level, 1]
    is_high = level > 0.5 + HYSTERESIS
    settled = np.flatnonzero(is_high | (level < 0.5 - HYSTERESIS))
    rises = np.flatnonzero(np.diff(is_high[settled].view(np.int8)) > 0)
    left, reached = settled[rises], settled[rises + 1]
    before = np.flatnonzero((level[:-1] <= 0.5) & (level[1:] > 0.5))
    crossings = before + (0.5 - level[before]) / (level[before + 1] - level[before])
    # Noise makes a slow edge cross the middle several times.
    first, last = np.searchsorted(before, left), np.searchsorted(before, reached) - 1
    times = (crossings[first] + crossings[last]) / 2 - 1
    end = len(level) - 1
    is_whole = (left > 0) & (reached < end)
    if not is_whole.any():
        return np.empty(0), 0.0
    durations = reached - left
    slow = float(np.quantile(durations[is_whole], 0.99))
    is_real = (durations <= slow + 1) & (durations > 1) & (times <= end - 2)
    return times[is_whole | is_real].clip(0), slow
