"""The deep ESN's stages against plain float64 transcriptions of the paper's equations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate2d

from esnfault import EsnfaultError
from esnfault.functional import filters
from esnfault.nn import (
    Autoencoder,
    Bispectrum,
    FixedConv,
    RandomLayer,
    Readout,
    Reservoir,
    Standardize,
)


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def plain_fixed_layers(image, prewitt=5, sobel=7, gaussian=3, sigma=1.0, pool=2):
    def pooled(x):
        height, width = x.shape[0] // pool, x.shape[1] // pool
        return x[: height * pool, : width * pool].reshape(height, pool, width, pool).mean((1, 3))

    def edge(x):
        return pooled(np.maximum(x, 0))

    def conv(x, kernel):
        return correlate2d(x, kernel, "valid")

    ph = np.repeat(np.arange(prewitt // 2, -prewitt // 2, -1)[:, None], prewitt, 1)
    sh = np.array([[1, 2, 1], [0, 0, 0], [-1, -2, -1]])
    while len(sh) < sobel:
        sh = correlate2d(sh, np.outer([1, 2, 1], [1, 2, 1]))
    i, j = np.mgrid[1 : gaussian + 1, 1 : gaussian + 1]
    g = np.exp(-((2 * i - gaussian - 1) ** 2 + (2 * j - gaussian - 1) ** 2) / (8 * sigma**2))
    a, b = edge(conv(image, ph)), edge(conv(image, ph.T))
    maps = conv(a, sh), conv(b, sh), conv(a, sh) + conv(b, sh.T)
    return np.stack([pooled(conv(edge(each), g)) for each in maps])


def test_three_by_three_kernels_are_the_papers():
    assert torch.outer(*filters.prewitt_taps(3)).tolist() == [[1, 1, 1], [0, 0, 0], [-1, -1, -1]]
    assert torch.outer(*filters.sobel_taps(3)).tolist() == [[1, 2, 1], [0, 0, 0], [-1, -2, -1]]


def test_fixed_layers_at_the_papers_size(device):
    images = normal(2, 256, 256)
    expected = np.stack([plain_fixed_layers(image).ravel() for image in images.numpy()])
    found = FixedConv().to(device)(images.float().to(device))
    assert found.shape == (2, 2523)
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-4 * expected.max())


@given(
    st.sampled_from([3, 5, 9]),
    st.sampled_from([3, 5, 7]),
    st.sampled_from([1, 3, 5]),
    st.integers(1, 2),
)
def test_fixed_layers_of_any_odd_size_on_several_channels(prewitt, sobel, gaussian, pool):
    images, sizes = normal(2, 2, 57, 64), (prewitt, sobel, gaussian, 0.8, pool)
    expected = [[plain_fixed_layers(image, *sizes) for image in item] for item in images.numpy()]
    np.testing.assert_allclose(FixedConv(*sizes)(images), np.reshape(expected, (2, -1)), atol=1e-8)


def test_the_short_cut_for_symmetric_images_changes_nothing(device):
    images = Bispectrum(64)(normal(3, 2, 500).exp().to(device))
    torch.testing.assert_close(FixedConv(symmetric=True)(images), FixedConv()(images))


def test_the_three_maps_differ_on_a_bispectrum_even_when_transposed():
    maps = FixedConv()(Bispectrum()(normal(1, 2000).float().exp())).view(3, 29, 29)
    for one, other in [(0, 1), (0, 2), (1, 2)]:
        for turned in (maps[other], maps[other].T):
            assert (maps[one] - turned).norm() > 0.05 * maps[one].norm()


def test_fixed_layers_refuse_even_kernels_and_small_images():
    with pytest.raises(EsnfaultError, match="sobel must be an odd size"):
        FixedConv(sobel=4)
    with pytest.raises(EsnfaultError, match="too small"):
        FixedConv()(torch.zeros(1, 16, 16))


def test_autoencoder_equals_adam_on_its_loss(device):
    x, stage = normal(70, 20), Autoencoder(hidden=8, epochs=2, learning_rate=1e-2, batch_size=32)
    encoder, decoder, batches = stage.draw(70, 20)
    weights = [each.double().requires_grad_() for each in (encoder, decoder)]
    optimizer = torch.optim.Adam(weights, lr=1e-2)
    for rows in batches:
        optimizer.zero_grad()
        ((torch.sigmoid(x[rows] @ weights[0]) @ weights[1] - x[rows]) ** 2).mean().backward()
        optimizer.step()
    assert sorted(torch.cat(batches).tolist()) == sorted(2 * list(range(70)))
    found = stage.to(device).fit(x.to(device))(x.to(device))
    torch.testing.assert_close(found.cpu(), torch.sigmoid(x @ weights[0]).detach())
    assert (found.cpu() - torch.sigmoid(x @ encoder.double())).abs().max() > 0.01


def test_reservoir_equals_equation_17(device):
    u = normal(5, 30)
    stage = Reservoir(units=7, spectral_radius=1.05, leak_rate=0.59).to(device)
    found = stage(u.to(device)).cpu()
    w_in, w = stage.input_weights.cpu().numpy(), stage.recurrent_weights.cpu().numpy()
    for row, output in zip(u.numpy(), found, strict=True):
        x1 = np.tanh(w_in @ row)
        x2 = (1 - 0.59) * x1 + np.tanh(w_in @ row + w @ x1)
        x3 = (1 - 0.59) * x2 + np.tanh(w_in @ row + w @ x2)
        np.testing.assert_allclose(output, np.r_[row, x3], atol=1e-12)
    torch.testing.assert_close(stage(u.to(device)).cpu(), found)


@given(st.integers(1, 15), st.integers(1, 40), st.integers(0, 10**6))
def test_reservoir_matrices_are_scaled_as_in_equations_14_and_16(units, inputs, seed):
    stage = Reservoir(units, spectral_radius=0.7, seed=seed).fit(normal(1, inputs))
    assert abs(np.linalg.eigvals(stage.recurrent_weights)).max() == pytest.approx(0.7)
    assert np.linalg.svd(stage.input_weights, compute_uv=False)[0] == pytest.approx(1)


def test_the_input_matrix_is_sparse_and_follows_the_seed_alone(device):
    u = normal(1, 1500)
    first, other = (Reservoir(seed=seed).fit(u).input_weights for seed in (0, 1))
    torch.manual_seed(123)
    assert torch.equal(Reservoir(seed=0).fit(u.to(device)).input_weights.cpu(), first)
    assert not torch.equal(first, other)
    assert (first != 0).double().mean().item() == pytest.approx(0.1, abs=0.02)


def test_standardize_uses_the_training_statistics_and_silences_constants(device):
    x = normal(50, 3) * torch.tensor([1e-9, 0, 1e9]) + torch.tensor([0, 0.1, 0])
    stage = Standardize().fit(x.to(device))
    new = (x[:4] + torch.tensor([0, 5, 0])).to(device)
    expected = ((x[:4] - x.mean(0)) / x.std(0, correction=0)).index_fill(1, torch.tensor([1]), 0)
    torch.testing.assert_close(stage(new).cpu(), expected)


@pytest.mark.parametrize("kind", [Standardize, Autoencoder, RandomLayer, Reservoir, Readout])
def test_modules_take_arrays_and_integers_and_refuse_another_width(kind):
    counts, labels = np.random.default_rng(0).integers(0, 9, (30, 5)), torch.arange(30) % 2
    floats = torch.tensor(counts).float()
    stage = kind().fit(counts, labels)
    torch.testing.assert_close(stage(counts), kind().fit(floats, labels)(floats))
    torch.testing.assert_close(stage(floats.double()).float(), stage(floats))
    with pytest.raises(EsnfaultError, match="fitted on 5 features, not 1"):
        stage(floats[:, :1])


def test_fixed_layers_take_integer_images():
    images = (100 * normal(2, 64, 64)).short()
    assert torch.equal(FixedConv()(images), FixedConv()(images.float()))


@pytest.mark.parametrize("density", [0.1, 1.0])
def test_the_last_states_are_the_last_of_all_states(device, density):
    stage, sequences = Reservoir(30, density=density), normal(5, 9, 3).to(device)
    torch.testing.assert_close(stage.last_states(sequences), stage.states(sequences)[:, -1])


def test_an_unfitted_stage_says_so():
    with pytest.raises(EsnfaultError, match="Autoencoder is not fitted"):
        Autoencoder()(torch.zeros(1, 3))
