"""A committee of kernel ridge regressions, one for each view, with calibrated logits."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.functional.calibration import (
    balanced_order,
    class_shares,
    fit_sharpness,
)
from esnfault.functional.folds import ALONE, make_folds
from esnfault.functional.kernel_ridge import (
    Basis,
    distances,
    gaussian,
    leave_one_out,
    on_sphere,
    ridge_weights,
)
from esnfault.nn.readout import one_hot
from esnfault.nn.stage import Stage, Training

MAX_LANDMARKS = 8192
MIN_RIDGE = 1e-3
RIDGES = (0.003, 0.02, 0.15)
# Votes are weighed and calibrated on at most this many held-out examples.
HELD_OUT = 2048
FOLDS = 4
# A squared distance below this is an example given twice.
REPEAT_DISTANCE = 1e-4
# Once the landmarks have doubled, only a new class adds more, this many.
LANDMARKS_PER_NEW_CLASS = 32
# Errors and squared distances much smaller than these are all equally good.
SMALL_ERROR = 0.03
SMALL_DISTANCE = 0.05
# Confidence falls only once the views that keep their vote have less than this share of it.
QUORUM = 0.3
# A rare class's scores are raised by the root of its rarity, up to this rarity.
MAX_RARITY = 64


class KernelReadout(Stage):
    """(n, views, width) to (n, classes) logits. An (n, width) table is one view.

    Each view has its own Gaussian-kernel ridge regression on one-hot labels. Its vote counts
    by 1 / error^2, and by (usual / distance)^caution where an example lies further from the
    nearest landmark than is usual there. Errors, usual distances and the scale of the logits come
    from held-out predictions: by group where there are groups, else leave-one-out.

    Args:
        landmarks: up to this many examples the regression is exact; beyond, it has this rank.
        gamma: the kernel is exp(-gamma distance^2), on views scaled to a mean square length of 1.
        kernel_ridge: added to the kernel's diagonal; `auto` lets each view choose by its error.
        caution: how fast a view loses its vote on unfamiliar examples. 0 turns that off.
    """

    centre: Tensor
    radius: Tensor
    points: Tensor
    point_labels: Tensor
    coefficients: Tensor
    usual_distances: Tensor
    vote_weights: Tensor
    class_gains: Tensor
    counts: Tensor
    ridges: Tensor
    gram: Tensor
    products: Tensor
    held_scores: Tensor
    held_distances: Tensor
    held_neighbours: Tensor
    held_labels: Tensor

    def __init__(
        self,
        landmarks: int = 1024,
        gamma: float = 0.25,
        kernel_ridge: float | str = "auto",
        caution: float = 4.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.landmarks = checks.whole("landmarks", landmarks, 2, MAX_LANDMARKS)
        self.gamma = checks.positive("gamma", gamma, 100)
        self.kernel_ridge = (
            kernel_ridge
            if kernel_ridge == "auto"
            else checks.number("kernel_ridge (unless auto)", kernel_ridge, MIN_RIDGE)
        )
        self.caution = checks.number("caution", caution, 0, 8)
        self.seed = checks.whole("seed", seed, 0)
        self.register_fitted(*KernelReadout.__annotations__)

    def footprint(self, x: Tensor) -> int:
        return super().footprint(x) + self.usual_distances.numel()

    @torch.no_grad()
    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        targets, views = one_hot(labels, x), by_view(x)
        self.centre = views.mean(1, keepdim=True)
        radius = views.var(1, correction=0, keepdim=True).sum(2, keepdim=True).sqrt()
        self.radius = torch.where(radius > 0, radius, 1)
        count, _, width = views.shape
        self.points = x.new_empty(count, 0, width + 1)
        self.gram, self.products, self.held_scores = x.new_empty(3, count, 0, 0)
        self.held_distances = x.new_empty(count, 0)
        self.held_neighbours = self.held_distances.long()
        self.counts = self.point_labels = self.held_labels = x.new_empty(0, dtype=torch.long)
        ridges = RIDGES if self.kernel_ridge == "auto" else (self.kernel_ridge,)
        return self._learn(
            x, targets, training or Training(), x.new_tensor(ridges).expand(count, -1)
        )

    @torch.no_grad()
    def partial_fit(self, x: Tensor, labels: Tensor, training: Training | None = None) -> Self:
        """Add examples, also of classes numbered beyond those seen, without the earlier data."""
        if not self.centre.numel():
            return self.fit(x, labels, training)
        targets = one_hot(labels, x, self.products.shape[2])
        # A repeat would pass for a new example at no distance, and make really new ones look far.
        nearest = torch.cat(
            [
                distances(self._placed(chunk), self.points).amax(0).amin(1)
                for chunk in x.split(HELD_OUT)
            ]
        )
        is_new = (nearest > REPEAT_DISTANCE) | ~torch.isin(targets.argmax(1), self.point_labels)
        if not is_new.any():
            return self
        return self._learn(
            x[is_new], targets[is_new], (training or Training()).of(is_new), self.ridges
        )

    def forward(self, x: Tensor) -> Tensor:
        self.require_fitted(self.centre)
        apart = distances(self._placed(x), self.points)
        return self._vote(gaussian(apart, self.gamma) @ self.coefficients, *apart.min(2))

    def diagnostics(self) -> dict[str, Any]:
        return {
            "landmarks": len(self.point_labels),
            "kernel_ridges": self.ridges[:, 0].tolist(),
            "view_weights": self.vote_weights[:, 0].tolist(),
        }

    def _placed(self, x: Tensor) -> Tensor:
        return on_sphere((by_view(x) - self.centre) / self.radius)

    def _vote(self, scores: Tensor, nearest: Tensor, neighbours: Tensor) -> Tensor:
        familiarity = self.usual_distances.gather(1, neighbours) / (nearest + SMALL_DISTANCE)
        weights = familiarity.clamp_max(1).pow(self.caution) * self.vote_weights
        weights = weights / weights.sum(0).clamp_min(QUORUM)
        return (scores * weights[..., None]).sum(0) * self.class_gains

    def _learn(self, x: Tensor, targets: Tensor, training: Training, ridges: Tensor) -> Self:
        """Take in examples. Each view keeps the best of its row of `ridges`."""
        generator, labels = self.generator(self.seed), targets.argmax(1)
        groups, conditions = training.ties(len(x))
        folds = make_folds(groups, labels, conditions, count=FOLDS).to(x.device)
        order = balanced_order(labels, generator).to(x.device)
        points, targets = self._placed(x), targets.to(x)
        chosen, before = self._choose_landmarks(order, labels), len(self.point_labels)
        self.points = torch.cat([self.points, points[:, chosen]], 1)
        self.point_labels = torch.cat([self.point_labels, labels[chosen]])
        self.counts = F.pad(self.counts, (0, targets.shape[1] - len(self.counts)))
        self.counts += labels.bincount(minlength=len(self.counts))

        basis = Basis(self.points, self.gamma)
        held = order[:HELD_OUT]
        features, wanted = basis.features(points[:, held]), targets[held]
        parts = {}
        for fold in folds.unique().tolist():
            # The features of the held examples are at hand already.
            own, later = folds[held] == fold, order[HELD_OUT:][folds[order[HELD_OUT:]] == fold]
            known = features if own.all() else features[:, :, own]
            parts[fold] = basis.moments(points[:, later], targets[later], (known, wanted[own]))
        gram, products = _total(parts.values())
        # Earlier examples count as zero in the appended features, which is exact for landmarks.
        gram[:, :before, :before] += self.gram
        products[:, :before, : self.products.shape[2]] += self.products
        self.gram, self.products = gram, products

        trials = (
            leave_one_out(gram, products, each, features, wanted) for each in ridges.split(1, 1)
        )
        weights, scores = map(torch.stack, zip(*trials, strict=True))
        best = _errors(scores, labels[held]).argmin(0, keepdim=True)
        self.ridges = ridges.gather(1, best.T)
        weights, scores = (
            each.take_along_dim(best[..., None, None], 0)[0] for each in (weights, scores)
        )
        for fold in parts.keys() - {ALONE}:
            others = _total(part for other, part in parts.items() if other != fold)
            rows = folds[held] == fold
            scores[:, rows] = features.mT[:, rows] @ ridge_weights(*others, self.ridges)
        self.coefficients = basis.coefficients(weights)

        apart = distances(points[:, held], self.points)
        company = torch.where(folds < 0, -1 - torch.arange(len(x), device=x.device), folds)
        apart[:, :, before:].masked_fill_(company[held, None] == company[chosen], apart.max())
        self._remember(scores, *apart.min(2), labels[held], generator)
        self._calibrate()
        return self

    def _choose_landmarks(self, order: Tensor, labels: Tensor) -> Tensor:
        """The head of `order` that there is room for, and some of each class that has none yet."""
        have = len(self.point_labels)
        if not have:
            return order[: max(self.landmarks, len(labels.unique()))]
        room = min(max(self.landmarks - have, self.landmarks // 4), 2 * self.landmarks - have)
        is_new = ~torch.isin(labels[order], self.point_labels)
        newcomers = order[is_new][: LANDMARKS_PER_NEW_CLASS * len(labels[order[is_new]].unique())]
        return torch.cat([order[: max(room, 0)], newcomers]).unique()

    def _remember(
        self,
        scores: Tensor,
        nearest: Tensor,
        neighbours: Tensor,
        labels: Tensor,
        generator: torch.Generator,
    ) -> None:
        """Add held-out predictions to those kept for calibrating again after `partial_fit`."""
        labels = torch.cat([self.held_labels, labels])
        kept = balanced_order(labels, generator)[:HELD_OUT].to(labels.device)
        earlier = F.pad(self.held_scores, (0, scores.shape[2] - self.held_scores.shape[2]))
        self.held_scores = torch.cat([earlier, scores], 1)[:, kept]
        self.held_distances = torch.cat([self.held_distances, nearest], 1)[:, kept]
        self.held_neighbours = torch.cat([self.held_neighbours, neighbours], 1)[:, kept]
        self.held_labels = labels[kept]

    def _calibrate(self) -> None:
        scores, labels = self.held_scores, self.held_labels
        targets = F.one_hot(labels, scores.shape[2]).to(scores)
        spacing = self.held_distances @ targets / targets.sum(0).clamp_min(1)
        self.usual_distances = spacing[:, self.point_labels] + SMALL_DISTANCE
        weights = (_errors(scores, labels) + SMALL_ERROR)[:, None] ** -2
        self.vote_weights = weights / weights.sum()
        self.class_gains = (self.counts.max() / self.counts).clamp_max(MAX_RARITY).sqrt().to(scores)
        votes = self._vote(scores, self.held_distances, self.held_neighbours)
        self.class_gains *= fit_sharpness(votes, labels)


def by_view(x: Tensor) -> Tensor:
    """(views, n, width), from (n, views, width) or from a table, which is one view."""
    return x.transpose(0, 1) if x.ndim == 3 else x.flatten(1)[None]


def _total(moments: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    gram, products = (reduce(torch.add, each) for each in zip(*moments, strict=True))
    return gram, products


def _errors(scores: Tensor, labels: Tensor) -> Tensor:
    """The class-balanced squared error of (..., n, classes) scores, where a blind guess has 1."""
    classes = scores.shape[-1]
    squares = (scores - F.one_hot(labels, classes)).square().sum(-1)
    return squares @ class_shares(labels).to(scores) * classes / max(classes - 1, 1)
