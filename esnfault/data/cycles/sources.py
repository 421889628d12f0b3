"""The one choice of what tells a recording's cycles: its tacho, its speed or its signal."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from esnfault.data.cycles.estimate import estimate_marks
from esnfault.data.cycles.speed import cycle_rpm, cycle_samples, marks_from_speeds
from esnfault.data.cycles.tacho import marks_from_tacho
from esnfault.errors import EsnfaultError
from esnfault.io import Recording

# What each value of `data.cycles_from` may use. `speeds` is a channel, and `rpm` one number.
SOURCES = {
    "tacho": ("tacho", "speeds", "rpm"),
    "rpm": ("speeds", "rpm"),
    "signal": ("signal",),
}


def best_source(recording: Recording, stated: float | None, among: Collection[str]) -> str | None:
    """The best of these sources that the recording has. A stated speed overrides the file's own."""
    tacho = recording.tacho
    has = {
        "tacho": tacho is not None and not (stated and np.ptp(tacho) == 0),
        "speeds": not stated and recording.sample_rate and recording.speeds is not None,
        "rpm": stated or recording.rpm,
        "signal": True,
    }
    return next((source for source, is_there in has.items() if is_there and source in among), None)


class CycleFinder(NamedTuple):
    """Finds the cycles of one recording by one source, in the recording's own samples."""

    source: str
    sample_rate: float | None
    rpm: float | None
    strokes: int = 4
    pulses: float | None = None
    missing_teeth: int | None = None

    def clues(self, block: Recording) -> np.ndarray:
        """The (rows, time) part of a block that `marks` reads."""
        channel = {"tacho": block.tacho, "speeds": block.speeds}.get(self.source)
        return block.samples if channel is None else channel[None]

    def marks(self, clues: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
        rate = self.sample_rate
        if self.source == "signal":
            return estimate_marks(
                clues, rate, strokes=self.strokes, rpm_hint=self.rpm, previous=previous
            )
        if self.source == "tacho":
            return marks_from_tacho(
                clues[0],
                strokes=self.strokes,
                pulses=self.pulses,
                missing=self.missing_teeth,
                sample_rate=rate,
                rpm=self.rpm,
                previous=previous,
            )
        assert rate is not None
        if self.source == "speeds":
            return marks_from_speeds(clues[0], rate, self.strokes, previous)
        assert self.rpm is not None
        return np.arange(0, clues.shape[1] + 1, cycle_samples(self.rpm, rate, self.strokes))

    def speeds(self, block: Recording) -> np.ndarray | float:
        """The speed in r/min at each sample of a block, or one for all: NaN if nothing tells it."""
        if self.source == "speeds" and block.speeds is not None:
            return block.speeds
        if self.source == "tacho" and self.sample_rate:
            try:
                marks = self.marks(self.clues(block))
            except EsnfaultError:
                marks = np.empty(0)
            if len(marks) > 1:
                middles, times = (marks[:-1] + marks[1:]) / 2, np.arange(block.samples.shape[1])
                return np.interp(times, middles, cycle_rpm(marks, self.sample_rate, self.strokes))
        return self.rpm or np.nan
