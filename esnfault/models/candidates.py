"""Scoring candidate settings on validation data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.errors import DivergedError
from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.least_squares import ExtendedRidge
from esnfault.functional.reservoirs import leaky_state
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.readout import Readout
from esnfault.nn.reservoir import Reservoir
from esnfault.nn.signals import Batch
from esnfault.nn.stage import Training

Candidate = dict[str, Any]


def fitness(outputs: Tensor, labels: Tensor) -> Tensor:
    """The error rate of (..., n, classes) outputs, plus less than one error for their distance from
    the one-hot labels, which breaks ties."""
    errors = (outputs.argmax(-1) != labels).sum(-1)
    distance = (outputs.double() - F.one_hot(labels, outputs.shape[-1])).square().sum(-1).mean(-1)
    return (errors + distance / (1 + distance)) / len(labels)


class Refits:
    """Scores any candidate by fitting the stages with its settings."""

    at_once = 1

    def __init__(self, stages: Pipeline, x: Batch, labels: Tensor, training: Training) -> None:
        assert training.validation is not None
        self.stages = stages
        self.validation = x[training.validation], labels[training.validation].to(stages.device)
        self.context = training.of(training.validation).context
        rest, training = ~training.validation, replace(training, folder=None, is_aside=True)
        # A network is handed its validation items, to choose its epoch by.
        if not any(stage.needs_validation for stage in stages):
            x, labels, training = x[rest], labels[rest], training.of(rest)
        self.data = x, labels, training

    def __call__(self, candidates: Sequence[Candidate]) -> Tensor:
        return torch.tensor([self._score(each) for each in candidates], dtype=torch.float64)

    def _score(self, candidate: Candidate) -> float:
        x, labels = self.validation
        try:
            fitted = self.stages.with_settings(candidate).fit(*self.data)
        except DivergedError:
            return math.nan
        return float(fitness(fitted.logits(x, self.context).softmax(1), labels))


class ReservoirUpdates:
    """Scores reservoirs in front of a readout without refitting it.

    The readout sees [u; x], and only the reservoir's few columns x differ between candidates. All
    of them share the ridge that the readout chooses for u alone.
    """

    at_once = 4096
    SETTINGS = frozenset({"units", "spectral_radius", "leak_rate"})

    @classmethod
    def suits(cls, stages: Pipeline, searched: Sequence[str]) -> bool:
        kinds = [type(stage) for stage in stages]
        if kinds != [Reservoir, Readout] or not cls.SETTINGS.issuperset(searched):
            return False
        # The readout's constant feature is sized by all of [u; x], so it is not fixed.
        return not list(stages)[1].bias

    def __init__(self, stages: Pipeline, x: Batch, labels: Tensor, training: Training) -> None:
        reservoir, readout = (stage.with_settings({}) for stage in stages)
        assert isinstance(reservoir, Reservoir) and isinstance(readout, Readout)
        assert isinstance(x, Tensor) and training.validation is not None
        is_val, labels = training.validation.to(stages.device), labels.to(stages.device)
        u = x.flatten(1).to(stages.device)
        train, val = u[~is_val], u[is_val]
        readout.fit(train, labels[~is_val])
        self.ridge = float(readout.fitted_ridge)
        self.solver = ExtendedRidge(
            train, F.one_hot(labels[~is_val]), val, readout.summary, self.ridge
        )
        self.reservoir, self.u, self.count = reservoir, torch.cat([train, val]), len(train)
        self.labels = labels[is_val]
        self.drawn: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, candidates: Sequence[Candidate]) -> Tensor:
        complete = [self.reservoir.settings() | each for each in candidates]
        widest = max(each["units"] for each in complete)
        step = items_per_chunk(len(self.u) * widest, self.u.device)
        chunks = (complete[start : start + step] for start in range(0, len(complete), step))
        return torch.cat([fitness(self.scores(chunk), self.labels) for chunk in chunks])

    def scores(self, candidates: Sequence[Candidate]) -> Tensor:
        """(candidates, validation items, classes): what a refitted readout's `scores` would be."""
        sizes = sorted({each["units"] for each in candidates})
        drives, matrices = zip(*(self._padded(units, sizes[-1]) for units in sizes), strict=True)
        which = torch.tensor(
            [sizes.index(each["units"]) for each in candidates], device=self.u.device
        )
        rates = [[each["spectral_radius"], each["leak_rate"]] for each in candidates]
        radius, leak_rate = self.u.new_tensor(rates).T[..., None, None]
        drive, recurrent = torch.stack(drives)[which], radius * torch.stack(matrices)[which]
        states = leaky_state([drive] * self.reservoir.steps, recurrent, leak_rate)
        return self.solver.predict(states[:, : self.count], states[:, self.count :])

    def _padded(self, units: int, width: int) -> tuple[Tensor, Tensor]:
        """W_in u, and W at radius 1, with silent units added so that all sizes share one batch."""
        if units not in self.drawn:
            drawn = self.reservoir.with_settings({"units": units, "spectral_radius": 1}).fit(self.u)
            self.drawn[units] = self.u @ drawn.input_weights.T, drawn.recurrent_weights
        drive, matrix = self.drawn[units]
        extra = width - units
        return F.pad(drive, (0, extra)), F.pad(matrix, (0, extra, 0, extra))
