import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from esnfault.functional.decibels import FLAT_DB, decibel_spectrum, segment_length
from esnfault.functional.held_out import rms_distances, spread_out


@pytest.mark.parametrize("bins", [1, 4])
@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
def test_the_spectrum_is_scipys_in_any_unit(bins, unit, device):
    x = 3 + torch.randn(2, 3, 1000, generator=torch.Generator().manual_seed(0))
    power = signal.welch(x.double().numpy(), nperseg=64, scaling="spectrum", return_onesided=False)[
        1
    ]
    # SciPy divides by the window's sum, which is half its length.
    bands = power[..., 1:33].reshape(2, 3, -1, bins).mean(-1) / 4
    found = decibel_spectrum((unit * x).to(device), 64, bins=bins)
    np.testing.assert_allclose(found.cpu(), 10 * np.log10(bands * unit**2), atol=1e-3)


def test_a_constant_is_flat_whatever_pads_it():
    x = torch.full((2, 1, 300), 0.1)
    x[0, :, 200:] = 7
    spectrum = decibel_spectrum(x, 64, torch.tensor([200, 300]))
    assert spectrum.isfinite().all() and spectrum.max() < FLAT_DB


@pytest.mark.parametrize(("length", "expected"), [(10, 32), (1023, 64), (1024, 128), (10**5, 512)])
def test_segment_length_follows_the_typical_signal(length, expected):
    assert segment_length(torch.tensor([2, length, 10**6]), 8, 512) == expected


@given(st.integers(1, 300), st.integers(0, 300), st.integers(1, 100))
def test_choosing_in_two_steps_equals_choosing_once(first, second, most):
    positions = torch.arange(first + second)
    pool = torch.cat([spread_out(positions[:first], most), positions[first:]])
    assert torch.equal(pool[spread_out(pool, most)], spread_out(positions, most))


def test_the_choice_is_even_and_out_of_step_with_a_repeating_order():
    chosen = spread_out(torch.arange(4096), 64)
    assert chosen.diff().max() < 3 * 64
    assert (chosen % 4).bincount().min() >= 12


def test_distances_are_root_mean_squares():
    x, examples = torch.randn(2, 5, 2, 7, generator=torch.Generator().manual_seed(0)).double()
    expected = (x[:, None] - examples).square().mean((2, 3)).sqrt()
    torch.testing.assert_close(rms_distances(x, examples), expected)
