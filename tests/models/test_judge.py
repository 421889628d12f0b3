import csv
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import esnfault as package
from esnfault import EsnfaultError, FaultClassifier
from esnfault.text import printable
from tests.helpers import RATE, examples, ringing, write_classes

MODELS = ["multiview_esn", "spectrum_ridge"]


def running(label, seconds, seed=1):
    return ringing(label, int(seconds * RATE), np.random.default_rng(seed))


@pytest.fixture(scope="module")
def model():
    return FaultClassifier(sample_rate=RATE).fit(*examples(30, 1024))


@pytest.mark.parametrize("ratio", [1, 3])
@pytest.mark.parametrize("limits", [(-0.1, 0.1), (-1, 0.12), (-0.2, 0.2)])
def test_a_clipped_recording_is_unknown_also_when_resampled(model, limits, ratio):
    values = signal.resample_poly(running("knock", 3), ratio, 1).clip(*limits)
    found = model.diagnose(values, sample_rate=ratio * RATE)
    assert found["verdict"] == "unknown" and "clipped" in found["reason"]


def test_a_clipped_item_is_unknown(model):
    x = examples(1, 1024, seed=3)[0]
    assert all("clipped" in each["reason"] for each in model.verdict(x.clip(-0.1, 0.1)))
    assert not any(each["reason"] for each in model.verdict(x))


def test_clipping_that_the_training_data_has_too_is_ordinary():
    x, y = examples(30, 1024)
    model = FaultClassifier(sample_rate=RATE).fit(x.clip(-0.2, 0.2), y)
    assert model.diagnose(running("knock", 3).clip(-0.2, 0.2))["verdict"] == "knock"


@pytest.mark.parametrize("labels", [("normal", "knock"), ("normal",)])
@pytest.mark.parametrize(("off_seconds", "hum"), [(1, 0), (1, 3e-4), (4, 0)])
def test_a_stopped_engine_in_training_does_not_make_silence_normal(
    esnfault, labels, off_seconds, hum
):
    rng = np.random.default_rng(0)

    def floor(seconds):
        times = np.arange(seconds * RATE) / RATE
        return 1e-4 * rng.normal(size=len(times)) + hum * np.sin(2 * np.pi * 50 * times)

    write_classes(Path("data"), labels, length=3 * RATE)
    for seed, path in enumerate(Path("data/normal").iterdir()):
        values = np.r_[floor(off_seconds), running("normal", 3, seed)]
        soundfile.write(path, values, RATE, "FLOAT")
    esnfault("train", "data=files", "data.path=data", "out=run")
    model = package.load("run")
    found = model.diagnose(floor(3))
    assert found["verdict"] == "unknown" and ("dead" in found["reason"] or hum)
    assert model.diagnose(running("normal", 3, 9))["verdict"] == "normal"


@pytest.mark.parametrize("seconds", [(20, 5), (5, 20)])
def test_without_a_healthy_class_no_lasting_stretch_is_outvoted(seconds):
    x, y = examples(20, 1024)
    y = np.where(y == "normal", "H", y)
    values = np.r_[running("normal", seconds[0]), running("knock", seconds[1])]
    model = FaultClassifier("spectrum_ridge", sample_rate=RATE)
    found = model.fit(x, y).diagnose(values)
    assert found["verdict"] == "unknown" and "data.healthy" in found["reason"]
    assert model.diagnose(running("normal", 9))["verdict"] == "H"
    assert model.set_params(healthy="H").fit(x, y).diagnose(values)["verdict"] == "knock"


@pytest.mark.parametrize("name", ["unknown", "Unknown "])
def test_no_class_may_be_named_as_the_verdict(model, name):
    x, y = examples(3, 1024)
    for learn in (FaultClassifier().fit, model.partial_fit):
        with pytest.raises(EsnfaultError, match="rename the class"):
            learn(x, np.where(y == "knock", name, y))


def test_a_name_cannot_reorder_the_terminal():
    assert printable("a\u202eb\u2066c\u200f") == r"a\u202eb\u2066c\u200f"
    assert printable("سالم\u200cنیست") == "سالم\u200cنیست"


@pytest.mark.parametrize("name", MODELS)
def test_an_update_with_known_windows_changes_nothing(name, tmp_path):
    (x, y), unseen = examples(20), examples(5, seed=1)[0]
    FaultClassifier(name).fit(x, y).save(tmp_path / "model")
    model = package.load(tmp_path / "model")
    before, again = model.predict_proba(unseen), x[y == "knock"]
    for values in (again, np.round(again * 2**15) / 2**15):
        model.partial_fit(values, ["knock"] * 20)
    np.testing.assert_array_equal(model.predict_proba(unseen), before)
    assert not np.array_equal(model.partial_fit(*examples(2, seed=2)).predict_proba(unseen), before)


def test_a_recording_an_array_and_a_file_get_one_verdict(model, tmp_path):
    values = running("rattle", 2)
    soundfile.write(tmp_path / "a.wav", values, RATE, "FLOAT")
    found = [
        model.diagnose(each) | {"file": None}
        for each in (tmp_path / "a.wav", package.read(tmp_path / "a.wav"), values)
    ]
    assert found[0]["verdict"] == "rattle" and found[0] == found[1] == found[2]


def test_a_run_counts_the_verdicts_that_predict_gives(esnfault):
    for seed, (side, label) in enumerate(
        [(side, label) for side in ("train", "train", "test") for label in ("normal", "knock")]
    ):
        Path("data", side, label).mkdir(parents=True, exist_ok=True)
        soundfile.write(f"data/{side}/{label}/{seed}.wav", running(label, 2, seed), RATE, "FLOAT")
    soundfile.write("data/test/knock/mislabelled.wav", running("normal", 2, 8), RATE, "FLOAT")
    soundfile.write("data/test/knock/clipped.wav", running("knock", 2, 9).clip(-0.1, 0.1), RATE)
    printed = esnfault("train", "data=files", "data.path=data", "out=run", "refit=false").out
    result = json.loads(Path("run/result.json").read_text())
    assert [result["recordings"][key] for key in ("right", "wrong", "unknown")] == [2, 1, 1]
    assert "2 of 4" in printed and "2 of 4" in Path("run/report.html").read_text()
    assert "Warning: data/test/knock/clipped.wav" in printed
    model = package.load("run")
    for row in csv.DictReader(Path("run/verdicts.csv").read_text().splitlines()):
        assert model.diagnose(row["recording"])["verdict"] == row["verdict"]
    windows = list(csv.DictReader(Path("run/predictions.csv").read_text().splitlines()))
    assert len(windows) == result["n_test"]
    assert np.mean([row["label"] == row["predicted"] for row in windows]) == result["accuracy"]
