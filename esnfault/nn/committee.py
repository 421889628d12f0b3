"""The default model's readout: members weighed by how they do at new speeds and on new machines."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.calibration import balanced_order
from esnfault.functional.discriminant import FAR, is_present
from esnfault.functional.folds import together
from esnfault.functional.stacking import relative_errors, stack_weights
from esnfault.nn.context import Context
from esnfault.nn.discriminants import Discriminants
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.machine_views import MACHINE_VIEWS, SPECTRUM_VIEWS
from esnfault.nn.stage import Training
from esnfault.nn.trials import LEVELS, NEW_MACHINE, SAME_CONDITION, HeldOut, Origins
from esnfault.nn.wrapper import Wrapper

NEED_SPEED = MACHINE_VIEWS[len(SPECTRUM_VIEWS) :]
# Weights before any evidence, which is all there is with a single speed or machine. A trained
# condition has its own cells. Resonances stay put at a new speed, but not on a new machine.
USUAL_WEIGHT = 0.25
FAVOURITES: tuple[dict[str, float], ...] = ({}, {"floor": 1.5, "firing": 2.0}, {"firing": 2.0})
# For each level: to move a weight by 1 must save half this much cross-entropy over the recordings.
STIFFNESS = (1.0, 4.0, 4.0)
TRIAL_SAMPLE, TRIAL_LANDMARKS = 1536, 256
# The limits on the step in strangeness over which one level's weights give way to the next's.
NARROWEST, WIDEST = 0.1, 0.4


class Committee(Wrapper):
    """(n, views, width) to (n, classes) logits, with the settings of `KernelReadout`.

    It is that readout, unless `MachineViews` has added its views. Then the kernel is one member,
    beside those of `Discriminants`. The members' weights are fitted on held-out examples, once for
    each of `LEVELS`, and how strange a window is decides which level's weights it gets.
    `held_out` has the last fit's held-out predictions; it is not saved.
    """

    inner_kind = KernelReadout
    reads_context = ("rpm",)
    weights: Tensor  # (with and without a speed, levels, members)
    steps: Tensor  # (levels - 1, 2): the strangeness at which each next level begins and is reached

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.discriminants = Discriminants()
        self.register_fitted("weights", "steps")
        self.held_out: HeldOut | None = None

    def footprint(self, x: Tensor) -> int:
        return self.inner.footprint(x) + self.discriminants.get_buffer("counts").numel()

    @torch.no_grad()
    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        self.inner.fit(_plain(x), labels, training)
        self.weights, self.held_out = x.new_empty(0), None
        if labels is not None and _plain(x) is not x:
            origins = _origins(labels, training)
            self.discriminants.learn(x, origins, len(self.inner.counts))
            self._weigh(x, origins)
        return self

    @torch.no_grad()
    def partial_fit(self, x: Tensor, labels: Tensor, training: Training | None = None) -> Self:
        """Add examples, also of new classes, without the earlier data. The weights stay."""
        if not self.inner.centre.numel():
            return self.fit(x, labels, training)
        self.inner.partial_fit(_plain(x), labels, training)
        if self.weights.numel():
            self.discriminants.add(x, _origins(labels, training), len(self.inner.counts))
        return self

    def forward(self, x: Tensor, rpm: Tensor | None = None) -> Tensor:
        logits = self.inner(_plain(x))
        if not self.weights.numel():
            return logits
        return self._vote(x, self.discriminants.scores(x, rpm, logits), self.strangeness(x))

    def strangeness(self, x: Tensor) -> Tensor:
        return self.discriminants.strangeness(x)

    def diagnostics(self) -> dict[str, Any]:
        found = self.inner.diagnostics()
        if self.weights.numel():
            found["member_weights"] = {
                level: dict(zip(self.discriminants.members(), weights.tolist(), strict=True))
                for level, weights in zip(LEVELS, self.weights[0], strict=False)
            }
        return found

    def _vote(self, x: Tensor, scores: Tensor, strangeness: Tensor) -> Tensor:
        has_speed = is_present(x[:, -len(NEED_SPEED) :]).any(1)
        logits = torch.einsum("slm,mnk->slnk", self.weights, scores)
        logs = torch.where(has_speed[:, None], logits[0], logits[1]).log_softmax(2)
        start, end = self.steps.T[..., None]
        passed = ((strangeness - start) / (end - start)).clamp(0, 1).cumprod(0)
        shares = F.pad(passed, (0, 0, 1, 0), value=1) - F.pad(passed, (0, 0, 0, 1))
        return (logs + shares.clamp_min(0).log()[..., None]).logsumexp(0)

    def _weigh(self, x: Tensor, origins: Origins) -> None:
        rows, levels, scores, strangeness = self._trials(x, origins)
        tried = range(len(LEVELS) if (levels == NEW_MACHINE).any() else NEW_MACHINE)
        weights = [
            self._level_weights(
                level, scores[:, levels == level], origins.part(rows[levels == level])
            )
            for level in tried
        ]
        self.weights = torch.stack(weights, 1)
        self.steps = torch.stack(
            [
                _step(strangeness[levels < level], strangeness[levels == level])
                for level in tried[1:]
            ]
        )
        logits = self._vote(x[rows], scores, strangeness)
        self.held_out = HeldOut(rows, levels, logits.cpu())

    def _level_weights(self, level: int, scores: Tensor, origins: Origins) -> Tensor:
        """With and without a speed. A recording counts as one example, as does a machine."""
        views, members = self.discriminants.names(), self.discriminants.members()
        units = together(origins.cells(), origins.recordings)
        if level == NEW_MACHINE:
            units = together(origins.labels, origins.machines)
        known = origins.labels.to(scores.device), (1 / units.bincount()[units]).to(scores)
        is_usual = scores.new_tensor(
            [(name in views) != (level == SAME_CONDITION) for name in members]
        )
        # Among few recordings, some poor member always seems to help. So it starts below zero.
        # And two machines that happen to be alike say little about a third.
        errors = relative_errors(scores, *known, doubt=float(level == NEW_MACHINE))
        favoured = scores.new_tensor([FAVOURITES[level].get(name, 0) for name in members])
        prior = favoured.where(favoured > 0, USUAL_WEIGHT * is_usual - errors)
        is_kept = scores.new_tensor([view not in NEED_SPEED for view in views] * 2 + [True])
        choices = scores, scores * is_kept[:, None, None]
        return torch.stack(
            [stack_weights(each, *known, prior, STIFFNESS[level]) for each in choices]
        )

    def _trials(self, x: Tensor, origins: Origins) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Held-out rows, their levels, the members' scores for them, and their strangeness."""
        order = balanced_order(origins.labels, self.generator(self.inner.seed))
        sample, classes = order[:TRIAL_SAMPLE].sort().values, len(self.inner.counts)
        x, origins = x[sample], origins.part(sample)
        quicker = {
            "landmarks": min(self.inner.landmarks, TRIAL_LANDMARKS),
            "kernel_ridge": float(self.inner.ridges.double().median().round(decimals=6)),
        }
        no_scores = x.new_empty(len(self.discriminants.members()), 0, classes)
        found = [(sample[:0], sample[:0], no_scores, x.new_empty(0))]
        for held, levels in origins.trials():
            rest, tried = origins.part(~held), levels >= 0
            present, labels = rest.labels.unique(return_inverse=True)
            kernel = self.inner.with_settings(quicker).fit(_plain(x[~held]), labels)
            logits = x.new_full((int(tried.sum()), classes), -FAR)
            logits[:, present] = kernel(_plain(x[tried]))
            others = self.discriminants.refitted(x[~held], rest)
            scores = others.scores(x[tried], origins.rpm[tried], logits)
            found.append((sample[tried], levels[tried], scores, others.strangeness(x[tried])))
        rows, kinds, votes, strangeness = zip(*found, strict=True)
        return torch.cat(rows), torch.cat(kinds), torch.cat(votes, 1), torch.cat(strangeness)


def _origins(labels: Tensor, training: Training | None) -> Origins:
    return Origins.of((training or Training()).context or Context.of(len(labels)), labels)


def _plain(x: Tensor) -> Tensor:
    return x[:, : -len(MACHINE_VIEWS)] if x.ndim == 3 and x.shape[1] > len(MACHINE_VIEWS) else x


def _step(nearer: Tensor, further: Tensor) -> Tensor:
    """Where a level begins: the nearer ones hold only for what is nearer than nearly all of it."""
    start = nearer.quantile(0.75) if len(nearer) else nearer.new_tensor(-20.0)
    end = further.quantile(0.05).minimum(start + WIDEST) if len(further) else start + WIDEST
    return torch.stack([start.minimum(end - NARROWEST), end])
