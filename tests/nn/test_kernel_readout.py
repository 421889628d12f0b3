import pytest
import torch

from esnfault.errors import EsnfaultError
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Standardize
from tests.helpers import tied


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def blobs(counts, seed=0, apart=4.0):
    """Class k is white noise moved along axis k."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return noise(len(labels), 8, seed=seed) + apart * torch.eye(8)[labels], labels


def recalls(model, x, labels):
    right = (model(x).argmax(1).cpu() == labels).double()
    return labels.bincount(right) / labels.bincount()


def calibration_error(logits, labels):
    confidence, guesses = logits.softmax(1).max(1)
    gaps = (confidence * 10).long().bincount(confidence - (guesses == labels).float())
    return float(gaps.abs().sum() / len(labels))


def test_it_learns_a_curved_boundary_from_a_plain_table(device):
    x = noise(900, 2)
    labels = (x.norm(dim=1) > 1.2).long()
    table = (x * torch.tensor([1e-4, 1e4]) + 1).to(device)
    model = Pipeline([Standardize(), KernelReadout(landmarks=64)]).to(device)
    assert recalls(model.fit(table[:600], labels[:600]), table[600:], labels[600:]).min() > 0.9


@pytest.mark.parametrize("landmarks", [64, 1024])
def test_probabilities_are_calibrated_where_classes_overlap(landmarks):
    model = KernelReadout(landmarks).fit(*blobs([200] * 3, apart=1.5))
    x, labels = blobs([1500] * 3, seed=1, apart=1.5)
    assert calibration_error(model(x), labels) < 0.05


def test_groups_keep_recordings_from_vouching_for_themselves():
    """Each recording is a tight cluster, and its label has nothing to do with where."""
    groups = torch.arange(40).repeat_interleave(8)
    x, labels = noise(40, 8)[groups] + 0.05 * noise(320, 8, seed=1), groups % 2
    unseen = noise(500, 8, seed=2)
    model = KernelReadout(caution=0)
    assert model.fit(x, labels)(unseen).softmax(1).amax(1).mean() > 0.8
    assert model.fit(x, labels, tied(groups))(unseen).softmax(1).amax(1).mean() < 0.65


def test_a_class_50_times_rarer_is_still_named():
    model = KernelReadout(landmarks=128).fit(*blobs([500, 10], apart=2.5))
    assert recalls(model, *blobs([500, 500], seed=1, apart=2.5)).min() > 0.85


def test_a_useless_view_gets_little_weight():
    x, labels = blobs([60, 60])
    model = KernelReadout().fit(torch.stack([x, noise(120, 8, seed=1)], 1), labels)
    assert model.diagnostics()["view_weights"][1] < 0.05


def test_a_view_loses_its_vote_where_it_has_seen_nothing_alike():
    (sharp, labels), (vague, _) = blobs([80, 80], apart=8), blobs([80, 80], seed=1, apart=3)
    train = torch.stack([sharp, vague], 1)
    misleading = blobs([80, 80], seed=2, apart=8)[0].flip(0) + 12 * torch.eye(8)[7]
    test = torch.stack([misleading, blobs([80, 80], seed=3, apart=3)[0]], 1)
    assert recalls(KernelReadout().fit(train, labels), test, labels).mean() > 0.9
    assert recalls(KernelReadout(caution=0).fit(train, labels), test, labels).mean() < 0.5


def test_partial_fit_gives_the_batch_regression_while_it_is_exact(device):
    x, labels = blobs([20, 20, 20])
    # Both halves have the same mean and spread, which the first fit freezes.
    x, labels = torch.cat([x, 2 * x.mean(0) - x]).to(device), torch.cat([labels, labels + 1])
    whole, parts = (KernelReadout(kernel_ridge=0.1, caution=0).to(device) for _ in range(2))
    whole.fit(x, labels)
    parts.partial_fit(x[:60], labels[:60]).partial_fit(x[60:], labels[60:])
    found, expected = (torch.nn.functional.normalize(model(x)) for model in (parts, whole))
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("landmarks", [16, 1024])
@pytest.mark.parametrize(("away", "spread"), [(5, 1), (100, 1), (100, 15), (1e5, 1e4)])
def test_an_added_class_is_learnt_however_far_it_lies(landmarks, away, spread):
    model = KernelReadout(landmarks).fit(*blobs([100, 100]))
    for seed in range(5):
        model.partial_fit(*blobs([8, 8], seed=10 + seed))
    added = spread * noise(110, 8, seed=1) + away * torch.eye(8)[5]
    model.partial_fit(added[:10], torch.full((10,), 2))
    x, labels = blobs([100, 100], seed=2)
    labels = torch.cat([labels, torch.full((100,), 2)])
    assert recalls(model, torch.cat([x, added[10:]]), labels).min() > 0.9
    assert model(added[10:]).softmax(1)[:, 2].median() > 0.8


def test_the_state_stops_growing_with_the_data():
    model = KernelReadout(landmarks=16)
    for seed in range(12):
        model.partial_fit(*blobs([150, 150], seed=seed))
    assert model.diagnostics()["landmarks"] == 32
    assert max(max(buffer.shape) for buffer in model.buffers()) <= 2048


@pytest.mark.parametrize(
    ("x", "labels"),
    [
        (torch.ones(6, 3), [0, 1] * 3),
        (noise(2, 3), [0, 1]),
        (noise(1, 3), [0]),
        (noise(20, 3).repeat(1000, 1), [0, 1] * 10_000),
        (noise(4, 3).repeat(50, 1), [0, 2, 0, 2] * 50),
    ],
)
def test_degenerate_training_sets_give_finite_logits(x, labels):
    logits = KernelReadout(128, kernel_ridge=1e-3).fit(x, torch.tensor(labels))(noise(5, 3))
    assert logits.shape == (5, max(labels) + 1) and logits.isfinite().all()


@pytest.mark.parametrize(
    "setting", [{"landmarks": 1}, {"gamma": 0}, {"kernel_ridge": "best"}, {"caution": -1}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(EsnfaultError, match=next(iter(setting))):
        KernelReadout(**setting)


def test_it_must_be_fitted_first():
    with pytest.raises(EsnfaultError, match="not fitted"):
        KernelReadout()(noise(1, 3))
