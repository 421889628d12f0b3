"""Cycle marks from a tacho or crank channel."""

import numpy as np

from esnfault import checks
from esnfault.data.cycles.pulses import pulse_times, running_median
from esnfault.data.cycles.speed import cycle_rpm, revolutions_per_cycle
from esnfault.errors import EsnfaultError, require

MAX_PULSES = 10_000
MAX_MISSING = 4
PLAUSIBLE_RPM = (20, 20_000)
RPM_TOLERANCE = 1.2  # the factor by which a stated speed may lie outside the measured range
# A stated speed is too rough to tell 117 teeth from 118, so only these counts are inferred.
USUAL_PULSES = np.array(
    [0.5, *range(1, 13), 16, 18, 20, 24, 30, 32, 36, 48, 60, 90, 120, 180, 360, 720, 1024]
)
NEIGHBOURS = 5
SPACING_TOLERANCE = 0.4  # of a tooth
MAX_STRAY_SHARE = 0.05


def marks_from_tacho(
    tacho: np.ndarray,
    *,
    strokes: int = 4,
    pulses: float | None = None,
    missing: int | None = None,
    sample_rate: float | None = None,
    rpm: float | None = None,
    previous: np.ndarray | None = None,
) -> np.ndarray:
    """The cycle marks of a (time,) pulse train. A lost or stray pulse here and there is mended.

    Cycles start at the first pulse, or on a wheel with a gap at the first tooth after the gap.

    Args:
        pulses: a revolution's teeth, missing ones included: 60 on a 60-2 wheel, 0.5 on a
            camshaft. By default it comes from the gap, or else from `rpm`, or else is 1.
        missing: the teeth in the gap, found by default. With 0, no gap is looked for.
        sample_rate: with it, a speed that is implausible or far from `rpm` is refused.
        previous: the marks before this block of a stream, counted from its first sample. The
            result starts with the last of them.
    """
    revolutions = revolutions_per_cycle(strokes)
    if pulses is not None and pulses != 0.5:
        pulses = checks.whole("data.pulses", pulses, 1, MAX_PULSES)
    if missing is not None:
        missing = checks.whole("data.missing_teeth", missing, 0, MAX_MISSING)
    tacho = np.asarray(tacho, np.float64).reshape(-1)
    require(np.isfinite(tacho).all(), "the tacho channel holds values that are not numbers")
    known = np.asarray([] if previous is None else previous, np.float64)[-2:]
    last_cycle = known[1] - known[0] if len(known) == 2 else None
    if len(tacho) < 2 or (last_cycle and len(tacho) < known[-1] + last_cycle):
        return known[-1:]

    times = pulse_times(tacho)
    if len(known):
        times = _starting_at(times, known[-1], last_cycle)
    require(len(known) or np.ptp(tacho) > 0, "the tacho channel is flat: it has no pulses")
    if len(times) < 2:
        return times
    times, teeth = _count_teeth(times)
    wheel = _find_gap(teeth, missing, pulses, starts_at_gap=len(known) > 0)
    first = 0
    if wheel:
        pulses, first = wheel
    elif missing:
        turn = pulses or MAX_PULSES
        require(
            pulses and teeth[-1] < 2 * turn,
            f"the tacho channel has no gap of {missing} teeth once a revolution: "
            "check data.missing_teeth and data.pulses",
        )
        return known[-1:]
    elif pulses is None and last_cycle:
        pulses = _nearest_usual(np.interp(times[0] + last_cycle, times, teeth) / revolutions)
    elif pulses is None and sample_rate and rpm:
        pulses = _pulses_at_speed(teeth[-1] / np.ptp(times) * sample_rate * 60 / rpm, rpm)
    pulses = pulses or 1
    marks = np.interp(np.arange(first, teeth[-1] + 0.25, pulses * revolutions), teeth, times)
    if sample_rate and len(marks) > 1 and not last_cycle:
        _check_speed(cycle_rpm(marks, sample_rate, strokes), rpm, pulses)
    return marks


