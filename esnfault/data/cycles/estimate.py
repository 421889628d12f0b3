"""Cycle marks from the signal itself."""

import contextlib

import numpy as np

from esnfault import checks
from esnfault.data.cycles.envelopes import Envelopes, band_envelopes
from esnfault.data.cycles.period import MIN_CYCLES, find_repeat, repeating_lags
from esnfault.data.cycles.speed import cycle_rpm, cycle_samples, position_at
from esnfault.data.cycles.tracking import MAX_COASTING, follow, patterns_around
from esnfault.errors import EsnfaultError, require

RPM_RANGE = (300, 12_000)
PERIOD_RANGE = (128, 32_768)  # samples, when the rate is unknown
FRAMES_IN_SHORTEST = 32
HINT_TOLERANCE = 1.3
FRAMES_IN_HINTED = 192
MIN_UNAIDED_CYCLES = 4  # fewer repeats, with no speed to go by, may well be firings
SURVEY_CYCLES = 60  # each way, which is enough to tell a cycle from its parts and multiples
LEAD = 0.04  # of a cycle, from a mark to the loudest event
STOPPED = 0.2  # of the running engine's amplitude
ADVICE = "give a tacho channel or the rpm, or cut windows of a fixed length with data.window"
NO_PERIOD = f"the signal has no clear period: {ADVICE}"


def estimate_marks(
    samples: np.ndarray,
    sample_rate: float | None = None,
    *,
    strokes: int = 4,
    rpm_hint: float | None = None,
    previous: np.ndarray | None = None,
) -> np.ndarray:
    """The cycle marks of (channels, time) `samples`, from the rhythm of their band envelopes.

    A cycle is the shortest stretch after which the whole pattern repeats. It starts just
    before its loudest event. Raises `EsnfaultError` if there is no clear period, which
    takes five cycles, or three with a hint.

    Args:
        rpm_hint: the speed to within 30%, which needs `sample_rate`.
        previous: the marks before this block of a stream, counted from its first sample. The
            result starts with the last of them, and keeps their phase.
    """
    try:
        return _estimate(samples, sample_rate, strokes, rpm_hint, previous)
    except EsnfaultError:
        if not (rpm_hint and sample_rate) or previous is not None:
            raise
        # A faint cycle may show only through its firings, which the hint keeps out of the search.
        with contextlib.suppress(EsnfaultError):
            marks = _estimate(samples, sample_rate, strokes, None, None)
            ratio = np.median(cycle_rpm(marks, sample_rate, strokes)) / rpm_hint
            if 1 / HINT_TOLERANCE <= ratio <= HINT_TOLERANCE:
                return marks
        raise


def _estimate(
    samples: np.ndarray,
    sample_rate: float | None,
    strokes: int,
    rpm_hint: float | None,
    previous: np.ndarray | None,
) -> np.ndarray:
    samples = np.atleast_2d(samples)
    require(np.isfinite(samples).all(), "the signal holds values that are not numbers")
    length = samples.shape[1]
    known = np.asarray([] if previous is None else previous, np.float64)[-2:]
    shortest, longest, expected = _period_range(sample_rate, strokes, rpm_hint)
    if len(known) == 2:
        expected = known[1] - known[0]
        if length - known[1] < (MIN_CYCLES + 2) * expected:
            return np.arange(known[1], max(length - 1, known[1]) + 1e-6, expected)
    if expected:
        shortest, longest = expected / HINT_TOLERANCE, expected * HINT_TOLERANCE
    hop = max(int(shortest / (FRAMES_IN_HINTED if expected else FRAMES_IN_SHORTEST)), 2)
    require(length >= MIN_CYCLES * max(shortest, 8 * hop), NO_PERIOD)
    values = band_envelopes(samples, hop)
    require(values.size, NO_PERIOD)
    envelopes = Envelopes(values)
    # A block is taken up at its start, where the speed is known.
    seed = find_repeat(envelopes, shortest / hop, longest / hop, at_start=len(known) > 0)
    require(len(seed) >= MIN_CYCLES, NO_PERIOD)
    target = expected and expected / hop
    seed = _regrouped(envelopes, seed, shortest / hop, longest / hop, target)
    marks = follow(envelopes, seed)
    require(len(marks) >= MIN_CYCLES, NO_PERIOD)
    # A few cycles may not have told a firing from a cycle, or a cycle from two.
    middle = int(np.searchsorted(marks, seed.mean()))
    survey = marks[max(middle - SURVEY_CYCLES, 0) : middle + SURVEY_CYCLES]
    seed = _regrouped(envelopes, survey, shortest / hop, longest / hop, target)
    if abs(np.diff(seed).mean() / np.diff(survey).mean() - 1) > 0.05:
        marks = follow(envelopes, seed)
    require(len(marks) >= MIN_CYCLES, NO_PERIOD)
    cycle = float(np.median(np.diff(seed))) * hop
    require(expected or len(marks) > MIN_UNAIDED_CYCLES, NO_PERIOD)
    require(
        not expected or shortest <= cycle <= longest,
        f"the signal repeats every {cycle:.0f} samples, but its speed would make a cycle "
        f"{expected or 0:.0f}: check the rpm and data.strokes",
    )
    return _cut(samples, marks * hop, _start_phase(envelopes, marks), known)


