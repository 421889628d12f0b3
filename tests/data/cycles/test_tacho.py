import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esnfault.data.cycles import cycle_rpm, marks_from_tacho
from esnfault.data.simulator import simulate
from esnfault.errors import EsnfaultError

RATE = 48_000


def turning(revolutions=21.5, period=2400.0, change=0.0, start=-0.3):
    """Revolutions at each sample. The speed grows by the share `change` over the recording."""
    time = np.arange(int(revolutions * period / (1 + change / 2)))
    return start + time / period * (1 + change / 2 * time / len(time))


def wheel(turns, shape="square", teeth=1, missing=0):
    """A tooth's pulse rises through half its height at each whole multiple of 1 / teeth."""
    position = turns * teeth
    tooth = np.floor(position + 0.25)
    part = position - tooth
    edge = 1.5 * np.gradient(position)
    if shape == "sine":
        pulse = (1 + np.sin(2 * np.pi * part)) / 2
    else:
        width = 0.5 if shape == "square" else 5 * edge
        pulse = (np.tanh(part / edge) - np.tanh((part - width) / edge)) / 2
    return pulse * (tooth % teeth < teeth - missing)


def turns_at(marks, turns):
    return np.interp(marks, np.arange(len(turns)), turns)


@given(
    shape=st.sampled_from(["square", "sine", "spike"]),
    teeth=st.sampled_from([1, 2, 3, 12, 60]),
    strokes=st.sampled_from([2, 4]),
    change=st.floats(-0.4, 1),
    gain=st.sampled_from([5, -5, 1e-3]),
    noise=st.sampled_from([0, 0.05]),
)
def test_any_pulse_train_gives_marks_a_cycle_apart(shape, teeth, strokes, change, gain, noise):
    turns = turning(change=change)
    pulses = wheel(turns, shape, teeth) + noise * np.random.default_rng(0).normal(size=len(turns))
    marks = marks_from_tacho(gain * pulses + 7, strokes=strokes, pulses=teeth)
    assert len(marks) >= 42 // strokes
    tolerance = 0.03 / teeth if shape == "sine" and noise else 0.001
    assert np.diff(turns_at(marks, turns)) == pytest.approx(strokes / 2, abs=tolerance + 0.001)


@given(
    kind=st.sampled_from([(60, 2), (36, 1), (12, 1), (4, 1), (24, 3)]),
    shape=st.sampled_from(["square", "sine", "spike"]),
    start=st.floats(-0.95, -0.1),
    change=st.floats(-0.3, 0.6),
    is_told=st.booleans(),
)
def test_the_gap_of_a_wheel_is_the_angle_reference(kind, shape, start, change, is_told):
    turns = turning(change=change, start=start)
    told = {"pulses": kind[0], "missing": kind[1]} if is_told else {}
    found = turns_at(marks_from_tacho(wheel(turns, shape, *kind), **told), turns)
    assert len(found) >= 10
    assert found == pytest.approx(round(found[0]) + 2 * np.arange(len(found)), abs=0.001)


def test_an_inductive_pickup_whose_swing_grows_with_speed():
    turns = turning(60, 4000, change=3)
    speed = np.gradient(turns)
    swing = np.sin(2 * np.pi * 60 * turns) * (turns * 60 % 60 < 58) * speed / speed[0]
    found = turns_at(marks_from_tacho(swing), turns)
    assert len(found) == 30
    assert np.diff(found) == pytest.approx(2, abs=0.005)


def test_a_two_sided_spike_is_timed_where_it_passes_zero():
    turns = turning()
    past = ((turns + 0.5) % 1 - 0.5) * 200
    spikes = -past * np.exp(-(past**2)) + np.random.default_rng(0).normal(0, 0.01, len(past))
    assert turns_at(marks_from_tacho(spikes), turns) == pytest.approx(range(0, 21, 2), abs=0.001)


