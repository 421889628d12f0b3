import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, signal, special
from sklearn.kernel_ridge import KernelRidge
from torch.nn import functional as F

from esnfault.functional import kernel_ridge, views
from esnfault.functional.calibration import balanced_order, fit_sharpness
from esnfault.functional.reservoirs import leaky_states
from esnfault.functional.welch import welch_power, widening_bands
from esnfault.functional.whitening import whitening_map


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def tukey(size):
    """Tukey's window, sampled at the middle of each of `size` steps."""
    return signal.windows.tukey(2 * size + 1, 0.5)[1::2]


@pytest.mark.parametrize("length", [100, 256, 1024])
def test_welch_power_matches_scipy(device, length):
    x = noise(2, 3, length)
    _, density = signal.welch(
        x.numpy(), window=tukey(min(length, 256)), nfft=256, return_onesided=False
    )
    found = welch_power(x.to(device), 256, (length,))
    np.testing.assert_allclose(found.cpu(), density[..., :129], rtol=1e-7, atol=1e-12)


@given(st.lists(st.integers(2, 700), min_size=2, max_size=4))
def test_welch_power_ignores_padding(lengths):
    x = noise(len(lengths), 1, max(lengths))
    for item, length, found in zip(x, lengths, welch_power(x, 128, tuple(lengths)), strict=True):
        torch.testing.assert_close(found, welch_power(item[None, :, :length], 128, (length,))[0])


def test_welch_power_reaches_the_last_samples():
    x = torch.zeros(1, 1, 383)
    x[..., 340] = 1
    assert welch_power(x, 256, (383,)).mean() > 1e-3


@pytest.mark.parametrize(("bins", "bands"), [(33, 4), (33, 16), (65, 32), (2049, 256)])
def test_bands_average_rising_runs_of_bins(bins, bands):
    weights = widening_bands(bins, bands)
    torch.testing.assert_close(weights.sum(0), torch.ones(bands))
    assert (torch.arange(float(bins)) @ weights).diff().min() > 0.5
    assert weights[1:].sum(1).min() > 0


def test_the_lines_are_the_pooled_finest_spectrum(device):
    x = noise(2, 2, 5000)
    logs = (welch_power(x, 4096, (5000,)) @ widening_bands(2049, 256).double()).log()
    found = views.Frames(x.to(device)).lines.cpu()
    torch.testing.assert_close(found, logs - logs.mean(-1, keepdim=True))


def test_texture_matches_its_definitions(device):
    x = noise(1, 1, 2000) ** 2
    frames = views.Frames(x.to(device))
    _, correlations, triples = (block[0, 0].cpu() for block in views.texture_blocks(frames))
    roots = (frames.powers[0, 0].cpu() @ widening_bands(33, 16).double()) ** 0.25
    expected = np.corrcoef(roots.T)[np.triu_indices(16, 1)]
    np.testing.assert_allclose(correlations, expected, atol=1e-3)
    slope = np.diff(x[0, 0])
    slope, count = np.pad(slope / np.sqrt(np.mean(slope**2)), (0, 12)), len(slope)
    expected = [
        np.mean(slope[:count] * slope[i : i + count] * slope[j : j + count])
        for i, j in zip(*np.triu_indices(12), strict=True)
    ]
    np.testing.assert_allclose(triples, expected, atol=1e-8)


def test_leaky_states_follow_the_equation():
    drives, recurrent, state = noise(5, 1, 3), noise(3, 3, seed=1), np.zeros(3)
    for drive, found in zip(drives, leaky_states(drives, recurrent, 0.3), strict=True):
        state = 0.7 * state + np.tanh(drive[0].numpy() + recurrent.numpy() @ state)
        np.testing.assert_allclose(found[0], state)


def test_whitening_damps_each_principal_direction(device):
    x = (noise(500, 6) @ noise(6, 6, seed=1)).to(device)
    mean, matrix = whitening_map([x], 8, 0.05, torch.Generator().manual_seed(0))
    shares = np.linalg.eigvalsh(np.corrcoef(x.T.cpu())) / 6
    found = np.linalg.eigvalsh(np.cov(((x - mean) @ matrix).T.cpu(), bias=True))
    np.testing.assert_allclose(found, [0, 0, *(shares / (1 + shares / 0.05))], atol=1e-9)


def test_whitening_keeps_directions_that_few_examples_do_not_span():
    _, matrix = whitening_map([noise(4, 100)], 32, 0.05, torch.Generator().manual_seed(0))
    assert torch.linalg.matrix_rank(matrix) == 32


def test_kernel_ridge_and_its_leave_one_out_match_scikit_learn(device):
    points = kernel_ridge.on_sphere(noise(1, 30, 5) / 5**0.5).to(device)
    targets = F.one_hot(torch.arange(30) % 3).to(points)
    basis, ridge = kernel_ridge.Basis(points, 1.0), points.new_full((1, 1), 0.1)
    moments = basis.moments(points, targets)
    coefficients = basis.coefficients(kernel_ridge.ridge_weights(*moments, ridge))
    _, held_out = kernel_ridge.leave_one_out(*moments, ridge, basis.features(points), targets)
    x, y = points[0].cpu().numpy(), targets.cpu().numpy()
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 + kernel_ridge.HEIGHT**2)
    fitted = kernel_ridge.gaussian(kernel_ridge.distances(points, points), 1.0) @ coefficients
    np.testing.assert_allclose(fitted[0].cpu(), peer.fit(x, y).predict(x), atol=2e-3)
    expected = [
        peer.fit(np.delete(x, row, 0), np.delete(y, row, 0)).predict(x[[row]])[0]
        for row in range(30)
    ]
    np.testing.assert_allclose(held_out[0].cpu(), expected, atol=2e-3)


def test_sharpness_has_the_least_cross_entropy(device):
    labels = torch.arange(3000) % 3
    scores = 0.3 * noise(3000, 3) + 0.5 * F.one_hot(labels)

    def loss(factor):
        return -special.log_softmax(factor * scores.numpy(), 1)[np.arange(3000), labels].mean()

    best = optimize.minimize_scalar(loss, bounds=(0.1, 100)).x
    assert float(fit_sharpness(scores.to(device), labels.to(device))) == pytest.approx(best, 0.01)


def test_a_few_right_answers_do_not_give_certainty():
    labels = torch.arange(10) % 2
    scores = F.one_hot(labels).double()
    confidence = (scores * fit_sharpness(scores, labels)).softmax(1).max()
    assert float(confidence) == pytest.approx(11 / 12, 1e-4)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_balanced_order_starts_with_every_class(labels):
    labels = torch.tensor(labels)
    order = balanced_order(labels, torch.Generator().manual_seed(0))
    assert sorted(order.tolist()) == list(range(len(labels)))
    assert set(labels[order[: len(labels.unique())]].tolist()) == set(labels.tolist())