def _period_range(
    sample_rate: float | None, strokes: int, rpm: float | None
) -> tuple[float, float, float | None]:
    """The shortest, the longest and the expected cycle, in samples."""
    if sample_rate is None:
        return *PERIOD_RANGE, None
    at_one_rpm = cycle_samples(1, checks.positive("the sample rate", sample_rate), strokes)
    expected = None if rpm is None else at_one_rpm / checks.positive("rpm", rpm)
    return max(at_one_rpm / RPM_RANGE[1], 32), at_one_rpm / RPM_RANGE[0], expected


def _regrouped(
    envelopes: Envelopes, marks: np.ndarray, shortest: float, longest: float, target: float | None
) -> np.ndarray:
    """Marks over the same stretch, at the shortest full repetition, or that nearest `target`."""
    unit = float(np.median(np.diff(marks)))
    lags = repeating_lags(envelopes, marks, 2 * longest / unit)
    lags = lags[lags >= shortest / unit / (2 if target else 1)]
    require(len(lags), NO_PERIOD)
    lag = lags[np.abs(np.log(lags * unit / (target or 1))).argmin()]
    regrouped = position_at(marks, np.arange(0, len(marks) - 0.9, lag))
    return regrouped if len(regrouped) >= MIN_CYCLES else marks


def _start_phase(envelopes: Envelopes, marks: np.ndarray) -> float:
    loudness = patterns_around(envelopes, marks).mean((0, 2))
    return float(loudness.argmax() / len(loudness) - 0.5 - LEAD) % 1


def _cut(samples: np.ndarray, marks: np.ndarray, phase: float, known: np.ndarray) -> np.ndarray:
    """The followed marks, moved to `phase` or to that of the `known` ones, and run to the ends."""
    last = samples.shape[1] - 1
    lengths = np.diff(marks)
    running = samples[:, int(max(marks[0], 0)) : int(marks[-1])].std(1, np.float64).max()
    for lost, rest, length in (
        (marks[0], samples[:, : int(max(marks[0] - lengths[0], 0))], lengths[0]),
        (marks[-1], samples[:, int(marks[-1] + lengths[-1]) :], lengths[-1]),
    ):
        # Before the start or after the stop there is little to hear, and nothing to cut.
        require(
            rest.shape[1] <= MAX_COASTING * length
            or rest.std(1, np.float64).max() < STOPPED * running,
            f"the signal has no clear period beyond sample {lost:.0f}: {ADVICE}",
        )
    marks = _continued(_continued(marks[::-1], 0)[::-1], last)
    if len(known) and marks[0] <= known[-1] + 1:
        grid = np.linspace(0, len(marks) - 1, 16 * len(marks))
        phase = float(np.interp(known[-1], position_at(marks, grid), grid))
        cut = position_at(marks, np.arange(phase + 1, len(marks) - 1))
        return np.r_[known[-1], cut[cut <= last]]
    require(not len(known), f"the signal has no clear period beyond sample 0: {ADVICE}")
    cut = position_at(marks, np.arange(phase, len(marks) - 1))
    return cut[(cut >= 0) & (cut <= last)]


def _continued(marks: np.ndarray, end: float) -> np.ndarray:
    """Add marks until one is past `end`, unless that is so far off that the engine had stopped."""
    recent = np.diff(marks[-4:])
    trend = (recent[-1] / recent[0]) ** (1 / (len(recent) - 1))
    more = marks[-1] + np.cumsum(recent[-1] * trend ** np.arange(1, MAX_COASTING + 3))
    is_past = (more - end) * recent[-1] > 0
    return np.r_[marks, more[: is_past.argmax() + 1]] if is_past.any() else marks
