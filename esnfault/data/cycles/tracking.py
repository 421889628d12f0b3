"""Following a repeating pattern through a recording, one cycle after another."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.cycles.envelopes import Envelopes
from esnfault.data.cycles.speed import position_at

POINTS = 256
AROUND_MARK = np.linspace(-0.5, 0.5, POINTS + 1)
SHIFTS = np.arange(-13, 14)  # points: less than half the firing interval of eight cylinders
# What a far shift must gain in correlation. It steadies a faint pattern and leaves a clear one be.
SHIFT_COST = 0.15 * (SHIFTS / SHIFTS[-1]) ** 2
WEAK_MATCH = 0.4  # of the usual match
MAX_COASTING = 8  # cycles without a match
SHORTEST = 8  # frames


@dataclass(frozen=True)
class Pattern:
    template: np.ndarray  # (POINTS, bands)
    usual_match: float


def patterns_around(envelopes: Envelopes, marks: np.ndarray) -> np.ndarray:
    """(marks, POINTS, bands): the cycle that has each mark in its middle."""
    return envelopes.patterns(position_at(marks, np.arange(len(marks))[:, None] + AROUND_MARK))


def follow(envelopes: Envelopes, seed: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Marks from the middle of `seed` both ways, until the pattern ends or for `limit` cycles."""
    middle = len(seed) // 2
    lengths = np.diff(seed)[max(middle - 4, 0) : middle + 4]
    period = float(lengths.mean())
    trend = float(lengths[-1] / lengths[0]) ** (1 / max(len(lengths) - 1, 1))
    seed = _refined(envelopes, seed)
    patterns = patterns_around(envelopes, seed)
    template = patterns.mean(0)
    matches = _match(patterns, template - patterns / len(seed))[1]
    pattern = Pattern(template, float(np.median(matches)))
    earlier = _walk(envelopes, pattern, seed[middle], -period / trend**0.5, 1 / trend, limit)
    later = _walk(envelopes, pattern, seed[middle], period * trend**0.5, trend, limit)
    return np.r_[earlier[::-1], seed[middle], later]


def _match(patterns: np.ndarray, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many cycles late each of (..., POINTS, bands) patterns is, and how well it matches."""
    products = np.fft.rfft(patterns, axis=-2) * np.fft.rfft(template, axis=-2).conj()
    size = np.linalg.norm(template, axis=(-2, -1)).clip(1e-9)
    scores = np.fft.irfft(products.sum(-1))[..., SHIFTS] / size[..., None]
    best = (scores - SHIFT_COST)[..., 1:-1].argmax(-1)
    around = np.take_along_axis(scores, best[..., None] + np.arange(3), -1)
    before, here, after = np.moveaxis(around, -1, 0)
    between = (after - before) / np.maximum(2 * (2 * here - before - after), 1e-12)
    return (SHIFTS[best + 1] + between.clip(-1, 1)) / POINTS, here


def _walk(
    envelopes: Envelopes, pattern: Pattern, mark: float, period: float, trend: float, limit: float
) -> list[float]:
    """The marks after `mark`, or before it if `period` is negative.

    A critically damped filter follows phase, period and the period's trend. The fainter the
    pattern, the longer its memory.
    """
    template, usual = pattern.template, pattern.usual_match
    memory = min(max(0.85 - 1.1 * usual, 0.3), 0.75)
    marks: list[float] = []
    matched = 0
    while 0 <= mark + period <= envelopes.frames and len(marks) < limit:
        mark += period
        length = abs(period) * trend**0.5
        late, score = map(float, _match(envelopes.patterns(mark + AROUND_MARK * length), template))
        if score > WEAK_MATCH * usual:
            surprise = late * length / period
            mark += (1 - memory**3) * late * length
            period *= 1 + (1 - memory) ** 2 * (2 + memory) * surprise
            trend *= 1 + (1 - memory) ** 3 * surprise
            # The pattern itself changes with speed and load.
            aligned = envelopes.patterns(mark + AROUND_MARK * abs(period) * trend**0.5)
            template = template + 0.15 * usual * (aligned - template)
            usual += 0.02 * (score - usual)
            matched = len(marks) + 1
        marks.append(mark)
        period *= trend
        if len(marks) - matched > MAX_COASTING or abs(period) < SHORTEST:
            break
    return marks[:matched]


def _refined(envelopes: Envelopes, marks: np.ndarray) -> np.ndarray:
    """Move each mark to where its cycle best matches the mean of the others."""
    patterns = patterns_around(envelopes, marks)
    late, scores = _match(patterns, patterns.sum(0) - patterns)
    is_trusted = scores > WEAK_MATCH * np.median(scores)
    return marks + np.where(is_trusted, late, 0) * np.gradient(marks)
