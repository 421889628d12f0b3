"""Ways to hold out part of the training data, each for one degree of being new to a model."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from esnfault.functional.folds import together, turns
from esnfault.nn.context import Context, numbered

LEVELS = ("same condition", "new condition", "new machine")
SAME_CONDITION, NEW_CONDITION, NEW_MACHINE = range(len(LEVELS))
# Speeds up to this share above the lowest of them count as one.
SPEED_RANGE = 0.08
RECORDING_FOLDS, WHOLE_FOLDS = 4, 5
# With fewer than this share of its classes at each condition, data leaves gaps to be met later.
COMPLETE = 0.9


class Trial(NamedTuple):
    """Learn from all examples but the `held` ones, and score those that have a level."""

    held: Tensor  # (n,) bool
    levels: Tensor  # (n,): a position in `LEVELS`, or -1


class HeldOut(NamedTuple):
    """What a stage makes of training examples, each time without their own fold."""

    rows: Tensor  # (m,) positions in the training data; one may come once for each level
    levels: Tensor  # (m,) positions in `LEVELS`
    logits: Tensor  # (m, classes)


class Origins(NamedTuple):
    """A number from 0 for each example's class, and for where it comes from."""

    labels: Tensor
    recordings: Tensor
    speeds: Tensor  # or, where there is one speed or none, the conditions
    conditions: Tensor
    machines: Tensor
    rpm: Tensor  # as it is in the context

    @classmethod
    def of(cls, context: Context, labels: Tensor) -> Self:
        speeds = _speed_ranges(context.rpm)
        is_named = (context.condition != "").any()
        conditions = numbered(context.condition) if is_named else speeds
        recordings = np.where(context.machine == "", context.group, -1 - context.original)
        if len(np.unique(recordings)) == len(recordings) and np.isnan(context.time).all():
            # Windows whose recordings nobody names may well have been cut from the same one.
            recordings = np.zeros_like(recordings) if is_named or speeds.any() else recordings
        columns = recordings, speeds if speeds.any() else conditions, conditions, context.machine
        numbers = [torch.from_numpy(numbered(each)) for each in columns]
        return cls._make([labels.cpu(), *numbers, torch.tensor(context.rpm)])

    def part(self, index: Tensor) -> Origins:
        return Origins(*(each[index] for each in self))

    def cells(self) -> Tensor:
        """Examples of one class, condition and machine. If none is stated, of one recording."""
        if self.speeds.any() or self.machines.any():
            return together(self.labels, self.machines, self.speeds, self.conditions)
        return together(self.labels, self.recordings)

    def trials(self) -> list[Trial]:
        """Each machine, speed and recording held out in turn, and the halves of lone recordings."""
        cells, pieces = self.cells(), together(self.cells(), self.recordings)
        places = together(self.machines, self.conditions)
        filled = len(together(self.labels, places).unique())
        has_gaps = filled < COMPLETE * len(self.labels.unique()) * len(places.unique())
        gap = NEW_CONDITION if has_gaps or not places.any() else -1
        trials = [
            Trial(held, torch.where(torch.isin(cells, cells[~held]), SAME_CONDITION, gap))
            for held in _masks(_dealt(self.recordings, self.labels, cells))
        ]
        is_tried = torch.zeros_like(cells, dtype=torch.bool)
        for held, levels in trials:
            is_tried |= torch.isin(cells, cells[held & (levels == SAME_CONDITION)])
        for held in _masks(2 * turns(pieces) // pieces.bincount()[pieces]):
            is_lone = ~is_tried & torch.isin(cells, cells[~held])
            trials.append(Trial(held & is_lone, torch.full_like(cells, SAME_CONDITION)))
        for level, names in ((NEW_CONDITION, self.speeds), (NEW_MACHINE, self.machines)):
            folds = names * min(WHOLE_FOLDS, int(names.max()) + 1) // (names.max() + 1)
            trials += [Trial(held, torch.full_like(cells, level)) for held in _masks(folds)]
        fair = [
            Trial(held, levels.where(held & torch.isin(self.labels, self.labels[~held]), -1))
            for held, levels in trials
            if len(self.labels[~held].unique()) > 1
        ]
        return [trial for trial in fair if trial.levels.max() >= 0]


def has_origins(context: Context | None) -> bool:
    """Whether the examples were cut from recordings, or come with groups, conditions or speeds."""
    return context is not None and bool(
        len(np.unique(context.group)) < len(context)
        or (context.condition != "").any()
        or (context.rpm > 0).any()
        or (context.duration * context.sample_rate > 0).any()
    )


def _speed_ranges(rpm: np.ndarray) -> np.ndarray:
    starts = [0.0]
    for speed in np.unique(rpm[rpm > 0]).tolist():
        if speed > starts[-1] * (1 + SPEED_RANGE):
            starts.append(speed)
    return numbered(np.searchsorted(starts, np.nan_to_num(rpm), "right"))


def _dealt(recordings: Tensor, labels: Tensor, cells: Tensor) -> Tensor:
    """Folds that part a cell's recordings, and hold out each class at different conditions."""
    homes = torch.zeros(int(recordings.max()) + 1).long().scatter(0, recordings, cells)
    classes = torch.zeros_like(homes).scatter(0, recordings, labels)
    order = homes.argsort(stable=True)
    return (turns(classes[order])[order.argsort()] + classes)[recordings] % RECORDING_FOLDS


def _masks(folds: Tensor) -> list[Tensor]:
    return [folds == fold for fold in folds.unique()]