def _starting_at(times: np.ndarray, mark: float, last_cycle: float | None) -> np.ndarray:
    """The pulses from `mark` on, whether or not the block shows the one at the mark itself."""
    later = times[times > mark]
    spacing = np.median(np.diff(later[:NEIGHBOURS])) if len(later) > 1 else (last_cycle or 0) / 2
    return np.r_[mark, later[later > mark + max(spacing / 2, 1)]]


def _spacings(times: np.ndarray) -> np.ndarray:
    """Each interval between pulses, in units of those around it."""
    intervals = np.diff(times)
    return intervals / running_median(intervals, NEIGHBOURS)


def _count_teeth(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true pulses, and how many teeth each lies after the first."""
    intervals = np.diff(times)
    # A stray pulse parts one tooth's interval in two. Of neighbouring suspects it is the one
    # without which the interval comes closest to the usual.
    joined = (intervals[:-1] + intervals[1:]) / running_median(intervals, 2 * NEIGHBOURS + 1)[1:]
    misfit = np.r_[np.inf, np.abs(joined - 1), np.inf]
    is_stray = (misfit < 0.2) & (misfit <= np.roll(misfit, 1)) & (misfit < np.roll(misfit, -1))
    too_many = is_stray.sum() > MAX_STRAY_SHARE * len(times) + 1
    if not too_many:
        times = times[~is_stray]
    spacings = _spacings(times)
    steps = spacings.round().clip(1, MAX_MISSING + 1)
    uneven = np.flatnonzero(np.abs(spacings - steps) > SPACING_TOLERANCE)
    if len(uneven):
        raise EsnfaultError(
            f"the tacho channel's pulses are too uneven to count near sample "
            f"{times[uneven[0]]:.0f}: check data.tacho, or use data.cycles_from=signal"
        )
    return times, np.r_[0, np.cumsum(steps)]


def _find_gap(
    teeth: np.ndarray, missing: int | None, pulses: float | None, starts_at_gap: bool
) -> tuple[float, int] | None:
    """The teeth of a wheel whose gap comes round every time, and the first tooth after a gap."""
    steps = np.diff(teeth)
    # An inductive pickup may swing once in the middle of the gap.
    after_gaps = teeth[1:][(steps > 1) & (np.r_[steps[1:], 1] == 1)]
    if missing == 0 or not len(after_gaps):
        return None
    if starts_at_gap:
        after_gaps = np.r_[0, after_gaps]
    turn = _commonest(np.diff(after_gaps)) if len(after_gaps) > 1 else 0
    if turn < 4:
        return None
    first = 0 if starts_at_gap else _commonest(after_gaps % turn)
    expected = np.arange(first or turn, teeth[-1] + 1, turn)
    # A pulse lost now and then is no gap: a gap is there on every turn.
    if np.isin(expected - 1, teeth).any() or (len(expected) < 2 and not starts_at_gap):
        return None
    require(
        pulses in (None, turn),
        f"the tacho channel's gap comes every {turn} teeth, missing ones included, "
        f"but data.pulses is {pulses}",
    )
    return turn, first


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[::-1][counts[::-1].argmax()])


def _nearest_usual(pulses: float) -> float:
    return float(USUAL_PULSES[np.abs(np.log(USUAL_PULSES / pulses)).argmin()])


def _pulses_at_speed(measured: float, rpm: float) -> float:
    pulses = _nearest_usual(measured)
    require(
        abs(measured - pulses) <= max(min(0.3, 0.2 * pulses), 0.01 * pulses),
        f"the tacho channel gives {measured:.1f} pulses a revolution at {rpm:g} r/min: "
        "set data.pulses to the true count",
    )
    return pulses


def _check_speed(speeds: np.ndarray, rpm: float | None, pulses: float) -> None:
    typical = float(np.median(speeds))
    found = f"at {pulses:g} pulses a revolution the tacho channel gives {typical:.0f} r/min"
    advice = "set data.pulses to the true count, and check data.strokes"
    if rpm:
        agrees = speeds.min() / RPM_TOLERANCE <= rpm <= speeds.max() * RPM_TOLERANCE
        require(agrees, f"{found}, not the stated {rpm:g}: {advice}")
    else:
        require(PLAUSIBLE_RPM[0] <= typical <= PLAUSIBLE_RPM[1], f"{found}: {advice}")
