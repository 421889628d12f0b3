import math

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from esnfault.errors import EsnfaultError
from esnfault.functional.time_frequency import (
    MAX_VIEW_SAMPLES,
    four_views,
    morlet_scalogram,
    renyi_entropy,
    spectrogram,
    wigner_ville,
)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("window_length", [32, 45])
def test_spectrogram_equals_scipy(device, window_length):
    x = noise(2, 300)
    window = signal.get_window("hamming", window_length)
    expected = signal.ShortTimeFFT(window, 7, 1).spectrogram(x, p0=0, p1=43)
    found = spectrogram(torch.tensor(x, device=device), window_length, 7)
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-9)


@pytest.mark.parametrize("length", [24, 25])
def test_wigner_ville_equals_its_definition(device, length):
    x = noise(length)
    z, expected = signal.hilbert(x), np.zeros((length, length), complex)
    for t in range(length):
        reach = min(t, length - 1 - t)
        for m in range(-reach, reach + 1):
            turns = np.arange(length) * m / length
            expected[:, t] += z[t + m] * z[t - m].conj() * np.exp(-2j * np.pi * turns)
    found = wigner_ville(torch.tensor(x, device=device), 2)
    np.testing.assert_allclose(found.cpu(), expected[:, ::2], atol=1e-9)


@given(st.integers(2, 80))
def test_wigner_ville_sums_to_the_power_at_each_moment(length):
    x = noise(3, length)
    found = wigner_ville(torch.tensor(x)).mean(-2)
    np.testing.assert_allclose(found, np.abs(signal.hilbert(x)) ** 2, atol=1e-9)


def test_scalogram_equals_pywavelets(device):
    x, frequencies = noise(600), np.array([0.02, 0.04, 0.06])
    centre = 6 / (2 * math.pi)
    coefficients, _ = pywt.cwt(x, centre / frequencies, f"cmor2.0-{centre}", precision=16)
    # PyWavelets' wavelet has unit area, where this one has unit energy.
    expected = np.abs(coefficients) ** 2 * 2 * math.sqrt(math.pi)
    found = morlet_scalogram(torch.tensor(x, device=device), torch.tensor(frequencies))
    np.testing.assert_allclose(found.cpu(), expected, atol=0.04 * expected.max())


@given(st.integers(1, 64), st.floats(1e-6, 1e6))
def test_entropy_counts_equal_cells_in_bits(cells, scale):
    plane = scale * (torch.arange(64) < cells).view(8, 8)
    assert renyi_entropy(plane).item() == pytest.approx(math.log2(cells), abs=1e-4)


def test_entropy_is_of_the_third_order():
    expected = -math.log2(0.25**3 + 0.75**3) / 2
    assert renyi_entropy(torch.tensor([[1.0, -3.0]])).item() == pytest.approx(expected)


@pytest.mark.parametrize("length", [256, 1921, 6000])
def test_the_views_show_a_burst_at_its_time_and_frequency(device, length):
    time = torch.arange(length, device=device)
    burst = torch.sin(0.25 * math.pi * time) * torch.exp(-((time / length - 0.75) ** 2) * 200)
    views = four_views(1e-20 * burst)
    assert {view.shape for view in views.values()} == {(256, 256)}
    for name in ("STFT", "Wigner-Ville", "CWT"):
        assert divmod(views[name].argmax().item(), 256) == pytest.approx((64, 192), abs=8)


@pytest.mark.parametrize(
    "x", [torch.ones(500), torch.arange(9), torch.arange(MAX_VIEW_SAMPLES + 1)]
)
def test_views_refuse_what_they_cannot_show(x):
    with pytest.raises(EsnfaultError, match="views"):
        four_views(x)
