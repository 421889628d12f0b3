"""The simulator against the papers' tables and against physics."""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, signal

from esnfault.data.simulator import ENGINES, count_recordings, simulate
from esnfault.data.simulator.crank import START_ANGLE, Crank, steady_crank
from esnfault.data.simulator.cylinder import HEATING_VALUE, INDICATED_EFFICIENCY, Cylinders
from esnfault.data.simulator.sources import (
    Jet,
    Pulses,
    combustion_pulses,
    firing_tdcs,
    valve_pulses,
)
from esnfault.data.simulator.structure import LEAD_SAMPLES, WAVE_SPEED, Structure
from esnfault.errors import EsnfaultError

SIX, THREE = ENGINES["six_cylinder"], ENGINES["three_cylinder"]
SIX_POINT = SIX.points[2]  # 1600 r/min, full load


def fault_of(engine, label):
    return next(fault for fault in engine.faults if fault.label == label)


def even_crank(rpm, cycles):
    angles = np.array([-3.0, cycles + 3.0]) * 720
    return Crank(angles, (angles - START_ANGLE) / (6 * rpm))


def events(engine, label, cycles=20):
    """Each source's mean angle after TDC and mean size, by cylinder, from the same draws."""
    point = SIX_POINT if engine is SIX else engine.points[0]
    fault, rng = fault_of(engine, label), np.random.default_rng(0)
    crank, tdcs = even_crank(point.rpm, cycles), firing_tdcs(engine, cycles)
    pulses = combustion_pulses(Cylinders.at(engine, point, fault), crank, tdcs, rng)
    pulses |= valve_pulses(engine, fault, 0.0, crank, tdcs, rng)
    angles = {name: (crank.angle_at(p.times) - tdcs).mean(1) for name, p in pulses.items()}
    return angles, {name: np.abs(p.sizes).mean(1) for name, p in pulses.items()}


def rising_edges(recording):
    tacho = recording.samples[-1] - 2.5
    before = np.flatnonzero((tacho[1:-1] < 0) & (tacho[2:] >= 0)) + 1
    return before + tacho[before] / (tacho[before] - tacho[before + 1])


def power_by_degree(recording, band):
    """The first channel's mean power in a band, at each degree after cylinder 1's firing TDC."""
    sos = signal.butter(4, band, "bandpass", fs=recording.sample_rate, output="sos")
    power = signal.sosfiltfilt(sos, recording.samples[0]) ** 2
    marks = np.concatenate([[0], rising_edges(recording)])
    angles = np.interp(np.arange(int(marks[-1])), marks, 360 * np.arange(len(marks)))
    degrees = np.floor(angles + START_ANGLE).astype(int) % 720
    return np.bincount(degrees, power[: len(degrees)]) / np.bincount(degrees)


def one_impact(cylinder=2, time=0.01):
    sizes = np.zeros((6, 1))
    sizes[cylinder] = 0.1
    return Pulses("intake", np.full((6, 1), time), sizes, 12e-6)


@pytest.fixture(scope="module")
def small_set():
    return list(simulate(cycles=2, recordings=1, tacho=True, start="aligned"))


@pytest.fixture(scope="module")
def three_cylinder():
    return {
        r.label: r
        for r in simulate("three_cylinder", cycles=20, recordings=1, tacho=True, start="aligned")
    }


