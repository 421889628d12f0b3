"""Each window's context, as the cut measures it."""

from dataclasses import replace

import numpy as np
import pytest

from esnfault.data.preprocessing import Preprocessing
from esnfault.io import Recording
from tests.helpers import RATE

TIMES = np.arange(8 * RATE) / RATE
SPEEDS = 1000 + 250 * TIMES
TURNS = np.cumsum(SPEEDS) / 60 / RATE
NOISE = np.random.default_rng(0).normal(size=(1, len(TIMES)))


def measured(plan, clue, block, rpm=None):
    whole = Recording(NOISE, RATE, ("1",), (None,))
    parts = [slice(start, start + block) for start in range(0, len(TIMES), block)]
    blocks = [
        replace(whole, samples=NOISE[:, part], **{name: each[part] for name, each in clue.items()})
        for part in parts
    ]
    cuts = list(Preprocessing(("1",), (None,), **plan).cut(blocks, rpm))
    return {name: np.concatenate([cut.measured[name] for cut in cuts]) for name in cuts[0].measured}


@pytest.mark.parametrize("block", [len(TIMES), 15000])
@pytest.mark.parametrize("clue", [{"speeds": SPEEDS}, {"tacho": np.sin(2 * np.pi * TURNS)}])
@pytest.mark.parametrize(
    "plan",
    [
        {"sample_rate": RATE, "window": 2048},
        {"sample_rate": RATE / 2, "window": 1024},
        {"sample_rate": RATE, "cycles_from": "tacho"},
        {"sample_rate": RATE, "cycles_from": "tacho", "angle_points": 360},
    ],
)
def test_each_window_of_a_run_up_has_its_own_speed(plan, clue, block):
    found = measured(plan, clue, block)
    middles = found["time"] + found["duration"] / 2
    np.testing.assert_allclose(found["rpm"], 1000 + 250 * middles, rtol=0.015)
    assert middles[0] < 0.4 and middles[-1] > 7.6


def test_a_stated_speed_overrides_the_files_own():
    found = measured({"sample_rate": RATE, "window": 2048}, {"speeds": SPEEDS}, 15000, rpm=1234)
    assert set(found["rpm"]) == {1234}


def test_a_cycle_at_fixed_angles_has_a_rate_that_follows_its_speed():
    plan = {"sample_rate": RATE, "cycles_from": "rpm", "angle_points": 360}
    found = measured(plan, {"speeds": SPEEDS}, len(TIMES))
    np.testing.assert_allclose(found["sample_rate"], 360 * found["rpm"] / 120)
