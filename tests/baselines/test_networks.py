"""The networks and the two front ends, against plain transcriptions and other libraries."""

import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from torch import nn
from torch.nn import functional as F

from esnfault.baselines import dbn
from esnfault.baselines.cnn import LEAK, BispectrumCNN
from esnfault.baselines.dropout import Dropout
from esnfault.baselines.recurrent import FrameRNN
from esnfault.baselines.wdcnn import Average, WideKernelCNN
from esnfault.errors import EsnfaultError
from esnfault.functional.bispectra import centred_plane
from esnfault.nn.bispectrum import BispectrumValues
from esnfault.nn.fixed_length import FixedLength
from esnfault.nn.signals import Signals
from esnfault.nn.spectrum import LogSpectrum


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def noise(lengths, channels=2):
    pieces = [torch.randn(channels, length, dtype=torch.float64) for length in lengths]
    return pieces, Signals.join(pieces, torch.tensor(lengths))


def badly_padded(signals):
    padded = signals.padded()
    return padded.masked_fill(padded == 0, torch.nan)


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(("n_fft", "side"), [(32, 1), (72, 6), (256, 29)])
def test_cnn_equals_plain_layers(n_fft, side, batch_norm, device):
    values = BispectrumValues(n_fft)(torch.randn(3, 2, 300, dtype=torch.float64)).to(device)
    network = BispectrumCNN(values.shape[1:], 4, n_fft, batch_norm, 0).to(values)
    for parameter in network.layers.parameters():
        nn.init.normal_(parameter)
    x = centred_plane(values, n_fft).reshape(6, 1, n_fft, n_fft)
    for layer in network.layers:
        x = F.avg_pool2d(F.conv2d(x, layer.weight, layer.bias), 2)
        if batch_norm:
            x = F.batch_norm(x, None, None, layer.norm.weight, layer.norm.bias, training=True)
        x = F.leaky_relu(x, LEAK)
    assert x.shape == (6, 3, side, side)
    assert [layer.weight.shape[-1] for layer in network.layers] == [5, 7, 3]
    torch.testing.assert_close(network(values), network.head(x.reshape(3, -1)))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_recurrent_networks_ignore_padding(cell, lengths):
    network = FrameRNN(2, 3, cell, 8, 0).double()
    pieces, signals = noise(lengths)
    expected = []
    for piece in pieces:
        frames = [F.pad(each, (0, 8 - each.shape[1])).flatten() for each in piece.split(8, 1)]
        expected.append(network.head(network.layers(torch.stack(frames))[0].mean(0)))
    assert (network.layers.num_layers, network.layers.hidden_size) == (3, 32)
    logits = network(badly_padded(signals), signals.lengths)
    torch.testing.assert_close(logits, torch.stack(expected))


@given(length=st.integers(64, 20_000), channels=st.integers(1, 3))
def test_wdcnn_takes_any_window(length, channels):
    network = WideKernelCNN((channels, length), 5, 0)
    assert network(torch.randn(2, channels, length)).shape == (2, 5)


@given(length=st.integers(1, 50))
def test_average_equals_torchs_adaptive_pooling(length):
    x, positions = torch.randn(2, 4, length, dtype=torch.float64), min(length, 3)
    expected = F.adaptive_avg_pool1d(x, positions)
    torch.testing.assert_close(Average(length, positions).double()(x), expected)


def test_wdcnn_has_the_published_sizes_at_2048_samples():
    x, sizes = torch.randn(2, 1, 2048), []
    for layer in WideKernelCNN((1, 2048), 10, 0):
        x = layer(x)
        if isinstance(layer, nn.MaxPool1d | nn.Linear):
            sizes.append(x.shape[1:])
    assert sizes == [(16, 64), (32, 32), (64, 16), (64, 8), (64, 3), (100,), (10,)]


def test_dropout_drops_its_share_and_keeps_the_mean(device):
    dropout, ones = Dropout(0.2), torch.ones(100_000, device=device)
    assert dropout(ones).unique().tolist() == [0, 1.25]
    assert dropout(ones).mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("gaussian", [True, False])
