import csv
import functools
import itertools

import numpy as np
import pytest
import soundfile

from esnfault.data.cycles import estimate_marks, marks_from_tacho, to_crank_angle
from esnfault.data.simulator import recording, simulate
from esnfault.data.simulator.crank import Crank, steady_crank
from esnfault.errors import EsnfaultError

RATE = 25_600
NOISE = np.random.default_rng(0).standard_normal(100_000)
TIME = np.arange(len(NOISE))


@functools.cache
def run_up(change, cycles, engine="six_cylinder"):
    """A simulated engine whose speed goes evenly from 1 - change to 1 + change times its mean."""

    def accelerating_crank(rpm, cycles, *others):
        steady, duration = steady_crank(rpm, cycles, *others), cycles * 120 / rpm
        share = (steady.times / duration).clip(0, 1)
        speed = np.sqrt((1 - change) ** 2 + 4 * change * share)
        within = 2 * share * duration / (speed + 1 - change)
        return Crank(steady.angles, within + (steady.times - share * duration) / speed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "steady_crank", accelerating_crank)
        made = next(simulate(engine, tacho=True, cycles=cycles, start="aligned"))
    return made.samples[:1], made.samples[1], made.sample_rate


def cycles_between(marks, tacho):
    """How many true cycles lie between neighbouring marks, where the tacho can tell."""
    turns = marks_from_tacho(tacho, strokes=2)
    inside = marks[(marks >= turns[0]) & (marks <= turns[-1])]
    return np.diff(np.interp(inside, turns, np.arange(len(turns)) / 2))


@pytest.fixture(scope="module")
def steady():
    made = next(simulate(cycles=40, start="aligned"))
    return made.samples, 120 * RATE / made.rpm


@pytest.mark.parametrize(("engine", "every"), [("six_cylinder", 11), ("three_cylinder", 2)])
def test_finds_the_whole_cycle_of_simulated_engines(engine, every):
    for made in itertools.islice(simulate(engine, cycles=8, recordings=1), 0, None, every):
        marks = estimate_marks(made.samples, made.sample_rate)
        assert len(marks) >= 8
        assert np.diff(marks) == pytest.approx(120 * made.sample_rate / made.rpm, rel=0.005)


@pytest.mark.parametrize(
    ("change", "cycles", "engine"),
    [
        (1 / 3, 60, "six_cylinder"),
        (-1 / 3, 60, "six_cylinder"),
        (0.5, 150, "six_cylinder"),
        (0.2, 20, "six_cylinder"),
        (1 / 3, 60, "three_cylinder"),
    ],
)
def test_follows_a_run_up_to_within_one_percent(change, cycles, engine):
    samples, tacho, rate = run_up(change, cycles, engine)
    marks = estimate_marks(samples, rate)
    assert len(marks) >= cycles - 1
    assert cycles_between(marks, tacho) == pytest.approx(1, abs=0.01)


def test_crank_angle_aligns_the_cycles_of_a_run_up():
    samples, _, rate = run_up(1 / 3, 60, "six_cylinder")
    cycles = to_crank_angle(samples, estimate_marks(samples, rate), 2880)
    loudness = np.abs(cycles).reshape(len(cycles), 72, -1).mean(-1)
    assert np.corrcoef(loudness[:10].mean(0), loudness[-10:].mean(0))[0, 1] > 0.8


@pytest.mark.parametrize("block", [41_000, 68_000])
def test_blocks_of_a_stream_keep_every_cycle_and_the_phase(block):
    samples, tacho, rate = run_up(0.1, 60)
    marks, start, previous = [], 0, None
    for end in range(block, samples.shape[1] + block, block):
        found = estimate_marks(samples[:, start:end], rate, previous=previous) + start
        marks.extend(found[previous is not None :])
        start = int(marks[-1])
        previous = np.array(marks[-2:]) - start
    assert len(marks) >= 59
    steps = cycles_between(np.array(marks), tacho)
    assert np.abs(np.cumsum(steps - 1)).max() < 0.02


def test_noise_as_loud_as_the_engine_does_not_turn_a_firing_into_a_cycle(steady):
    samples, period = steady
    noisy = samples + samples.std() * NOISE[: samples.shape[1]]
    assert np.diff(estimate_marks(noisy, RATE)) == pytest.approx(period, rel=0.01)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_unit_offset_and_a_dead_channel_change_nothing(steady, scale):
    samples, _ = steady
    changed = np.vstack([np.ones_like(samples), (samples + 1000) * np.float32(scale)])
    assert estimate_marks(changed, RATE) == pytest.approx(estimate_marks(samples, RATE), abs=1)


