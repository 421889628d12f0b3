"""Following a repeating pattern through a recording, one cycle after another."""

import numpy as np

from esnfault.data.cycles.envelopes import Envelopes
from esnfault.data.cycles.speed import position_at

POINTS = 256
AROUND_MARK = np.linspace(-0.5, 0.5, POINTS + 1)
REACH = 12  # points either way: less than half the firing interval of eight cylinders
# How much of a mark's surprise goes into the period, and into its change from cycle to cycle.
PERIOD_GAIN, TREND_GAIN = 0.7, 0.15
TEMPLATE_GAIN = 0.1  # the pattern changes with speed and load
WEAK_MATCH = 0.4  # of the usual match
MAX_COASTING = 8  # cycles


def patterns_around(envelopes: Envelopes, marks: np.ndarray) -> np.ndarray:
    """(marks, POINTS, bands): the cycle that has each mark in its middle."""
    return envelopes.patterns(position_at(marks, np.arange(len(marks))[:, None] + AROUND_MARK))


def _match(patterns: np.ndarray, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many cycles late each of (..., POINTS, bands) patterns is, and how well it matches."""
    products = np.fft.rfft(patterns, axis=-2) * np.fft.rfft(template, axis=-2).conj()
    scores = np.fft.irfft(products.sum(-1))[..., np.arange(-REACH - 1, REACH + 2)]
    best = scores[..., 1:-1].argmax(-1)
    around = np.take_along_axis(scores, best[..., None] + np.arange(3), -1)
    before, here, after = np.moveaxis(around, -1, 0)
    shift = (after - before) / np.maximum(2 * (2 * here - before - after), 1e-12)
    return (best - REACH + shift.clip(-1, 1)) / POINTS, here / np.linalg.norm(template)


def follow(envelopes: Envelopes, seed: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Extend the marks of `seed` both ways, until the pattern ends or by `limit` cycles."""
    seed = refine(envelopes, seed)
    patterns = patterns_around(envelopes, seed)
    template = patterns.mean(0)
    usual = float(np.median([_match(p, template - p / len(seed))[1] for p in patterns]))
    middle = len(seed) // 2
    lengths = np.diff(seed)
    trend = (lengths[-1] / lengths[0]) ** (1 / max(len(lengths) - 1, 1))
    period = (seed[-1] - seed[0]) / len(lengths)
    earlier = _walk(envelopes, template, usual, seed[middle], -period, 1 / trend, limit)
    later = _walk(envelopes, template, usual, seed[middle], period, trend, limit)
    marks = np.r_[earlier[::-1], seed[middle], later]
    return refine(envelopes, marks) if len(marks) > 2 else marks


def _walk(
    envelopes: Envelopes,
    template: np.ndarray,
    usual: float,
    mark: float,
    period: float,
    trend: float,
    limit: float,
) -> list[float]:
    """The marks after `mark`, or before it if `period` is negative."""
    marks: list[float] = []
    matched = 0
    while 0 <= mark + period <= envelopes.frames and len(marks) < limit:
        mark += period
        length = abs(period) * trend**0.5
        pattern = envelopes.patterns(mark + AROUND_MARK * length)
        late, score = map(float, _match(pattern, template))
        if score > WEAK_MATCH * usual:
            mark += late * length
            surprise = late * length / period
            period *= 1 + PERIOD_GAIN * surprise
            trend *= 1 + TREND_GAIN * surprise
            aligned = envelopes.patterns(mark + AROUND_MARK * abs(period) * trend**0.5)
            template = template + TEMPLATE_GAIN * (aligned - template)
            usual += TEMPLATE_GAIN / 4 * (score - usual)
            matched = len(marks) + 1
        marks.append(mark)
        period *= trend
        if len(marks) - matched > MAX_COASTING or abs(period) < POINTS / 32:
            break
    return marks[:matched]


def refine(envelopes: Envelopes, marks: np.ndarray) -> np.ndarray:
    """Move each mark to where its cycle best matches the mean cycle, as far as it is trusted."""
    patterns = patterns_around(envelopes, marks)
    late, scores = _match(patterns, patterns.mean(0))
    is_trusted = scores > WEAK_MATCH * np.median(scores)
    return marks + np.where(is_trusted, late, 0) * np.gradient(marks)
