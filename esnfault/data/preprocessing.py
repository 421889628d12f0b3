"""From a recording to a model's windows. Training and prediction share this one path."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch

from esnfault import limits
from esnfault.data import cycles
from esnfault.data.cycles.boundaries import Marks, even_marks, found_marks
from esnfault.data.cycles.sources import SOURCES, CycleFinder, best_source
from esnfault.data.measurement import Meter
from esnfault.data.quality import clipped_samples
from esnfault.data.resampling import band_limited, rate_ratio, resampled
from esnfault.data.tracks import Track
from esnfault.errors import require
from esnfault.io import Recording, unit_factor
from esnfault.text import some

# Rates worked out from a rounded time column differ by this share and still mean the same.
RATE_TOLERANCE = 1e-3
# A stated speed this many times beyond all the others is taken for a slip of the hand.
FARTHEST_SPEED = 4


class Windows(NamedTuple):
    """Consecutive windows of one recording."""

    samples: torch.Tensor  # (channels, total), back to back
    lengths: torch.Tensor
    measured: dict[str, np.ndarray]  # the fields of `Context` that the recording itself gives
    is_lost: np.ndarray  # for each: it only fills a stretch in which no engine cycle was found


@dataclass(frozen=True)
class Preprocessing:
    """How a model's recordings are picked, resampled and cut. It is saved with the model."""

    channels: tuple[str, ...]
    units: tuple[str | None, ...]
    sample_rate: float | None = None
    lowest_rate: float | None = None  # among the training files, if below `sample_rate`
    band_limited: bool = False
    window: int | None = None
    shortest: int | None = None  # a recording from this length up to `window` is one window
    cycles_from: str | None = None  # rpm, tacho or signal, where there is no `window`
    strokes: int = 4
    tacho: str | None = None
    pulses: float | None = None
    missing_teeth: int | None = None
    angle_points: int | None = None
    cycle_lengths: tuple[float, ...] | None = None  # the shortest and longest, once trained

    def describe(self) -> str:
        rate = f" at {self.sample_rate:g} Hz" if self.sample_rate else ""
        if self.channels != ("1",):
            names = some(self.channels, 16)
            rate += f" from channel{'s' * (len(self.channels) > 1)} {names}"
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
        finder, speeds, clipping = self._finder(first, rpm), Track(), Track()

        def measuring(block: Recording) -> Recording:
            # Resampling would round off the flat tops that show clipping.
            length = block.samples.shape[1] * float(ratio)
            clipped = clipped_samples(block.samples).any(0)
            clipping.add(clipped if clipped.any() else 0, length)
            speeds.add(finder.speeds(block) if self.window else finder.rpm or np.nan, length)
            return block

        for_samples, for_marks = _in_step(map(measuring, itertools.chain([first], stream)))
        samples = resampled(map(self._in_own_units, for_samples), ratio)
        if self.band_limited and self.sample_rate:
            samples = band_limited(
                samples, (self.lowest_rate or self.sample_rate) / self.sample_rate
            )
        marks = self._marks(for_marks, finder, float(ratio))

        held, held_from = np.empty((len(self.channels), 0), np.float32), 0
        pending, count = Marks(np.empty(0), np.empty(0, bool)), 0
        for more_samples, more_marks in itertools.zip_longest(samples, marks):
            held = np.hstack([held, more_samples]) if held.shape[1] else more_samples
            if more_marks is not None:
                pending = Marks(*map(np.concatenate, zip(pending, more_marks, strict=True)))
            ready = int((np.rint(pending.positions) <= held_from + held.shape[1]).sum())
            if ready > 1:
                whole = Marks(*(each[:ready] for each in pending))
                yield self._windows(held, whole, held_from, speeds, clipping)
                count += ready - 1
                pending = Marks(*(each[ready - 1 :] for each in pending))
                done = int(pending.positions[0]) - held_from
                held, held_from = held[:, done:], held_from + done
        if not count:
            least = self.shortest or self.window
            unit = f"window of {least} samples" if least else "engine cycle"
            require(
                least and held.shape[1] >= least,
                f"its {held.shape[1]} samples are shorter than one {unit}",
            )
            whole = Marks(np.array([0.0, held.shape[1]]), np.zeros(2, bool))
            yield self._windows(held, whole, 0, speeds, clipping)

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

    def meter(self, first: Recording, rpm: float | None = None) -> Meter:
        """To measure a recording in the model's units, given its first block."""
        seen = first if self.sample_rate else replace(first, sample_rate=None)
        return Meter(seen, rpm, self._unit_factors(first))

    def _in_own_units(self, block: Recording) -> np.ndarray:
        factors = self._unit_factors(block)
        samples = block.samples if set(factors) == {1.0} else block.samples * np.c_[factors]
        return np.require(samples, np.float32, ["C", "W"])

    def _unit_factors(self, block: Recording) -> list[float]:
        require(
            len(block.channels) == len(self.channels),
            f"has {len(block.channels)} channels, but the model takes {len(self.channels)}",
        )
        return [
            unit_factor(declared, own) if declared and own and declared != own else 1.0
            for declared, own in zip(block.units, self.units, strict=True)
        ]

    def _finder(self, first: Recording, rpm: float | None) -> CycleFinder:
        source = best_source(first, rpm, SOURCES[self.cycles_from or "tacho"]) or "rpm"
        engine = self.strokes, self.pulses, self.missing_teeth
        return CycleFinder(source, first.sample_rate, rpm or first.rpm, *engine)

    def _marks(
        self, blocks: Iterator[Recording], finder: CycleFinder, ratio: float
    ) -> Iterator[Marks]:
        """For each block, the boundaries that it adds, in samples at the model's rate."""
        if self.window or finder.source == "rpm":
            sizes = (block.samples.shape[1] * ratio for block in blocks)
            if self.window and self.cycle_lengths and finder.rpm:
                self._period(finder.rpm)  # refuses a speed far from those of training
            return even_marks(sizes, self.window or self._period(finder.rpm))
        usual = statistics.fmean(self.cycle_lengths) / ratio if self.cycle_lengths else None
        found = found_marks(map(finder.clues, blocks), finder.marks, usual)
        return (Marks(each.positions * ratio, each.is_lost) for each in found)

    def _period(self, rpm: float | None) -> float:
        require(rpm, "the model was trained on engine cycles: give the speed with --rpm N")
        require(self.sample_rate, "has no tacho, and without a sample rate a speed is no help")
        assert rpm is not None and self.sample_rate is not None
        period = cycles.cycle_samples(rpm, self.sample_rate, self.strokes)
        require(
            2 <= period <= limits.MAX_WINDOW,
            f"at {rpm:g} r/min a cycle is {period:.0f} samples, outside 2 to {limits.MAX_WINDOW}",
        )
        if self.cycle_lengths:
            speeds = [rpm * period / length for length in self.cycle_lengths]
            require(
                min(speeds) / FARTHEST_SPEED <= rpm <= max(speeds) * FARTHEST_SPEED,
                f"{rpm:g} r/min is far from the {min(speeds):.0f} to {max(speeds):.0f} r/min "
                "that the model was trained on: check the speed",
            )
        return period

    def _windows(
        self, held: np.ndarray, marks: Marks, held_from: int, speeds: Track, clipping: Track
    ) -> Windows:
        positions = marks.positions - held_from
        if self.angle_points:
            turned = cycles.to_crank_angle(held, positions, self.angle_points)
            samples = torch.from_numpy(turned).float().transpose(0, 1).flatten(1)
            lengths = torch.full((len(turned),), self.angle_points)
        else:
            edges = np.rint(marks.positions).astype(np.int64) - held_from
            samples = torch.from_numpy(held[:, edges[0] : edges[-1]])
            lengths = torch.from_numpy(np.diff(edges))
        spans, rate = np.diff(marks.positions), self.sample_rate
        halves = np.interp(
            np.arange(2 * len(spans) + 1) / 2, np.arange(len(spans) + 1), marks.positions
        )
        early, late = speeds.means(halves).reshape(-1, 2).T
        rpm = (early + late) / 2
        if rate and not self.window:
            rpm = cycles.cycle_rpm(marks.positions, rate, self.strokes) * ~marks.is_lost[1:]
        measured = {
            "rpm": np.where(rpm > 0, rpm.round(6), np.nan),
            "acceleration": (late - early).round(3) * 2 / spans * (rate or np.nan),
            "sample_rate": (self.angle_points or spans) / spans * (rate or np.nan),
            "time": marks.positions[:-1] / (rate or 1),
            "duration": spans / (rate or 1),
            "clipped": clipping.means(marks.positions),
        }
        return Windows(samples, lengths, measured, marks.is_lost[1:])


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
