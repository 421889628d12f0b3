"""Faults of measurement, planted in a made-up machine with two sensors."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy import signal

from esnfault import FaultClassifier, load
from esnfault.cli.main import main
from esnfault.data.measurement import Meter, References, check, check_together, spectra
from esnfault.data.measurement.references import MOST_REFERENCES
from esnfault.inspection.findings import inspect_path
from esnfault.io import Recording
from tests.helpers import RINGING, ringing, write_manifest

RATE = 16_000
RESONANCES = ((230, 520, 1100, 2300, 4700), (160, 380, 800, 1600, 3300, 5600))
HEIGHTS = (1, 0.3, 0.6, 0.1, 0.4, 0.2, 0.1, 0.2)


def machine(rpm=1500, seed=0, label="normal", seconds=3):
    """Shaft harmonics, and noise that the shaft modulates. A knock adds an impact each turn."""
    rng = np.random.default_rng([seed, int(rpm), len(label)])
    turns = np.arange(seconds * RATE) / RATE * rpm / 60
    shaft = sum(h * np.sin(2 * np.pi * (at + 1) * turns + at) for at, h in enumerate(HEIGHTS))
    rows = []
    for frequencies in RESONANCES:
        drive = rng.standard_normal(len(turns)) * (1 + 0.2 * shaft)
        drive += 60 * np.diff(np.floor(turns), prepend=0) * (label == "knock")
        rung = sum(signal.lfilter(*signal.iirpeak(each, 12, RATE), drive) for each in frequencies)
        rows.append(0.05 * (rung + 0.03 * drive + 0.2 * shaft))
    return Recording(np.array(rows, np.float32), RATE, ("1", "2"), (None, None), rpm)


def profile_of(recording):
    return Meter(recording).add(recording).profile()


def with_second(recording, change):
    first, second = recording.samples
    return replace(recording, samples=np.array([first, change(second.copy())], np.float32))


def held(values, starts, length, value=None):
    for start in starts:
        values[start : start + length] = values[start] if value is None else value
    return values


def floor(values, hum=0):
    noise = np.random.default_rng(0).standard_normal(len(values))
    return 2e-5 * noise + hum * np.sin(2 * np.pi * 50 / RATE * np.arange(len(values)))


FAULTS = {
    "Channels 1 and 2 seem to be swapped": lambda r: replace(r, samples=r.samples[::-1]),
    "Channel 2 seems dead": lambda r: with_second(r, floor),
    "Channel 2 seems dead: little": lambda r: with_second(r, lambda x: floor(x, hum=0.05)),
    "Channel 2 is flat": lambda r: with_second(r, np.zeros_like),
    "Channel 2 is clipped": lambda r: with_second(r, lambda x: x.clip(-x.std(), x.std())),
    "Channel 2 drops out for 20,000 samples, first at sample 101": lambda r: with_second(
        r, lambda x: held(x, [100], 20_000)
    ),
    "Channel 2 drops out for 480 samples": lambda r: with_second(
        r, lambda x: held(x, range(500, 48_000, 1000), 10, 0)
    ),
    "has 40 gaps": lambda r: replace(r, gaps=40),
    "rate of 32000 Hz seems wrong": lambda r: replace(r, sample_rate=2 * RATE),
    "only at about 16000 Hz": lambda r: replace(r, sample_rate=RATE * 48 / 44.1),
    "only at about 32000 Hz": lambda r: replace(
        r, samples=signal.resample_poly(r.samples, 2, 1, axis=1)
    ),
}


@pytest.fixture(scope="module")
def profiles():
    return [profile_of(machine(rpm, seed)) for rpm in (1200, 1500, 1800) for seed in (1, 2)]


@pytest.fixture(scope="module")
def others(profiles):
    return References().learn(profiles).others()


@pytest.mark.parametrize("cause", FAULTS)
def test_each_fault_is_named_alone_and_is_decisive(others, cause):
    (found,) = check(profile_of(FAULTS[cause](machine(2100))), others, 4096)
    assert cause in found.text and found.is_decisive


@pytest.mark.parametrize("factor", [0.5, 0.75, 0.9, 1.1, 1.25, 2])
def test_a_misstated_speed_is_corrected(others, factor):
    profile = profile_of(replace(machine(2100), rpm=2100 * factor))
    (found,) = check(profile, others)
    assert found.is_decisive and "sample rate" not in found.text
    assert float(found.text.split()[-2]) == pytest.approx(2100, rel=0.015)
    assert not check(profile, others, uses_speed=False)[0].is_decisive
    # Half or twice the speed is a family of lines that an engine would have too.
    assert bool(check(profile, None)) == (factor not in (0.5, 2))


@pytest.mark.parametrize("label", ["normal", "knock"])
@pytest.mark.parametrize(("rpm", "stated"), [(600, 600), (1500, 1545), (1500, 1455), (3600, 3600)])
def test_another_speed_gain_or_fault_is_ordinary(others, rpm, stated, label):
    recording = machine(rpm, label=label)
    profile = profile_of(replace(recording, samples=recording.samples * [[0.5], [2]], rpm=stated))
    assert check(profile, others) == check(profile, None) == []


def test_a_speed_column_that_varies_has_no_one_speed_to_contradict(others):
    speeds = np.linspace(1000, 2600, 3 * RATE)
    assert check(profile_of(replace(machine(), rpm=1800, speeds=speeds)), others) == []


def test_a_bearing_fault_s_lines_do_not_contradict_the_speed():
    times = np.arange(3 * RATE) / RATE
    impacts = np.exp(-(times * 25 * 3.58 % 1) * 12) * np.sin(2 * np.pi * 3000 * times)
    samples = impacts + 0.05 * np.random.default_rng(0).standard_normal(len(times))
    assert check(profile_of(Recording(samples[None], RATE, ("1",), (None,), 1500)), None) == []


@pytest.mark.parametrize("length", [2048, 8192, 40_000])
def test_noise_has_no_speed_and_another_resonance_is_no_wrong_rate(length):
    rng = np.random.default_rng(0)
    normal, *faulty = (
        profile_of(Recording(ringing(label, length, rng)[None], 8000, ("1",), (None,), 3000))
        for label in list(RINGING) * 4
    )
    assert not any(check(each, References().learn([normal]).others()) for each in faulty)


def test_light_faults_withhold_only_a_healthy_verdict(others):
    def cut(x):
        return x.clip(*np.quantile(x, [0.004, 0.996]))

    def cut_impacts(x):
        x[::300] += 30 * x.std()
        return x.clip(max=6 * x.std())

    assert check(profile_of(with_second(machine(), cut)), None) == []
    for change in (cut_impacts, lambda x: held(x, [100], 4000)):
        (found,) = check(profile_of(with_second(machine(), change)), others, 512)
        assert found.withholds(is_healthy=True) and not found.withholds(is_healthy=False)
    (brief,) = check(profile_of(with_second(machine(), lambda x: held(x, [9], 50))), others, 512)
    assert not brief.withholds(is_healthy=True)


@pytest.mark.parametrize("cause", ["Channel 2 is clipped", "Channel 2 is flat"])
def test_what_the_training_data_had_too_is_only_a_warning(cause):
    *trained, profile = (profile_of(FAULTS[cause](machine(seed=seed))) for seed in range(3))
    (found,) = check(profile, References().learn(trained).others())
    assert cause in found.text and not found.is_decisive


def test_a_dead_channel_shows_beside_a_live_one():
    (found,) = check(profile_of(with_second(machine(), floor)), None)
    assert "Channel 2 seems dead" in found.text


def test_recordings_with_one_fault_do_not_vouch_for_each_other(profiles):
    swap = FAULTS["Channels 1 and 2 seem to be swapped"]
    swapped = [profile_of(swap(machine(seed=seed))) for seed in (5, 6)]
    found = check_together([*profiles, *swapped])
    assert [len(each) for each in found] == [0] * len(profiles) + [1, 1]


@pytest.mark.parametrize("frames", [5000, 70_001])
def test_the_blocks_make_no_difference_and_are_not_kept(frames):
    whole = with_second(machine(seconds=20), lambda x: held(x.clip(max=0.08), [200_000], 900))
    meter = Meter(whole)
    for start in range(0, 20 * RATE, frames):
        meter.add(replace(whole, samples=whole.samples[:, start : start + frames]))
        assert meter.waiting.shape[1] < 2 * meter.stretch < 10 * RATE
    np.testing.assert_equal(vars(meter.profile()), vars(profile_of(whole)))


def test_the_floor_is_the_density_without_its_tones():
    noise = np.random.default_rng(0).standard_normal(2**18)
    coloured = signal.lfilter([1], [1, -0.8], noise)
    samples = coloured + 3 * np.sin(2 * np.pi * 1000 / RATE * np.arange(len(noise)))
    (floors,) = profile_of(Recording(samples[None], RATE, ("1",), (None,))).floors
    centres = np.sqrt(spectra.BAND_EDGES[:-1] * spectra.BAND_EDGES[1:])
    expected = np.interp(centres, *signal.welch(coloured, RATE, nperseg=1024))
    errors = (floors - 10 * np.log10(expected))[~np.isnan(floors)]
    assert len(errors) > 160 and np.abs(errors - errors.mean()).max() < 1.5


def test_references_are_bounded_and_make_room_for_the_new(profiles):
    references = References().learn(profiles * 20)
    references.learn([replace(profiles[0], sample_rate=123.0)])
    rates = references.others().sample_rates
    assert len(rates) == MOST_REFERENCES and 123 in rates


def write(path, recording):
    soundfile.write(path, recording.samples.T, int(recording.sample_rate), "FLOAT")
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run in whose test data one recording has its cables swapped."""
    folder, rows = tmp_path_factory.mktemp("cables"), []
    for label in ("normal", "knock"):
        for seed, rpm in enumerate((1200, 1500, 1800) * 2):
            recording, name = machine(rpm, seed, label), f"{label}{seed}.wav"
            order = -1 if name == "knock5.wav" else 1
            write(folder / name, replace(recording, samples=recording.samples[::order]))
            split = "test" if seed > 3 else "train"
            rows.append({"path": name, "label": label, "rpm": rpm, "split": split})
    settings = [f"data.path={write_manifest(folder, rows)}", "model=spectrum_ridge", "refit=false"]
    assert main(["train", "data=files", *settings, f"out={folder}/out"]) == 0
    return folder


