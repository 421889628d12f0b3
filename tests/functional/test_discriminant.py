"""The committee's maths, against plain NumPy and SciPy."""

import numpy as np
import torch
from scipy import optimize, special
from scipy.spatial.distance import cdist

from esnfault.functional import discriminant
from esnfault.functional.discriminant import Cells, cell_distances, class_distances, fit_metrics
from esnfault.functional.speed_overlap import speed_counts, speed_overlaps
from esnfault.functional.stacking import stack_weights

RNG = np.random.default_rng(0)
CELLS = np.arange(60) % 6
LABELS = CELLS // 2
X = RNG.normal(size=(60, 5)) + 3 * RNG.normal(size=(6, 5))[CELLS]
NEW = RNG.normal(size=(7, 5))


def cells_of(rows=slice(None)):
    x, labels, cells = (torch.from_numpy(each[rows]) for each in (X, LABELS, CELLS))
    return Cells.of(x[None], labels, x.new_zeros(len(x)), cells)


def test_distances_are_mahalanobis_distances(monkeypatch):
    monkeypatch.setattr(discriminant, "LEAST_RIDGE", 0)
    cells, new = cells_of(), torch.from_numpy(NEW)[None]
    metrics = fit_metrics(cells, 3, torch.ones(1))
    class_means, cell_means = (
        np.stack([X[keys == key].mean(0) for key in np.unique(keys)]) for keys in (LABELS, CELLS)
    )

    def expected(means, covariance, ridge, own=0):
        shrunk = covariance + ridge * np.trace(covariance) / 5 * np.eye(5) + own
        return cdist(NEW, means, "mahalanobis", VI=np.linalg.inv(shrunk)) ** 2

    within = np.cov((X - cell_means[CELLS]).T, bias=True)
    nearest = expected(cell_means, within, discriminant.CELL_RIDGE).reshape(7, 3, 2).min(2)
    np.testing.assert_allclose(cell_distances(new, cells, metrics)[0], nearest, rtol=1e-5)
    pooled = np.cov((X - class_means[LABELS]).T, bias=True)
    found = class_distances(new, new.new_zeros(7), metrics)[0]
    for label, own in enumerate(cell_means.reshape(3, 2, 5)):
        scatter = discriminant.OWN_WEIGHT * np.cov(own.T, bias=True)
        wanted = expected(class_means, pooled, discriminant.CLASS_RIDGE, scatter)[:, label]
        np.testing.assert_allclose(found[:, label], wanted, rtol=1e-5)


def test_cells_learnt_in_two_parts_are_those_learnt_at_once():
    joined = cells_of(slice(24)).joined(cells_of(slice(24, None)))
    torch.testing.assert_close(joined.merged(torch.arange(12) % 6), cells_of())


def test_stacking_finds_scipys_optimum():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(4, 60, 3)) + np.c_[[2, 0.5, 0, -1]][..., None] * np.eye(3)[LABELS]
    counts, prior = rng.random(60), np.array([0.2, -0.5, 0.3, 1.0])

    def loss(weights):
        logs = special.log_softmax(np.tensordot(weights, scores, 1), 1)
        return -counts @ logs[np.arange(60), LABELS] + 1.5 * np.square(weights - prior).sum()

    best = optimize.minimize(loss, np.ones(4), bounds=[(0, None)] * 4).x
    found = stack_weights(*map(torch.from_numpy, (scores, LABELS, counts, prior)), 3)
    assert best.min() == 0
    np.testing.assert_allclose(found, best, atol=5e-3)


def test_classes_overlap_if_they_share_a_speed_or_have_none():
    rpm = torch.tensor([1500, 3000, 1480, 2200, torch.nan])
    counts = speed_counts(rpm, torch.tensor([0, 0, 1, 2, 3]), 4).float()
    expected = [[1, 1, 0, 1], [1, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]]
    assert speed_overlaps(counts).tolist() == expected
