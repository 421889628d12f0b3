"""A recording's cycles by the best means at hand, and an excerpt to draw them on."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.cycles import cycle_samples, estimate_marks, marks_from_tacho
from esnfault.data.cycles.boundaries import LOST_CYCLES
from esnfault.errors import EsnfaultError
from esnfault.io import Recording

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
    recording: Recording, strokes: int, pulses: float | None, may_estimate: bool
) -> tuple[Cycles | None, list[str]]:
    """The cycles, from the tacho, else the stated speed, else the signal; and any problem met."""
    rate, rpm, problems = recording.sample_rate, recording.rpm, []
    if recording.tacho is not None:
        try:
            marks = marks_from_tacho(
                recording.tacho, strokes=strokes, pulses=pulses, sample_rate=rate, rpm=rpm
            )
            if len(marks) > 1:
                silent = max(marks[0], len(recording.tacho) - marks[-1])
                if silent > LOST_CYCLES * np.median(np.diff(marks)):
                    problems.append(f"its tacho channel has no pulses for {silent:.0f} samples")
                return Cycles("from the tacho", marks), problems
            problems.append("its tacho channel marks no whole cycle")
        except EsnfaultError as error:
            problems.append(str(error).replace("data.pulses", "--pulses (data.pulses in training)"))
    if rate and rpm:
        period, length = cycle_samples(rpm, rate, strokes), recording.samples.shape[1]
        if 2 <= period <= length + 1:
            return Cycles("as stated", np.arange(0, length + 1, period)), problems
        problems.append(f"at {rpm:g} r/min a cycle is {period:.0f} samples, and it has {length}")
    elif may_estimate:
        try:
            marks = estimate_marks(recording.samples, rate, strokes=strokes)
        except EsnfaultError:
            return None, problems
        if len(marks) > 1:
            return Cycles("estimated from the signal", marks), problems
    return None, problems


def take_excerpt(recording: Recording, cycles: Cycles | None) -> Excerpt:
    start, end = 0, EXCERPT_WITHOUT_CYCLES
    if cycles:
        shown = cycles.marks[: EXCERPT_CYCLES + 1]
        margin = min(0.1 * (shown[1] - shown[0]), EXCERPT_WITHOUT_CYCLES)
        start, end = max(int(shown[0] - margin), 0), int(shown[-1] + margin)
    end = min(end, start + LONGEST_EXCERPT)
    return Excerpt(recording.samples[:EXCERPT_CHANNELS, start:end].copy(), start)