def test_the_default_set_is_table_4():
    cycles, names = Counter(), set()
    for recording in simulate():
        period = 120 * recording.sample_rate / recording.rpm
        cycles[recording.label, recording.condition] += int(recording.samples.shape[1] // period)
        names.add(recording.name)
        assert recording.channels == ("y3",)
        assert recording.sample_rate == 25_600
    expected = {
        "1300rpm_100pct": 90,
        "1300rpm_50pct": 150,
        "1600rpm_100pct": 150,
        "1600rpm_50pct": 150,
        "2000rpm_100pct": 120,
        "2000rpm_50pct": 150,
    }
    assert all(count == expected[condition] for (_, condition), count in cycles.items())
    assert len(cycles) == 8 * 6
    assert cycles.total() == 6480
    assert len(names) == count_recordings("six_cylinder", 3)
    assert all(re.fullmatch(r"[a-z0-9_]+", name) for name in names)
    assert len(SIX.sensors) == 11


def test_the_three_cylinder_set_covers_its_paper():
    recordings = list(simulate("three_cylinder"))
    assert len(recordings) == count_recordings("three_cylinder", 3)
    assert len({r.label for r in recordings}) == 11
    assert {(r.condition, r.load, r.sample_rate) for r in recordings} == {
        ("1200rpm_0pct", 0, 40_000)
    }
    assert sum(r.samples.shape[1] // (120 * 40_000 / r.rpm) for r in recordings) >= 325


def test_a_recording_holds_whole_cycles(small_set):
    for recording in small_set:
        period = 120 * recording.sample_rate / recording.rpm
        assert recording.samples.shape == (2, math.ceil(2 * period) + 1)
        assert recording.samples.dtype == np.float32
        assert 10 < recording.samples[0].std() < 200  # a few g, as on a cylinder head
        assert recording.rpm == pytest.approx(float(recording.condition[:4]), rel=0.015)


def test_recordings_start_at_any_crank_angle_unless_aligned(small_set):
    def first_mark(recording):
        period = 60 * recording.sample_rate / recording.rpm
        return np.flatnonzero(np.diff(1.0 * (recording.samples[-1] > 2.6)) > 0)[0] / period

    random = list(simulate(cycles=2, recordings=1, tacho=True))
    assert np.histogram([first_mark(each) for each in random], 4, (0, 1))[0].min() >= 5
    assert max(first_mark(each) for each in small_set) < 0.01
    assert [each.samples.shape for each in random] == [each.samples.shape for each in small_set]


def test_the_tacho_marks_each_true_revolution():
    recording = next(simulate(cycles=30, tacho=True, start="aligned"))
    revolution = 60 * recording.sample_rate / recording.rpm
    edges = rising_edges(recording)
    assert recording.channels == ("y3", "tacho")
    assert recording.samples[1, 0] == pytest.approx(2.5)
    assert len(edges) == 60
    assert edges[-1] == pytest.approx(60 * revolution, abs=0.05)
    assert 1e-4 < np.diff(edges).std() / revolution < 3e-3


def test_seeds_and_takes():
    first, second = list(simulate("three_cylinder", cycles=1, recordings=2))[:2]
    again = next(simulate("three_cylinder", cycles=1, recordings=1))
    other_seed = next(simulate("three_cylinder", cycles=1, seed=1))
    np.testing.assert_array_equal(first.samples, again.samples)
    for different in (second, other_seed):
        assert different.rpm != first.rpm
        assert not np.allclose(different.samples[0, :1000], first.samples[0, :1000], atol=1)


def test_a_sensor_does_not_depend_on_the_others():
    everything = next(simulate(sensors=SIX.sensors[::-1], tacho=True, cycles=2))
    assert everything.channels == (*SIX.sensors[::-1], "tacho")
    for sensor in ("y3", "z5"):
        alone = next(simulate(sensors=[sensor], cycles=2)).samples[0]
        np.testing.assert_array_equal(alone, everything.samples[everything.channels.index(sensor)])


def test_the_cylinders_fire_in_order():
    energies = []
    for number in range(1, 7):
        recording = next(simulate(sensors=[f"y{number}"], tacho=True, cycles=10, start="aligned"))
        burns = np.roll(power_by_degree(recording, (500, 3000)), 20).reshape(6, 120)
        assert burns[:, :60].sum() > 5 * burns[:, 60:].sum()
        energies.append(burns.sum(axis=1))
    # One sensor can sit on a mode's node, so each burn is located by all six.
    along_the_head = np.arange(6) @ energies / np.sum(energies, axis=0)
    assert (along_the_head.argsort().argsort() + 1).tolist() == [1, 5, 3, 6, 2, 4]


def test_valves_strike_at_their_angles(three_cylinder):
    power = power_by_degree(three_cylinder["normal"], (5000, 15_000))
    for valve in THREE.valves:
        around = power[int(valve.closes) - 10 : int(valve.closes) + 10]
        assert abs(np.argmax(around > 0.1 * around.max()) - 10) <= 1


@pytest.mark.parametrize("engine", [SIX, THREE], ids=["six", "three"])
def test_the_pressure_curve_does_the_work_that_the_fuel_was_sized_for(engine):
    angle = np.arange(720.0)
    for point in engine.points:
        cylinders = Cylinders.at(engine, point, engine.faults[0])
        work = cylinders.pressure() @ (
            cylinders.volume(angle + 0.5) - cylinders.volume(angle - 0.5)
        )
        efficiency = work / (cylinders.fuel[:, 0] * HEATING_VALUE)
        np.testing.assert_allclose(efficiency, INDICATED_EFFICIENCY, rtol=0.05)


@pytest.mark.parametrize(("label", "sign"), [("advanced_injection", -1), ("delayed_injection", 1)])
def test_injection_timing(label, sign):
    (normal_angles, normal_sizes), (angles, sizes) = events(SIX, "normal"), events(SIX, label)
    np.testing.assert_allclose(angles["needle_opening"] - normal_angles["needle_opening"], 2 * sign)
    # Earlier fuel meets cooler air, waits longer, and so more of it burns at once.
    ignition_shift = sign * (angles["premixed_burn"] - normal_angles["premixed_burn"])
    assert ((ignition_shift > 1) & (ignition_shift < 2)).all()
    assert (np.sign(normal_sizes["premixed_burn"] - sizes["premixed_burn"]) == sign).all()
    np.testing.assert_array_equal(angles["intake_seating"], normal_angles["intake_seating"])


@pytest.mark.parametrize(
    ("label", "bar"), [("high_rail_pressure", 200), ("low_rail_pressure", -200)]
)
def test_rail_pressure(label, bar):
    (normal_angles, normal_sizes), (angles, sizes) = events(SIX, "normal"), events(SIX, label)
    flow = math.sqrt(1 + bar * 1e5 / SIX_POINT.injection_pressure)
    np.testing.assert_allclose(
        (angles["needle_closing"] - angles["needle_opening"]) * flow,
        normal_angles["needle_closing"] - normal_angles["needle_opening"],
    )
    np.testing.assert_allclose(sizes["needle_closing"], flow * normal_sizes["needle_closing"])
    assert (np.sign(sizes["premixed_burn"] - normal_sizes["premixed_burn"]) == np.sign(bar)).all()


def test_low_quantity_shortens_one_injection():
    normal_angles, normal_sizes = events(SIX, "normal")
    angles, sizes = events(SIX, "low_injection_quantity")
    np.testing.assert_allclose(
        (angles["needle_closing"] - angles["needle_opening"])
        / (normal_angles["needle_closing"] - normal_angles["needle_opening"]),
        [1, 1, 0.75, 1, 1, 1],
    )
    assert sizes["diffusion_burn"][2] < 0.75 * normal_sizes["diffusion_burn"][2]


@pytest.mark.parametrize(
    ("label", "change"), [("big_valve_clearance", 0.05e-3), ("small_valve_clearance", -0.05e-3)]
)
def test_valve_clearance(label, change):
    (normal_angles, normal_sizes), (angles, sizes) = events(SIX, "normal"), events(SIX, label)
    only_third = np.sign(change) * np.array([0, 0, 1, 0, 0, 0])
    for valve in SIX.valves:
        opening, seating = f"{valve.name}_opening", f"{valve.name}_seating"
        np.testing.assert_array_equal(np.sign(angles[opening] - normal_angles[opening]), only_third)
        np.testing.assert_array_equal(np.sign(normal_angles[seating] - angles[seating]), only_third)
        harder = sizes[seating][2] / normal_sizes[seating][2]
        assert harder == pytest.approx(math.sqrt(1 + change / valve.clearance))
    np.testing.assert_array_equal(sizes["premixed_burn"], normal_sizes["premixed_burn"])


@pytest.mark.parametrize("valve", THREE.valves, ids=lambda valve: valve.name)
def test_clearance_shows_in_the_signal(three_cylinder, valve):
    peaks, energies = [], []
    for label in (f"small_{valve.name}_clearance", "normal", f"big_{valve.name}_clearance"):
        power = power_by_degree(three_cylinder[label], (5000, 15_000))
        seating = power[int(valve.closes) - 15 : int(valve.closes) + 20]
        peaks.append(seating.argmax())
        energies.append(seating.sum())
    assert peaks[0] > peaks[1] > peaks[2]
    assert energies[0] < energies[1] < energies[2]


@pytest.mark.parametrize(
    ("label", "silent"),
    [("misfire_cylinder_1", [0]), ("misfire_cylinder_2", [1]), ("misfire_cylinders_1_2", [0, 1])],
)
def test_a_misfire_is_quiet_and_the_governor_loads_the_rest(three_cylinder, label, silent):
    burn, normal = (
        power_by_degree(three_cylinder[name], (500, 3000)).reshape(3, 240)[:, :40].sum(axis=1)
        for name in (label, "normal")
    )
    assert ((burn / normal)[silent] < 0.25).all()
    assert (np.delete(burn / normal, silent) > 1.2).all()


def test_a_misfire_slows_the_crank_once_a_cycle():
    def once_a_cycle(label):
        torque = Cylinders.at(THREE, THREE.points[0], fault_of(THREE, label)).torque_ripple()
        crank = steady_crank(1200, 20, torque, THREE.crank_inertia, np.random.default_rng(0))
        return abs(fft.rfft(crank.speed_at(np.arange(20 * 720.0)))[20])

    assert once_a_cycle("misfire_cylinder_1") > 20 * once_a_cycle("normal")


@pytest.mark.parametrize("label", ["exhaust_valve_leak", "intake_valve_leak"])
def test_a_leaking_valve_hisses_under_pressure(three_cylinder, label):
    leak, normal = (power_by_degree(three_cylinder[n], (8000, 15_000)) for n in (label, "normal"))
    assert leak[:15].sum() > 1.5 * normal[:15].sum()
    assert leak[520:560].sum() == pytest.approx(normal[520:560].sum(), rel=0.4)


def test_a_fuel_leak_burns_later_and_weaker():
    normal_angles, normal_sizes = events(THREE, "normal")
    angles, sizes = events(THREE, "fuel_leak")
    assert angles["premixed_burn"][0] > normal_angles["premixed_burn"][0]
    assert sizes["premixed_burn"][0] < 0.9 * normal_sizes["premixed_burn"][0]


def test_events_follow_a_changing_speed():
    angles = np.arange(-3 * 720.0, 23 * 720)
    rpm = np.interp(angles, [0, 20 * 720], [1000, 2000])
    crank, tdcs = Crank(angles, np.cumsum(1 / (6 * rpm))), firing_tdcs(SIX, 20)
    pulses = valve_pulses(SIX, SIX.faults[0], 0.0, crank, tdcs, np.random.default_rng(0))
    seating = pulses["intake_seating"]
    np.testing.assert_allclose(crank.angle_at(seating.times) - tdcs, 570, atol=1.5)
    assert seating.sizes[:, -1].mean() / seating.sizes[:, 0].mean() == pytest.approx(2, rel=0.15)


def test_distance_weakens_and_delays_an_impact():
    near, middle, far = (
        Structure(SIX, SIX.mounts[index]).ring([one_impact(cylinder=0)], 1500)
        for index in (0, 2, 5)
    )
    assert near.std() > middle.std() > far.std()
    assert near.std() > 3 * far.std()
    onsets = [np.argmax(np.abs(x) > 0.1 * np.abs(x).max()) for x in (near, far)]
    extra_path = math.hypot(5 * SIX.cylinder_pitch, 0.1) - 0.1
    assert onsets[1] - onsets[0] == pytest.approx(extra_path / WAVE_SPEED * 25_600, abs=2)


@pytest.mark.parametrize("shift", [0.2, 0.5, 0.77])
def test_timing_is_finer_than_a_sample_and_nothing_aliases(shift):
    structure = Structure(SIX, SIX.mounts[2])
    base, moved = (
        fft.rfft(structure.ring([one_impact(time=(200 + samples) / 25_600)], 2048))
        for samples in (0, shift)
    )
    expected = base * np.exp(-2j * np.pi * fft.rfftfreq(2048) * shift)
    assert np.linalg.norm(moved - expected) < 1e-3 * np.linalg.norm(expected)
    assert np.abs(moved[-5:]).max() < 0.01 * np.abs(moved).max()


def test_a_pulse_and_a_continuous_force_take_the_same_path():
    structure, force = Structure(SIX, SIX.mounts[2]), np.zeros(1500)
    force[256] = 0.1 * 25_600
    rung = structure.ring([replace(one_impact(), time_constant=0.0)], 1500)
    np.testing.assert_allclose(structure.hiss(Jet("intake", 2, force)), rung, atol=1e-2)
    assert np.abs(rung).max() > 100
    assert not rung[: 256 - LEAD_SAMPLES].any()


def test_warmth_lowers_the_modes():
    def centre(warmth):
        structure = Structure(SIX, SIX.mounts[2], warmth)
        return np.abs(structure.modes[15]).argmax()

    assert centre(40) < centre(0) < centre(-40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "v8"}, "'v8'.*six_cylinder, three_cylinder"),
        ({"sensors": ["y9"]}, "'y9'.*y1, y2"),
        ({"engine": "three_cylinder", "sensors": ["y3"]}, "'y3'.*choose from z1"),
        ({"sensors": []}, "no sensor.*y1"),
        ({"sensors": ["y1", "y1"]}, "more than once"),
        ({"cycles": 0}, "cycles.*at least 1"),
        ({"cycles": 2.5}, "cycles.*whole number"),
        ({"recordings": 0}, "recordings.*at least 1"),
        ({"seed": -1}, "seed.*at least 0"),
    ],
)
def test_bad_arguments_fail_at_the_call(arguments, message):
    with pytest.raises(EsnfaultError, match=message):
        simulate(**arguments)