def test_rbm_update_equals_a_plain_transcription(gaussian, device):
    layer, data = nn.Linear(5, 4).double(), torch.rand(6, 5, dtype=torch.float64)
    w, c, b = layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy(), np.zeros(5)
    machine = dbn.RBM(layer.to(device), gaussian, momentum=0.6)
    ours, theirs = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
    rate, velocities = dbn.GAUSSIAN_RATE if gaussian else dbn.BINARY_RATE, [0, 0, 0]
    for _ in range(3):
        machine.update(data.to(device), ours)
        gradients = [-dbn.WEIGHT_DECAY * w, np.zeros(4), np.zeros(5)]
        for v, draws in zip(data.numpy(), torch.rand(6, 4, generator=theirs).numpy(), strict=True):
            p = expit(w @ v + c)
            drive = w.T @ (draws < p) + b
            v1 = drive if gaussian else expit(drive)
            p1 = expit(w @ v1 + c)
            gradients[0] += (np.outer(p, v) - np.outer(p1, v1)) / 6
            gradients[1] += (p - p1) / 6
            gradients[2] += (v - v1) / 6
        velocities = [0.6 * old + 0.4 * new for old, new in zip(velocities, gradients, strict=True)]
        w, c, b = (old + rate * step for old, step in zip((w, c, b), velocities, strict=True))
    for found, expected in ((layer.weight, w), (layer.bias, c), (machine.visible_bias, b)):
        np.testing.assert_allclose(found.detach().cpu(), expected, atol=1e-12)


def test_pretraining_learns_the_data_and_reaches_every_hidden_layer():
    x = torch.randn(256, 4) @ torch.randn(4, 64) / 2
    network = dbn.BeliefNetwork(64, 2, 0)
    layers = [module for module in network if isinstance(module, nn.Linear)]
    before = [layer.weight.clone() for layer in layers]
    network.pretrain(x, 10, 32, 0.5, torch.Generator().manual_seed(0))
    assert [layer.out_features for layer in layers] == [1000, 500, 100, 2]
    kept = [torch.equal(old, layer.weight) for old, layer in zip(before, layers, strict=True)]
    assert kept == [False, False, False, True]
    machine = dbn.RBM(layers[0], True, 0)
    assert (machine.visible(machine.hidden(x)) - x).var(0).mean() < 0.2 * x.var()


@given(lengths=st.lists(st.integers(1, 60), min_size=1, max_size=5), length=st.integers(1, 80))
def test_fixed_length_equals_numpy(lengths, length):
    pieces, signals = noise(lengths)
    found = FixedLength(length).fit(signals)(badly_padded(signals), signals.lengths)
    expected = [
        [np.interp(np.linspace(0, len(row) - 1, length), range(len(row)), row) for row in piece]
        for piece in pieces
    ]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("lengths", "length"), [([50, 50], 50), ([40, 60, 50], 60), ([40, 900, 50], 100)]
)
def test_fixed_length_learns_the_longest_but_for_outliers(lengths, length, device):
    _, signals = noise(lengths)
    stage = FixedLength().to(device).fit(signals)
    assert stage(signals.padded().to(device), signals.lengths).shape == (len(lengths), 2, length)
    window = torch.randn(2, 2, length, device=device)
    assert torch.equal(stage(window), window)


@pytest.mark.parametrize(("lengths", "n_fft"), [([500, 700], 128), ([4096], 1024), ([40000], 2048)])
def test_log_spectrum_equals_scipys_welch(lengths, n_fft, device):
    pieces, signals = noise(lengths)
    stage = LogSpectrum().to(device).fit(signals)
    found = stage(badly_padded(signals).to(device), signals.lengths).cpu()
    for item, piece in zip(found, pieces, strict=True):
        options = {"noverlap": 3 * n_fft // 4, "return_onesided": False, "scaling": "spectrum"}
        _, power = scipy.signal.welch(piece.numpy(), nperseg=n_fft, **options)
        # SciPy divides by the window's sum, which is half of n_fft.
        np.testing.assert_allclose(item, np.log(power[:, : n_fft // 2 + 1] / 4), atol=1e-6)


def test_log_spectrum_of_silence_is_finite_and_of_a_short_signal_an_error():
    stage = LogSpectrum(32).fit(noise([100])[1])
    assert stage(torch.zeros(1, 2, 100)).isfinite().all()
    with pytest.raises(EsnfaultError, match="shorter than one segment"):
        stage(torch.zeros(1, 2, 31))
