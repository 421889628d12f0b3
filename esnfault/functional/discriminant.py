"""Mahalanobis distances to classes, for several views at once: (views, ...) tensors.

A cell is the examples of one class at one speed and load, on one machine.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

# Ridges, as multiples of the mean variance.
CLASS_RIDGE, CELL_RIDGE = 1.0, 0.01
# Added to each, as a share of the variance between cells, for cells of a single example.
LEAST_RIDGE = 2e-4
# How much more a class's own scatter counts than the pooled one, and in how many directions.
OWN_WEIGHT, OWN_DIRECTIONS = 3.0, 8
# The variance of the logarithm of the speed at which a trend with speed is half believed.
SLOPE_RIDGE = 0.01
FAR = 1e12


class Cells(NamedTuple):
    """All that the distances need of the examples. An example that lacks a view is zero in it."""

    labels: Tensor  # (cells,)
    speeds: Tensor  # (cells,): logarithms of speed over the usual one, and 0 where it is not known
    counts: Tensor  # (views, cells)
    means: Tensor  # (views, cells, width)
    scatter: Tensor  # (views, width, width), summed over the examples, about their cells' means

    @classmethod
    def of(cls, x: Tensor, labels: Tensor, speeds: Tensor, cells: Tensor) -> Self:
        names, cells = cells.unique(return_inverse=True)
        has = is_present(x).to(x)
        counts = x.new_zeros(len(x), len(names)).index_add_(1, cells, has)
        sums = x.new_zeros(*counts.shape, x.shape[2]).index_add_(1, cells, x)
        means = sums / counts.clamp_min(1)[..., None]
        rest = (x - means[:, cells]) * has[..., None]
        return cls(*_each_cell(labels, speeds, cells, len(names)), counts, means, rest.mT @ rest)

    def joined(self, other: Cells) -> Cells:
        return Cells(
            torch.cat([self.labels, other.labels]),
            torch.cat([self.speeds, other.speeds]),
            torch.cat([self.counts, other.counts], 1),
            torch.cat([self.means, other.means], 1),
            self.scatter + other.scatter,
        )

    def merged(self, cells: Tensor) -> Cells:
        """With those cells made one that have the same number from 0 in `cells`."""
        members = F.one_hot(cells).T * self.counts[:, None]
        counts = members.sum(2)
        means = members @ self.means / counts.clamp_min(1)[..., None]
        rest = (self.means - means[:, cells]) * self.counts.sqrt()[..., None]
        labels, speeds = _each_cell(self.labels, self.speeds, cells, counts.shape[1])
        return Cells(labels, speeds, counts, means, self.scatter + rest.mT @ rest)


class Metrics(NamedTuple):
    """Two ways to measure in each view, with the means already in their units."""

    slopes: Tensor  # (views, 1, width): what every class gains with the logarithm of the speed
    class_whitener: Tensor  # (views, width, width)
    class_means: Tensor  # (views, classes, width)
    own_directions: Tensor  # (views, classes, directions, width)
    cell_whitener: Tensor
    cell_means: Tensor


def is_present(x: Tensor) -> Tensor:
    return (x != 0).any(-1)


def fit_metrics(cells: Cells, classes: int, follows_speed: Tensor) -> Metrics:
    """The pooled scatter within classes holds what speed and machine do, and so discounts it.

    In the views that `follows_speed` marks, the classes are also compared at the usual speed.
    """
    members = F.one_hot(cells.labels, classes).T * cells.counts[:, None]
    shares = members / members.sum(2, keepdim=True).clamp_min(1)
    means = shares @ cells.means
    rest = cells.means - means[:, cells.labels]
    total = cells.counts.sum(1).clamp_min(1)[:, None, None]
    weights = cells.counts[..., None] / total
    between = (cells.means - (cells.means * weights).sum(1, keepdim=True)).square() * weights
    within = cells.scatter / total
    # A narrow view is padded with zeros, which must not thin its ridge.
    widths = (cells.means != 0).any(1).sum(1).clamp_min(1)
    least = LEAST_RIDGE * between.sum((1, 2)) + 1e-7
    by_class = _whitener(within + rest.mT @ (rest * weights), CLASS_RIDGE, least, widths)
    by_cell = _whitener(within, CELL_RIDGE, least, widths)
    usual = shares @ cells.speeds[:, None]
    faster = cells.speeds[:, None] - usual[:, cells.labels]
    slopes = (faster * weights).mT @ rest / ((faster * weights).mT @ faster + SLOPE_RIDGE)
    slopes = slopes * follows_speed[:, None, None]
    means, rest = (means - usual * slopes) @ by_class, (rest - faster * slopes) @ by_class
    own = [
        _own_directions((rest * shares[:, label, :, None].sqrt())[:, cells.labels == label])
        for label in range(classes)
    ]
    return Metrics(slopes, by_class, means, torch.stack(own, 1), by_cell, cells.means @ by_cell)


def class_distances(x: Tensor, speeds: Tensor, metrics: Metrics) -> Tensor:
    """(views, n, classes) squared distances to the classes' means."""
    z = (x - speeds[:, None] * metrics.slopes) @ metrics.class_whitener
    means, own = metrics.class_means, metrics.own_directions
    along = (z @ own.flatten(1, 2).mT).unflatten(2, own.shape[1:3])
    along = along - (own @ means[..., None])[:, None, ..., 0]
    return (squared_distances(z, means) - along.square().sum(-1)).clamp_min(0)


def cell_distances(x: Tensor, cells: Cells, metrics: Metrics) -> Tensor:
    """(views, n, classes) squared distances to each class's nearest cell."""
    apart = squared_distances(x @ metrics.cell_whitener, metrics.cell_means)
    apart = apart.masked_fill(cells.counts[:, None] == 0, FAR)
    nearest = apart.new_full((*apart.shape[:2], metrics.class_means.shape[1]), FAR)
    return nearest.scatter_reduce(2, cells.labels.expand_as(apart), apart, "amin")


def squared_distances(x: Tensor, means: Tensor) -> Tensor:
    lengths = x.square().sum(-1)[..., None] + means.square().sum(-1)[..., None, :]
    return (lengths - 2 * x @ means.mT).clamp_min(0)


def _each_cell(labels: Tensor, speeds: Tensor, cells: Tensor, count: int) -> tuple[Tensor, Tensor]:
    means = speeds.new_zeros(count).scatter_reduce(0, cells, speeds, "mean", include_self=False)
    return labels.new_zeros(count).scatter(0, cells, labels), means


def _whitener(covariance: Tensor, ridge: float, least: Tensor, widths: Tensor) -> Tensor:
    identity = torch.eye(covariance.shape[1], dtype=covariance.dtype, device=covariance.device)
    shift = (ridge * covariance.diagonal(dim1=1, dim2=2).sum(1) + least) / widths
    factor = torch.linalg.cholesky(covariance + shift[:, None, None] * identity, upper=True)
    return torch.linalg.solve_triangular(factor, identity, upper=True)


def _own_directions(rest: Tensor) -> Tensor:
    """Rows whose squared products with a point are what a class's own scatter takes off."""
    rest = F.pad(rest, (0, 0, 0, max(OWN_DIRECTIONS - rest.shape[1], 0)))
    variances, mixes = torch.linalg.eigh(rest.double() @ rest.double().mT)
    scales = (OWN_WEIGHT / (1 + OWN_WEIGHT * variances.clamp_min(0))).sqrt()
    return (mixes * scales[:, None]).mT[:, -OWN_DIRECTIONS:].to(rest) @ rest