def test_inspect_train_and_predict_say_the_same(trained):
    result = json.loads((trained / "out" / "result.json").read_text())
    (warning,), (problem,) = result["warnings"], inspect_path(trained / "manifest.csv").problems
    assert warning.endswith(problem) and problem.startswith("knock5.wav: channels 1 and 2")
    assert result["recordings"]["unknown"] == 1
    verdict = load(trained / "out").diagnose(trained / "knock5.wav", rpm=1800)
    assert verdict["verdict"] == "unknown" and verdict["warnings"] == [verdict["reason"]]
    assert verdict["reason"][1:-1] in problem


def test_a_healthy_verdict_gives_way_to_a_light_fault(trained):
    model, sound = load(trained / "out"), machine(seed=9, seconds=6)
    assert model.diagnose(sound)["verdict"] == "normal"
    verdict = model.diagnose(with_second(sound, lambda x: held(x, [100], 8000)))
    assert verdict["verdict"] == "unknown" and "frozen" in verdict["reason"]


def test_a_model_fitted_on_arrays_has_references_too():
    x = [np.split(machine(label=each).samples, 10, 1) for each in ("normal", "knock")]
    model = FaultClassifier("spectrum_ridge", sample_rate=RATE)
    model.fit(np.concatenate(x), np.repeat(["normal", "knock"], 10))
    samples = machine(seed=1).samples
    assert model.diagnose(samples, rpm=np.nan)["warnings"] == []
    assert "swapped" in model.diagnose(samples[::-1])["reason"]


def test_the_checks_do_not_need_scipy():
    code = "import sys, esnfault.data.measurement; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
