import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample

from esnfault.data.cycles import to_crank_angle
from esnfault.data.cycles.speed import position_at
from esnfault.errors import EsnfaultError

TIME = np.arange(20_000)


@pytest.mark.parametrize("points", [256, 1000, 3000])
def test_a_steady_cycle_equals_fourier_resampling(points):
    spectrum = np.random.default_rng(0).normal(size=(2, 100, 2)) @ [1, 1j]
    cycle = np.fft.irfft(spectrum, 1000)
    cycles = to_crank_angle(np.tile(cycle, 5), [1000, 2000, 3000, 4000], points)
    assert cycles.shape == (3, 2, points)
    assert np.abs(cycles - resample(cycle, points, axis=1)).max() < 1e-3 * np.abs(cycle).max()


def test_an_order_stands_still_while_the_speed_doubles():
    turns = TIME / 600 * (1 + TIME / 40_000)
    marks = np.interp(np.arange(1, 49), turns, TIME)
    cycles = to_crank_angle(np.sin(2 * np.pi * 12 * turns), marks, 360)
    assert np.abs(cycles - np.sin(2 * np.pi * 12 * np.arange(360) / 360)).max() < 0.02


@pytest.mark.parametrize("order", [101, 130, 490])
def test_orders_above_the_new_nyquist_frequency_are_removed(order):
    tone = np.sin(2 * np.pi * order * TIME / 1000).astype(np.float32)
    cycles = to_crank_angle(tone, np.arange(1000.3, 19_000, 1000), 200)
    assert cycles.dtype == np.float32
    assert np.abs(cycles).max() < 1e-3


def test_a_constant_stays_constant_to_the_very_ends():
    assert to_crank_angle(np.full((1, 90), 3), [0, 41.5, 90], 16) == pytest.approx(3, rel=1e-5)


@given(st.lists(st.floats(1, 1000), min_size=1, max_size=8))
def test_the_angle_curve_rises_through_any_marks(lengths):
    marks = np.cumsum([0, *lengths])
    curve = position_at(marks, np.arange(50 * len(lengths) + 1) / 50)
    assert (np.diff(curve) > 0).all()
    assert curve[::50] == pytest.approx(marks)


def test_no_cycle_gives_an_empty_batch():
    assert to_crank_angle(np.ones((3, 50)), [7.0], 16).shape == (0, 3, 16)


@pytest.mark.parametrize("marks", [[10, 5], [0, 51], [-5, 20], [0, np.nan]])
def test_impossible_marks_are_refused(marks):
    with pytest.raises(EsnfaultError, match="must increase and lie within"):
        to_crank_angle(np.ones((1, 50)), marks, 16)


def test_importing_loads_neither_scipy_nor_torch():
    code = "import sys, esnfault.data.cycles; print({'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
