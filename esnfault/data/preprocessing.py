"""From a recording to a model's windows. Training and prediction share this one path."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch

from esnfault import limits
from esnfault.data import cycles
from esnfault.data.readers import Recording, unit_factor
from esnfault.data.resampling import band_limited, rate_ratio, resampled
from esnfault.errors import require

# Rates worked out from a rounded time column differ by this share and still mean the same.
RATE_TOLERANCE = 1e-3
LONGEST_SEARCH = 4 * limits.MAX_WINDOW


class Windows(NamedTuple):
    """Consecutive windows of one recording."""

    samples: torch.Tensor  # (channels, total), back to back
    lengths: torch.Tensor
    marks: np.ndarray  # where each starts and the last ends, in samples at the model's rate


@dataclass(frozen=True)
class Preprocessing:
    """How a model's recordings are picked, resampled and cut. It is saved with the model."""

    channels: tuple[str, ...]
    units: tuple[str | None, ...]
    sample_rate: float | None = None
    lowest_rate: float | None = None  # among the training files, if below `sample_rate`
    band_limited: bool = False
    window: int | None = None
    cycles_from: str | None = None  # rpm, tacho or signal, where there is no `window`
    strokes: int = 4
    tacho: str | None = None
    pulses: float | None = None
    missing_teeth: int | None = None
    angle_points: int | None = None

    def describe(self) -> str:
        rate = f" at {self.sample_rate:g} Hz" if self.sample_rate else ""
        if self.window:
            return f"windows of {self.window} samples{rate}"
        angle = (
            f", resampled to {self.angle_points} points of crank angle" if self.angle_points else ""
        )
        source = "stated speed" if self.cycles_from == "rpm" else self.cycles_from
        return f"engine cycles{rate}, cut by the {source}{angle}"

    def cut(self, blocks: Iterable[Recording], rpm: float | None = None) -> Iterator[Windows]:
        """The windows of one recording, given as consecutive blocks. `rpm` overrides the file's."""
        stream = iter(blocks)
        first = next(stream)
        ratio = self._ratio(first.sample_rate)
        for_samples, for_marks = _in_step(itertools.chain([first], stream))
        samples = resampled(map(self._in_own_units, for_samples), ratio)
        if self.band_limited and self.sample_rate:
            samples = band_limited(
                samples, (self.lowest_rate or self.sample_rate) / self.sample_rate
            )
        marks = self._marks(for_marks, first, float(ratio), rpm)

        held, held_from = np.empty((len(self.channels), 0), np.float32), 0
        pending, count = np.empty(0), 0
        for more_samples, more_marks in itertools.zip_longest(samples, marks):
            held = np.hstack([held, more_samples]) if held.shape[1] else more_samples
            if more_marks is not None:
                pending = np.concatenate([pending, more_marks])
            ready = pending[np.rint(pending) <= held_from + held.shape[1]]
            if len(ready) > 1:
                yield self._windows(held, ready, held_from)
                count += len(ready) - 1
                pending = pending[len(ready) - 1 :]
                done = int(pending[0]) - held_from
                held, held_from = held[:, done:], held_from + done
        unit = f"window of {self.window} samples" if self.window else "engine cycle"
        require(count, f"its {held.shape[1]} samples are shorter than one {unit}")

    def _ratio(self, rate: float | None) -> Fraction:
        if self.sample_rate is None:
            return Fraction(1)
        require(rate, "states no sample rate: give it with --sample-rate HZ")
        assert rate is not None
        needed = self.lowest_rate or self.sample_rate
        require(
            rate >= needed * (1 - RATE_TOLERANCE),
            f"its sample rate, {rate:g} Hz, is too low for a model trained at {needed:g} Hz",
        )
        if abs(rate / self.sample_rate - 1) <= RATE_TOLERANCE:
            return Fraction(1)
        return rate_ratio(rate, self.sample_rate)

    def _in_own_units(self, block: Recording) -> np.ndarray:
        require(
            len(block.channels) == len(self.channels),
            f"has {len(block.channels)} channels, but the model takes {len(self.channels)}",
        )
        factors = [
            unit_factor(declared, own) if declared and own and declared != own else 1.0
            for declared, own in zip(block.units, self.units, strict=True)
        ]
        samples = block.samples if set(factors) == {1.0} else block.samples * np.c_[factors]
        return np.require(samples, np.float32, ["C", "W"])

    def _marks(
        self, blocks: Iterator[Recording], first: Recording, ratio: float, rpm: float | None
    ) -> Iterator[np.ndarray]:
        """For each block, the boundaries that it adds, in samples at the model's rate."""
        if self.window:
            return _even_marks(blocks, ratio, self.window)
        speed = rpm or first.rpm
        if self.cycles_from == "signal" or (
            self.cycles_from == "tacho" and first.tacho is not None
        ):
            return (marks * ratio for marks in self._found_marks(blocks, speed))
        require(speed, "the model was trained on engine cycles: give the speed with --rpm N")
        assert speed is not None and self.sample_rate is not None
        period = cycles.cycle_samples(speed, self.sample_rate, self.strokes)
        require(
            2 <= period <= limits.MAX_WINDOW,
            f"at {speed:g} r/min a cycle is {period:.0f} samples, outside 2 to {limits.MAX_WINDOW}",
        )
        return _even_marks(blocks, ratio, period)

    def _found_marks(self, blocks: Iterator[Recording], rpm: float | None) -> Iterator[np.ndarray]:
        """Marks at the file's own rate. Each search goes on from the last mark found."""
        held, held_from, previous = None, 0, None
        for block in blocks:
            clue = block.samples if self.cycles_from == "signal" else np.atleast_2d(block.tacho)
            held = clue if held is None else np.hstack([held, clue])
            marks = self._search(held, block.sample_rate, rpm, previous)
            if len(marks) < 2:
                require(
                    held.shape[1] <= LONGEST_SEARCH,
                    f"no engine cycle ends within {LONGEST_SEARCH} samples of sample {held_from}",
                )
                yield np.empty(0)
                continue
            require(
                np.diff(marks).max() <= limits.MAX_WINDOW,
                f"an engine cycle is above the limit of {limits.MAX_WINDOW} samples",
            )
            yield held_from + (marks if previous is None else marks[1:])
            done = int(marks[-1])
            held, held_from, previous = held[:, done:], held_from + done, marks[-2:] - done

    def _search(
        self, clue: np.ndarray, rate: float | None, rpm: float | None, previous: np.ndarray | None
    ) -> np.ndarray:
        if self.cycles_from == "signal":
            return cycles.estimate_marks(
                clue, rate, strokes=self.strokes, rpm_hint=rpm, previous=previous
            )
        return cycles.marks_from_tacho(
            clue[0],
            strokes=self.strokes,
            pulses=self.pulses,
            missing=self.missing_teeth,
            sample_rate=rate,
            rpm=rpm,
            previous=previous,
        )

    def _windows(self, held: np.ndarray, marks: np.ndarray, held_from: int) -> Windows:
        if self.angle_points:
            turned = cycles.to_crank_angle(held, marks - held_from, self.angle_points)
            samples = torch.from_numpy(turned).float().transpose(0, 1).flatten(1)
            return Windows(samples, torch.full((len(turned),), self.angle_points), marks)
        edges = np.rint(marks).astype(np.int64) - held_from
        samples = torch.from_numpy(held[:, edges[0] : edges[-1]])
        return Windows(samples, torch.from_numpy(np.diff(edges)), marks)


def _in_step(blocks: Iterator[Recording]) -> tuple[Iterator[Recording], Iterator[Recording]]:
    """Two views of a stream, the second read after the first. `tee` would hold dozens of blocks."""
    waiting: list[Recording] = []

    def leader() -> Iterator[Recording]:
        for block in blocks:
            waiting.append(block)
            yield block

    def follower() -> Iterator[Recording]:
        while waiting:
            yield waiting.pop(0)

    return leader(), follower()


def _even_marks(blocks: Iterator[Recording], ratio: float, period: float) -> Iterator[np.ndarray]:
    seen, made = 0, 0
    for block in blocks:
        seen += block.samples.shape[1]
        count = int((seen * ratio + 1) / period) + 1
        yield np.arange(made, count) * period
        made = count