@pytest.mark.parametrize(("teeth", "missing"), [(1, 0), (60, 2)])
def test_lost_and_stray_pulses_are_mended(teeth, missing):
    turns = turning()
    clean = wheel(turns, "spike", teeth, missing)
    spoilt = clean * (np.abs(turns - 5 - 3 / teeth) > 0.4 / teeth)
    spoilt *= np.abs(turns - 11 - 4 / teeth) > 0.4 / teeth
    spoilt[np.searchsorted(turns, 17 + 1.6 / teeth)] = 9
    assert marks_from_tacho(spoilt) == pytest.approx(marks_from_tacho(clean), abs=0.5)


@given(
    kind=st.sampled_from([(1, 0), (2, 0), (60, 0), (60, 2)]),
    shape=st.sampled_from(["square", "sine", "spike"]),
    strokes=st.sampled_from([2, 4]),
    block=st.integers(15_000, 50_000),
    early=st.integers(0, 5),
)
def test_blocks_of_a_stream_give_the_marks_of_the_whole(kind, shape, strokes, block, early):
    tacho = wheel(turning(change=0.02), shape, *kind)
    settings = {"strokes": strokes, "sample_rate": RATE, "rpm": 1205}
    marks, start, previous = [], 0, None
    for end in range(block, len(tacho) + block, block):
        found = marks_from_tacho(tacho[start:end], previous=previous, **settings) + start
        marks.extend(found[previous is not None :])
        start = max(round(marks[-1]) - early, 0)
        previous = np.array(marks[-2:]) - start
    assert marks == pytest.approx(marks_from_tacho(tacho, **settings), abs=1)


@pytest.mark.parametrize("early", [0, 1, 4])
def test_an_edge_at_the_very_start_is_kept(early):
    tacho = wheel(turning(period=2400.37))
    marks = marks_from_tacho(tacho)
    start = int(marks[3]) - early
    assert marks_from_tacho(tacho[start:]) + start == pytest.approx(marks[3:], abs=0.01)


@pytest.mark.parametrize("teeth", [0.5, 1, 4, 60])
def test_a_known_speed_gives_the_pulse_count(teeth):
    marks = marks_from_tacho(wheel(turning() * teeth), sample_rate=RATE, rpm=1203)
    assert cycle_rpm(marks, RATE) == pytest.approx(1200, rel=1e-4)


def test_the_simulated_tacho_gives_every_cycle():
    made = next(simulate(tacho=True, cycles=5, start="aligned"))
    marks = marks_from_tacho(made.samples[1])
    assert marks == pytest.approx(np.arange(6) * 120 * made.sample_rate / made.rpm, abs=6)


def test_too_few_pulses_give_no_cycle():
    assert len(marks_from_tacho(wheel(turning(1.9)))) < 2
    assert len(marks_from_tacho(wheel(turning(0.9), "square", 60, 2), pulses=60, missing=2)) < 2


@pytest.mark.parametrize(
    ("tacho", "settings", "message"),
    [
        (np.ones(5000), {}, "flat"),
        (np.full(5000, np.nan), {}, "not numbers"),
        (np.random.default_rng(0).normal(size=50_000), {}, "too uneven"),
        (wheel(turning(), teeth=60), {"sample_rate": RATE}, "72000 r/min.*data.pulses"),
        (wheel(turning(), teeth=117), {"sample_rate": RATE, "rpm": 1200}, "117.0.*data.pulses"),
        (wheel(turning()), {"sample_rate": RATE, "rpm": 1200, "pulses": 2}, "data.pulses"),
        (wheel(turning(), teeth=60, missing=2), {"pulses": 58}, "every 60 teeth.*data.pulses"),
        (wheel(turning(), teeth=60), {"missing": 2}, "data.missing_teeth"),
        (wheel(turning()), {"strokes": 3}, "data.strokes"),
        (wheel(turning()), {"pulses": 0}, "data.pulses"),
    ],
)
def test_refusals_name_the_cause(tacho, settings, message):
    with pytest.raises(EsnfaultError, match=message):
        marks_from_tacho(tacho, **settings)
