"""Order tracking, order and envelope spectra and cycle alignment, against SciPy and plain NumPy."""

import numpy as np
import pytest
import torch
from scipy import signal
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from esnfault.errors import EsnfaultError
from esnfault.functional import (
    align_cycles,
    band_envelopes,
    envelope_spectrum,
    order_spectrum,
    order_track,
)
from esnfault.functional.alignment import cycle_template, fold_cycles, mean_cycle

RATE = 8000
TIMES = np.arange(2 * RATE) / RATE


@pytest.mark.parametrize("rpm", [900 + 600 * TIMES, 1500 + 300 * np.sin(5 * TIMES)])
def test_order_tracking_is_a_spline_through_the_samples_by_angle(rpm):
    turns = cumulative_trapezoid(rpm / 60, TIMES, initial=0)
    x = np.sin(2 * np.pi * 3 * turns) + 0.5 * np.cos(2 * np.pi * 11.5 * turns)
    expected = CubicSpline(turns, x)(np.linspace(0, turns[-1], len(x)))
    np.testing.assert_allclose(order_track(x, rpm)[8:-8], expected[8:-8], atol=5e-3)


def test_tracking_gathers_a_run_ups_order_into_one_line():
    rpm = 900 + 600 * TIMES
    x = np.sin(2 * np.pi * 7 * cumulative_trapezoid(rpm / 60, TIMES, initial=0))
    smeared, sharp = (order_spectrum(each, 1500, RATE) for each in (x, order_track(x, rpm)))
    assert smeared.max() < 0.05
    assert sharp[7 * 4 - 1] == pytest.approx(0.5, rel=0.01)


def test_a_steady_speed_changes_nothing():
    x = torch.randn(2, 3, 100, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(order_track(x, np.full(100, 700)), x)


def test_the_order_spectrum_is_scipys_periodogram_summed_by_order():
    x, rpm = np.random.default_rng(0).normal(size=(2, 3, len(TIMES))), np.array([1200.0, 2345.0])
    hz, density = signal.periodogram(x, RATE, "cosine", 16 * len(TIMES))
    for item, found in enumerate(order_spectrum(x, rpm, RATE, 0.5, 20)):
        steps = np.rint(hz / (rpm[item] / 60) / 0.5)
        expected = [density[item][:, steps == step].sum(1) * hz[1] for step in range(1, 41)]
        np.testing.assert_allclose(found, np.transpose(expected), rtol=0.04)


def test_envelopes_are_those_of_scipys_hilbert_transform():
    x = np.random.default_rng(0).normal(size=4096)
    spectrum = np.fft.rfft(x)
    spectrum[:512] = spectrum[1024:] = 0
    powers = np.abs(signal.hilbert(np.fft.irfft(spectrum))) ** 2
    found = band_envelopes(x, [(0.25, 0.5)])
    np.testing.assert_allclose(found[0], powers[::4] / powers.mean(), atol=1e-9)


@pytest.mark.parametrize("gain", [1e-4, 1, 1e4])
def test_the_envelope_spectrum_gives_the_depth_and_order_of_a_modulation(gain):
    x = gain * (1 + 0.2 * np.cos(2 * np.pi * 3.5 * 25 * TIMES)) * np.sin(2 * np.pi * 2500 * TIMES)
    found = envelope_spectrum(x, 1500, RATE, bands=[(0.5, 0.75)])[0]
    assert found.argmax() == 3.5 * 4 - 1
    assert found.max() == pytest.approx(0.2**2 / 2 / (1 + 0.2**2 / 2), rel=0.01)


def test_alignment_is_the_best_of_all_rolls():
    rng = np.random.default_rng(0)
    template = rng.normal(size=(3, 90))
    shifts = rng.integers(90, size=20)
    cycles = np.stack([np.roll(template + 0.2 * rng.normal(size=(3, 90)), at, 1) for at in shifts])
    expected = [
        max((np.roll(cycle, at, 1) for at in range(90)), key=lambda each: (each * template).sum())
        for cycle in cycles
    ]
    np.testing.assert_allclose(align_cycles(cycles, template), expected, atol=1e-9)


def test_the_mean_cycle_does_not_depend_on_where_a_recording_begins():
    angles = torch.linspace(0, 7.3, 6000) + torch.tensor([0.0, 0.31, 0.77])[:, None]
    curves = (4 * (2 * torch.pi * angles).cos()).exp() + 9 * (6 * torch.pi * angles + 1).sin()
    cycles, weights = fold_cycles(curves[:, None], torch.full((3, 1), 7.3), 360, 16)
    assert weights.count_nonzero(1).tolist() == [7] * 3
    means = mean_cycle(cycles, weights, cycle_template(cycles, weights))
    torch.testing.assert_close(means, means[:1].expand_as(means), atol=0.4, rtol=0)
    assert means.max().item() == pytest.approx(curves.max().item(), rel=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: order_track(x, [1500]), "one speed for each"),
        (lambda x: order_track(x, np.zeros(len(x))), "above 0"),
        (lambda x: order_spectrum(x, -5, RATE), "above 0"),
        (lambda x: order_spectrum(x, 1500, RATE, step=0), "step"),
        (lambda x: order_spectrum(np.stack([x] * 3), [900, 1500], RATE), "3 signals"),
        (lambda x: envelope_spectrum(x, 1500, RATE, bands=[(1000, 2000)]), "shares"),
        (lambda x: align_cycles(x.reshape(2, -1), x[None]), "template"),
    ],
)
def test_bad_arguments_get_a_clear_error(call, message):
    with pytest.raises(EsnfaultError, match=message):
        call(np.sin(TIMES))
