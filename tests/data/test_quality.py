from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from esnfault import EsnfaultError, FaultClassifier
from esnfault.data.loading import load_dataset
from esnfault.data.quality import clipped_samples, find_glitch
from esnfault.data.settings import DataSettings
from tests.helpers import RATE, examples, ringing, write_classes


def signal(seed=0, length=8192):
    return ringing("knock", length, np.random.default_rng(seed))


@given(st.integers(0, 8191), st.floats(2.5, 25), st.sampled_from([-1, 1]), st.floats(-5, 5))
def test_a_glitch_is_found_where_it_is(position, exponent, sign, offset):
    values = signal() + np.float32(offset)
    values[position] = sign * 10**exponent
    assert find_glitch(values) == position


def test_a_run_of_overload_markers_is_a_glitch():
    values = signal()
    values[3000:4500] = -999999
    assert find_glitch(values) == 3000


@pytest.mark.parametrize("floor", [0, 1e-7, 1e-3])
def test_a_single_ringing_impact_in_silence_is_no_glitch(floor):
    values = floor * np.random.default_rng(0).standard_normal(8192)
    values[4000:4400] += np.sin(np.arange(400)) * np.exp(-np.arange(400) / 10)
    assert find_glitch(values) is None


def spoilt(folder, change):
    values = signal(5)
    soundfile.write(write_classes(folder) / "knock" / "1.wav", change(values), RATE, "FLOAT")
    return DataSettings("files", str(folder))


def test_training_names_the_file_and_the_sample(tmp_path):
    settings = spoilt(tmp_path, lambda values: np.insert(values, 1000, 1e4))
    with pytest.raises(EsnfaultError, match=r"1\.wav: .*glitch of 1e\+04 at sample 1,001"):
        load_dataset(settings)


def test_a_file_in_another_unit_is_named(tmp_path):
    with pytest.raises(EsnfaultError, match=r"1\.wav: is .* times as loud .* unit"):
        load_dataset(spoilt(tmp_path, lambda values: values * 2**23))


def test_the_estimator_names_the_item():
    x, y = examples(4)
    x[7, 99] = 9.9e37
    with pytest.raises(EsnfaultError, match=r"x\[7\] has a glitch .* at sample 100,"):
        FaultClassifier().fit(x, y)


@pytest.mark.parametrize("model", ["multiview_esn", "spectrum_ridge"])
def test_values_that_overflow_give_an_error_and_no_class(model):
    x, y = examples(4)
    fitted = FaultClassifier(model).fit(x, y)
    x[0, 99] = 3e38
    with pytest.raises(EsnfaultError, match="out of its range"):
        fitted.predict(x)


def test_clipping_is_told_from_peaks_and_coarse_steps():
    values = signal()
    rows = [values, np.round(values * 20), np.sin(np.arange(8192) * 0.1234), values.clip(max=0.1)]
    found = clipped_samples(np.stack(rows))
    assert not found[:3].any() and np.array_equal(found[3], values >= 0.1)


def test_a_stray_sample_beyond_the_limit_does_not_hide_clipping():
    values = signal().clip(min=-0.1)
    values[np.argmin(values)] -= 2**-15
    assert np.array_equal(clipped_samples(values[None])[0], values <= -0.1)


def test_a_burst_is_a_glitch_but_a_train_of_pulses_is_not():
    burst, pulses = signal(), signal()
    burst[3000:3040] = pulses[::200] = 200
    assert find_glitch(burst) == 3000 and find_glitch(pulses) is None


def test_a_knock_does_not_make_the_rest_of_a_short_recording_seem_off(tmp_path):
    def knocked(values):
        values[1000:1040] *= 1000
        return values

    data = load_dataset(replace(spoilt(tmp_path, knocked), window=2048))
    assert data.is_learnable().all()


@pytest.mark.parametrize("colour", [lambda x: 3e-4 * x, lambda x: 1e-6 * x.cumsum(1)])
def test_a_recording_by_a_dead_sensor_is_not_learnt_but_a_quiet_class_is(tmp_path, colour):
    noise = colour(np.random.default_rng(0).standard_normal((3, 8192)))
    settings = spoilt(tmp_path, lambda _: noise[0])
    data = load_dataset(settings)
    (skipped,) = set(data.context.recording[~data.is_learnable()])
    assert Path(data.recordings[skipped]) == tmp_path / "knock" / "1.wav"
    for number, values in enumerate(noise):
        soundfile.write(tmp_path / "knock" / f"{number}.wav", values, RATE, "FLOAT")
    assert load_dataset(settings).is_learnable().all()
