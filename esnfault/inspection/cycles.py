"""A recording's cycles by the best means at hand, and an excerpt to draw them on."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.cycles import cycle_samples
from esnfault.data.cycles.boundaries import LOST_CYCLES
from esnfault.data.cycles.sources import CycleFinder, best_source
from esnfault.errors import EsnfaultError, require
from esnfault.io import Recording

ORIGINS = {
    "tacho": "from the tacho",
    "speeds": "from the speed channel",
    "rpm": "as stated",
    "signal": "estimated from the signal",
}
EXCERPT_CYCLES = 4
EXCERPT_WITHOUT_CYCLES = 8192
LONGEST_EXCERPT = 2**16
EXCERPT_CHANNELS = 12


@dataclass(frozen=True)
class Cycles:
    origin: str  # how they were found, in words that follow a speed or a period
    marks: np.ndarray


@dataclass(frozen=True)
class Excerpt:
    samples: np.ndarray  # (channels, time)
    start: int


def find_cycles(
    recording: Recording, rpm: float | None, strokes: int, pulses: float | None, may_estimate: bool
) -> tuple[Cycles | None, list[str]]:
    """The cycles from the best source that works, and what is wrong with the better ones."""
    rate, length, problems = recording.sample_rate, recording.samples.shape[1], []
    untried = {"tacho", *(("speeds", "rpm") if rate else ()), *(("signal",) * may_estimate)}
    while source := best_source(recording, rpm, untried):
        untried.remove(source)
        finder = CycleFinder(source, rate, rpm or recording.rpm, strokes, pulses)
        try:
            if source == "rpm" and finder.rpm and rate:
                period = cycle_samples(finder.rpm, rate, strokes)
                cycle = f"at {finder.rpm:g} r/min a cycle is {period:.0f} samples"
                require(2 <= period <= length + 1, f"{cycle}, and it has {length}")
            marks = finder.marks(finder.clues(recording))
            require(len(marks) > 1, f"there is no whole cycle {ORIGINS[source]}")
        except EsnfaultError as error:
            problems += [str(error)] * (source != "signal")
            continue
        silent = max(marks[0], length - marks[-1])
        if source == "tacho" and silent > LOST_CYCLES * np.median(np.diff(marks)):
            problems.append(f"its tacho channel has no pulses for {silent:.0f} samples")
        return Cycles(ORIGINS[source], marks), problems
    return None, problems


def take_excerpt(recording: Recording, cycles: Cycles | None) -> Excerpt:
    start, end = 0, EXCERPT_WITHOUT_CYCLES
    if cycles:
        shown = cycles.marks[: EXCERPT_CYCLES + 1]
        margin = min(0.1 * (shown[1] - shown[0]), EXCERPT_WITHOUT_CYCLES)
        start, end = max(int(shown[0] - margin), 0), int(shown[-1] + margin)
    end = min(end, start + LONGEST_EXCERPT)
    return Excerpt(recording.samples[:EXCERPT_CHANNELS, start:end].copy(), start)