def test_where_a_recording_starts_does_not_move_its_marks(steady):
    samples, period = steady
    whole, later = estimate_marks(samples, RATE), estimate_marks(samples[:, 1000:], RATE) + 1000
    assert np.abs(later[:, None] - whole).min(1).max() < 0.01 * period


def test_a_hint_counts_the_firings_of_identical_cylinders():
    firings = NOISE * np.exp(-(TIME % 400) / 40)
    assert np.median(np.diff(estimate_marks(firings, RATE))) == pytest.approx(400, rel=0.01)
    for strokes, rpm in [(4, 1300), (2, 630)]:
        marks = estimate_marks(firings, RATE, strokes=strokes, rpm_hint=rpm)
        assert np.diff(marks) == pytest.approx(2400, rel=0.01)


def test_a_wrong_hint_is_refused(steady):
    with pytest.raises(EsnfaultError, match="check the rpm"):
        estimate_marks(steady[0], RATE, rpm_hint=2000)


def test_a_stopped_engine_has_no_cycles(steady):
    samples, period = steady
    quiet = 0.01 * samples.std() * NOISE[None, :40_000]
    marks = estimate_marks(np.hstack([quiet, samples, quiet]), RATE)
    assert len(marks) >= 38
    assert marks[0] > 40_000 - period and marks[-1] < 40_000 + samples.shape[1] + period


def test_loud_stretches_without_a_period_are_not_dropped_silently(steady):
    samples, _ = steady
    with pytest.raises(EsnfaultError, match="no clear period beyond sample 9"):
        estimate_marks(np.hstack([samples, samples.std() * NOISE[None, :50_000]]), RATE)


NO_PERIOD = {
    "white noise": NOISE,
    "brown noise": NOISE.cumsum(),
    "narrow noise": np.convolve(NOISE, np.hanning(300) * np.sin(TIME[:300]), "same"),
    "random knocks": NOISE * np.convolve(NOISE[::-1] > 3, 0.98 ** TIME[:300], "same"),
    "silence": np.zeros(50_000),
    "low tone": np.sin(0.0123 * TIME),
    "tone": np.sin(2 * np.pi * 1000 / RATE * TIME),
    "16-bit tone": np.round(30_000 * np.sin(2 * np.pi * 440 / RATE * TIME)),
    "tone in noise": np.sin(0.3 * TIME) + 0.1 * NOISE,
    "short": NOISE[:500],
    "empty": NOISE[:0],
}


@pytest.mark.parametrize("name", NO_PERIOD)
def test_says_when_there_is_no_clear_period(name):
    with pytest.raises(EsnfaultError, match="no clear period"):
        estimate_marks(NO_PERIOD[name])


@pytest.mark.parametrize(("name", "period"), [("1500", 800), ("2100", 571.4)])
def test_finds_the_periods_of_the_diesel_recordings(measured, name, period):
    table = np.loadtxt(measured / "diesel" / f"{name}.csv", delimiter=",", skiprows=1)
    for samples in [table.T[:5], *table.T[:5]]:
        marks = estimate_marks(samples, None)
        assert np.diff(marks).mean() == pytest.approx(period, rel=0.002)
        assert np.ptp(marks) > len(table) - 2 * period


def test_finds_the_speed_of_a_petrol_engine_from_its_sound(measured):
    with (measured / "si_engine" / "manifest.csv").open() as manifest:
        rows = list(csv.DictReader(manifest))
    for row in rows[::3]:
        samples, rate = soundfile.read(measured / "si_engine" / row["path"])
        lengths = np.diff(estimate_marks(samples, rate))
        assert lengths == pytest.approx(120 * rate / float(row["rpm"]), rel=0.025)


def test_a_right_hint_never_loses_a_period_that_is_found_without_it(measured):
    samples, rate = soundfile.read(measured / "si_engine" / "normal_3000.wav")
    assert np.diff(estimate_marks(samples, rate, rpm_hint=3000)) == pytest.approx(1760, rel=0.025)


def test_a_fault_that_starts_halfway_keeps_the_cycles():
    made = list(simulate("three_cylinder", cycles=15, recordings=1, start="aligned"))
    joined = np.hstack([made[0].samples, made[-1].samples])
    marks = estimate_marks(joined, made[0].sample_rate)
    assert len(marks) >= 29
    assert np.diff(marks) == pytest.approx(4000, rel=0.015)


@pytest.mark.parametrize("start", [3.3, 6.1, 9.7])
def test_a_dropout_is_bridged(steady, start):
    samples, period = steady
    broken = samples[:, : int(14 * period)].copy()
    broken[:, int(start * period) : int((start + 1.5) * period)] = 0
    assert np.diff(estimate_marks(broken, RATE)) == pytest.approx(period, rel=0.01)
