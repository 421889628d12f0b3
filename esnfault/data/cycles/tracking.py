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
SEED_REACH = 10  # cycles
CLEAR_MATCH = 0.5
LOCK_CYCLES = 24
LEAST_LIKENESS = 0.02  # the correlation of neighbouring cycles, over so many


@dataclass(frozen=True)
class Pattern:
    template: np.ndarray  # (POINTS, bands)
    usual_match: float


def patterns_around(envelopes: Envelopes, marks: np.ndarray) -> np.ndarray:
    """(marks, POINTS, bands): the cycle that has each mark in its middle."""
    return envelopes.patterns(position_at(marks, np.arange(len(marks))[:, None] + AROUND_MARK))


def follow(envelopes: Envelopes, seed: np.ndarray) -> np.ndarray:
    """Marks from the middle of `seed` both ways, for as long as the pattern lasts."""
    middle = len(seed) // 2
    cycles = np.arange(len(seed) - 1) + 0.5 - middle
    near = np.abs(cycles) < SEED_REACH
    trend, period = np.exp(np.polyfit(cycles[near], np.log(np.diff(seed)[near]), 1))
    seed = _refined(envelopes, seed)
    patterns = patterns_around(envelopes, seed)
    template = patterns.mean(0)
    matches = _match(patterns, template - patterns / len(seed))[1]
    pattern = Pattern(template, float(np.median(matches)))
    earlier = _walk(envelopes, pattern, seed[middle], -period / trend**0.5, 1 / trend)
    later = _walk(envelopes, pattern, seed[middle], period * trend**0.5, trend)
    return _locked(envelopes, np.r_[earlier[::-1], seed[middle], later], len(earlier))


def _locked(envelopes: Envelopes, marks: np.ndarray, start: int) -> np.ndarray:
    """The run of marks around `start` whose cycles resemble their neighbours.

    Noise, too, matches a faint template at some shift, so the walk cannot tell that it is lost.
    """
    if len(marks) <= LOCK_CYCLES:
        return marks
    patterns = patterns_around(envelopes, marks)
    likeness = np.einsum("cpb,cpb->c", patterns[1:], patterns[:-1])
    means = np.convolve(likeness, np.full(LOCK_CYCLES, 1 / LOCK_CYCLES), "valid")
    lost = np.flatnonzero(means < LEAST_LIKENESS) + LOCK_CYCLES // 2
    return marks[lost[lost <= start].max(initial=0) : lost[lost > start].min(initial=len(marks))]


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
    envelopes: Envelopes, pattern: Pattern, mark: float, period: float, trend: float
) -> list[float]:
    """The marks after `mark`, or before it if `period` is negative.

    A critically damped filter follows phase, period and the period's trend. The fainter the
    pattern, the longer its memory.
    """
    template, usual = pattern.template, pattern.usual_match
    memory = min(max(0.85 - 1.1 * usual, 0.3), 0.75)
    least = min(usual, CLEAR_MATCH / 2)
    marks: list[float] = []
    matched = 0
    while 0 <= mark + period <= envelopes.frames:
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
            usual = max(usual + 0.02 * (score - usual), least)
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
    trust = (scores.clip(0) / CLEAR_MATCH).clip(max=1) ** 2
    return marks + trust * late * np.gradient(marks)
