"""Cycle marks from the signal itself."""

import numpy as np

from esnfault import checks
from esnfault.data.cycles.envelopes import Envelopes, band_envelopes
from esnfault.data.cycles.period import MIN_CYCLES, autocorrelation, find_repeat, peaks
from esnfault.data.cycles.speed import position_at, revolutions_per_cycle
from esnfault.data.cycles.tracking import MAX_COASTING, follow, patterns_around
from esnfault.errors import EsnfaultError, require

RPM_RANGE = (300, 12_000)
PERIOD_RANGE = (128, 32_768)  # samples, when the rate is unknown
FRAMES_IN_SHORTEST = 32
HINT_TOLERANCE = 1.3
FRAMES_IN_HINTED = 192
SURVEY_CYCLES = 40  # each way: enough to tell a cycle from its parts and multiples
SURVEY_POINTS = 256
NO_PERIOD = (
    "the signal has no clear period: give a tacho channel or the rpm, or cut windows of a fixed "
    "length with data.window"
)


def estimate_marks(
    samples: np.ndarray,
    sample_rate: float | None = None,
    *,
    strokes: int = 4,
    rpm_hint: float | None = None,
    previous: np.ndarray | None = None,
) -> np.ndarray:
    """The cycle marks of (channels, time) `samples`, from the rhythm of their band envelopes.

    A cycle is the shortest stretch after which the whole pattern repeats. It starts at the quiet
    moment before its loudest event. Raises `EsnfaultError` if there is no clear period, which
    takes at least three cycles.

    Args:
        rpm_hint: the speed to within 30%, which needs `sample_rate`.
        previous: the marks before this block of a stream, counted from its first sample. The
            result starts with the last of them, and keeps their phase.
    """
    samples = np.atleast_2d(samples)
    require(np.isfinite(samples).all(), "the signal holds values that are not numbers")
    length = samples.shape[1]
    known = np.asarray([] if previous is None else previous, np.float64)[-2:]
    shortest, longest, expected = _period_range(sample_rate, strokes, rpm_hint)
    if len(known) == 2:
        expected = known[1] - known[0]
        if length - known[1] < 2 * MIN_CYCLES * expected:
            return np.arange(known[1], max(length - 1, known[1]) + 1e-6, expected)
    if expected:
        shortest, longest = expected / HINT_TOLERANCE, expected * HINT_TOLERANCE
    hop = max(int(shortest / (FRAMES_IN_HINTED if expected else FRAMES_IN_SHORTEST)), 2)
    require(length >= MIN_CYCLES * max(shortest, 8 * hop), NO_PERIOD)
    values = band_envelopes(samples, hop)
    require(values.size, NO_PERIOD)
    envelopes = Envelopes(values)
    repeat = find_repeat(envelopes, shortest / hop, longest / hop)
    if repeat is None:
        raise EsnfaultError(NO_PERIOD)
    survey = follow(envelopes, repeat.marks, SURVEY_CYCLES)
    require(len(survey) >= MIN_CYCLES, NO_PERIOD)
    seed = _whole_cycles(envelopes, survey, shortest / hop, longest / hop)
    marks = follow(envelopes, seed)
    require(len(marks) >= MIN_CYCLES, NO_PERIOD)
    return _cut(envelopes, marks, hop, length, known)


def _period_range(
    sample_rate: float | None, strokes: int, rpm: float | None
) -> tuple[float, float, float | None]:
    """The shortest, the longest and the expected cycle, in samples."""
    revolutions = revolutions_per_cycle(strokes)
    if sample_rate is None:
        return *PERIOD_RANGE, None
    at_one_rpm = 60 * revolutions * checks.positive("the sample rate", sample_rate)
    expected = None if rpm is None else at_one_rpm / checks.positive("rpm", rpm)
    return max(at_one_rpm / RPM_RANGE[1], 32), at_one_rpm / RPM_RANGE[0], expected


def _whole_cycles(
    envelopes: Envelopes, survey: np.ndarray, shortest: float, longest: float
) -> np.ndarray:
    count = len(survey) - 1
    period = float(np.median(np.diff(survey)))
    points = int(min(SURVEY_POINTS, period))
    values = envelopes.between(position_at(survey, np.arange(count * points + 1) / points))
    reach = min(longest / period * points, len(values) / 2.5)
    correlation, noise = autocorrelation(values, int(reach))
    lags, heights = peaks(correlation[: int(reach) + 3])
    heights[lags < shortest / period * points - 1] = -1
    best = heights.max()
    good = (heights >= 0.85 * best) & (1 - heights <= 1.2 * (1 - best) + 0.005)
    ratio = lags[good.argmax()] / points
    phases = np.arange(0, count + 1e-6, ratio)
    middle = len(phases) // 2
    return position_at(survey, phases[max(middle - 6, 0) : middle + 7])


def _cut(
    envelopes: Envelopes, marks: np.ndarray, hop: int, length: int, known: np.ndarray
) -> np.ndarray:
    loudness = patterns_around(envelopes, marks).mean((0, 2))
    phase = (loudness.argmax() / len(loudness) - 0.5 - 0.04) % 1
    marks = marks * hop
    if len(known):
        grid = np.arange(-MAX_COASTING, len(marks), 1 / 64)
        phase = np.interp(known[-1], position_at(marks, grid), grid) % 1
    cut = position_at(marks, np.arange(-2, len(marks) + 1) + phase)
    if len(known):
        cut = np.r_[known[-1], cut[cut > known[-1] + (marks[1] - marks[0]) / 2]]
        return cut[cut <= length - 1]
    return cut[(cut >= 0) & (cut <= length - 1)]
