"""The default model at speeds and on machines that it has not seen, on made-up machines."""

import copy
import csv

import numpy as np
import pytest
import soundfile
import torch

import esnfault
from esnfault import FaultClassifier
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.errors import EsnfaultError
from esnfault.io import Recording
from esnfault.models.fitting import Plan, fit_model
from esnfault.nn import Gain, KernelReadout, MultiView, Pipeline, Training
from esnfault.nn.trials import NEW_CONDITION, NEW_MACHINE, SAME_CONDITION
from tests.machines import RATE, STRIKES, WINDOW, at, turning, windows

SMALL = {"components": 48}


def fitted(x, y, rpm, **known):
    model = FaultClassifier(sample_rate=RATE, settings=SMALL, device="cpu")
    return model.fit(x, y, rpm=rpm, **known)


@pytest.fixture(scope="module")
def model():
    return fitted(*windows(at(1200, 1500, 2100)))


@pytest.mark.parametrize("speed", [1000, 1800, 2600])
@pytest.mark.parametrize("error", [0.97, 1, 1.03])
def test_a_new_speed_even_if_it_is_stated_a_little_wrong(model, speed, error):
    x, y, rpm = windows(at(speed), seed=1)
    assert model.score(x, y, rpm=rpm * error) > 0.85


def test_no_gain_changes_a_probability(model):
    x, _, rpm = windows(at(1800), seed=1, count=1)
    expected = model.predict_proba(x, rpm=rpm)
    for gain in (0.01, 100):
        np.testing.assert_allclose(model.predict_proba(gain * x, rpm=rpm), expected, atol=2e-3)


def test_a_class_that_was_recorded_louder_is_not_known_by_that():
    x, y, rpm = windows(at(1200, 1500))
    model = fitted(x * np.where(y == "outer", 10, 1)[:, None], y, rpm)
    x, y, rpm = windows(at(1500), seed=1)
    assert model.score(x * np.where(y == "outer", 1, 10)[:, None], y, rpm=rpm) == 1


def test_windows_without_a_speed_do_not_disturb_the_others(model):
    x, y, rpm = windows(at(1500), seed=1)
    assert model.score(x, y) == 1
    some = np.where(np.arange(len(x)) % 2, rpm, np.nan)
    expected = np.where(
        (some > 0)[:, None], model.predict_proba(x, rpm=rpm), model.predict_proba(x)
    )
    np.testing.assert_allclose(model.predict_proba(x, rpm=some), expected, atol=1e-4)


def test_a_windows_result_does_not_depend_on_the_lengths_beside_it(model):
    x = windows(at(1800), seed=1, count=1)[0]
    ragged = [x[0], x[1, :3001], x[2, :800]]
    alone = [model.predict_proba([each], rpm=1800)[0] for each in ragged]
    np.testing.assert_allclose(model.predict_proba(ragged, rpm=1800), alone, atol=1e-4)


def test_a_speed_that_gives_the_class_away_in_training_does_not_mislead():
    slow, fast = (1000, 1100, 1200), (2000, 2200, 2400)
    model = fitted(*windows({"inner": slow, "outer": fast}))
    x, y, rpm = windows({"inner": fast, "outer": slow}, seed=1)
    assert model.score(x, y, rpm=rpm) == 1
    # Without the speed there are no orders, and whatever else differs may be the speed.
    np.testing.assert_allclose(model.predict_proba(x), 0.5, atol=1e-6)


def test_classes_that_differ_in_nothing_but_speed_stay_in_doubt():
    x, _, rpm = windows({"normal": (1000, 1100, 1200, 2000, 2200, 2400)}, count=4)
    model = fitted(x, np.where(rpm > 1500, "a", "b"), rpm)
    x, _, rpm = windows({"normal": (1050, 2300)}, seed=1, count=6)
    agreement = model.predict_proba(x, rpm=rpm)[np.arange(len(x)), (rpm < 1500).astype(int)]
    assert agreement.mean() < 0.8


def test_held_out_predictions_come_by_level(model):
    held = model.model_.pipeline.stages[-1].held_out
    for level in (SAME_CONDITION, NEW_CONDITION):
        assert held.rows[held.levels == level].sort().values.tolist() == list(range(27))
    assert NEW_MACHINE not in held.levels
    torch.testing.assert_close(held.logits.exp().sum(1), torch.ones(len(held.rows)))


def test_an_update_adds_a_class_and_survives_saving(tmp_path):
    model = fitted(*windows(at(1200, 1500, 2100, labels=["normal", "outer"])))
    x, y, rpm = windows(at(1200, 1500, 2100, labels=["inner"]), seed=2)
    model.partial_fit(x, y, rpm=rpm).save(tmp_path / "model.safetensors")
    x, y, rpm = windows(at(1500, 1800), seed=1)
    assert model.score(x, y, rpm=rpm) == 1
    loaded = esnfault.load(tmp_path / "model.safetensors", "cpu")
    np.testing.assert_array_equal(loaded.predict_proba(x, rpm=rpm), model.predict_proba(x, rpm=rpm))


def test_an_update_without_speeds(model):
    rng = np.random.default_rng(3)
    x = np.stack([turning("misfire", 1500, rng, cylinders=4) for _ in range(9)])
    updated = copy.deepcopy(model).partial_fit(x[:6], ["misfire"] * 6)
    assert list(updated.predict(x[6:], rpm=1500)) == ["misfire"] * 3
    x, y, rpm = windows(at(1500), seed=1)
    assert updated.score(x, y, rpm=rpm) == 1


def test_several_sensors_of_which_one_is_dead():
    def sensors(x):
        return np.stack([np.random.default_rng(0).normal(size=x.shape), x, 0 * x], 1)

    (x, y, rpm), (new, labels, speeds) = windows(at(1200, 1500, 2100)), windows(at(1800), seed=1)
    assert fitted(sensors(x), y, rpm).score(sensors(new), labels, rpm=speeds) == 1


def test_a_bare_fit_is_the_documented_pipeline():
    x, y, _ = windows(at(1200, 1500))
    signals, labels = torch.from_numpy(x[:, None]), np.unique(y, return_inverse=True)[1]
    pipeline = Pipeline([Gain(), MultiView(**SMALL), KernelReadout()]).fit(signals, labels)
    found = fitted(x, y, None).predict_proba(x)
    np.testing.assert_allclose(found, pipeline.transform(signals).softmax(1), atol=1e-5)


def test_the_model_exports_and_compiles_with_its_context(model):
    x, _, rpm = windows(at(1800), seed=1, count=2)
    pipeline, x = model.model_.pipeline, torch.from_numpy(x[:, None])
    known = {"rpm": torch.from_numpy(rpm), "sample_rate": torch.full((6,), float(RATE))}
    known["acceleration"] = torch.linspace(0, 100, 6)
    batch = {0: torch.export.Dim("batch")}
    shapes = dict.fromkeys(["x", *known], batch)
    first = {name: values[:3] for name, values in known.items()}
    program = torch.export.export(pipeline, (x[:3],), first, dynamic_shapes=shapes)
    with torch.no_grad():
        expected = pipeline(x, **known).softmax(1)
        for run in (program.module(), torch.compile(pipeline, backend="eager", fullgraph=True)):
            torch.testing.assert_close(run(x, **known).softmax(1), expected, atol=1e-3, rtol=0)


def trained(folder, rows, seconds=2):
    """The default model from a manifest of made-up recordings, with its own choice of window."""
    rng = np.random.default_rng(0)
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["path", *rows[0]])
        writer.writeheader()
        for number, row in enumerate(rows):
            machine = {"machine": row.get("group", 0), "cylinders": row.get("cylinders")}
            x = turning(row["label"], row["rpm"], rng, int(seconds * RATE), **machine)
            soundfile.write(folder / f"{number}.wav", x, RATE, subtype="FLOAT")
            writer.writerow({"path": f"{number}.wav"} | row)
    data = load_dataset(DataSettings("files", str(folder), seconds=1))
    return fit_model(Plan("multiview_esn", SMALL), data, Training())[0]


def recording(x, **known):
    return [Recording(x[None], RATE, ("1",), (None,), **known)]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rows = [{"label": label, "rpm": rpm} for label in STRIKES for rpm in (1200, 1500, 1900, 2400)]
    return trained(tmp_path_factory.mktemp("rig"), rows)


@pytest.mark.parametrize("label", STRIKES)
def test_a_run_up(rig, label):
    speeds = np.linspace(1000, 2600, 4 * RATE)
    x = turning(label, speeds, np.random.default_rng(1), len(speeds))
    assert rig.verdict(recording(x, speeds=speeds))["votes"][label] == 4


@pytest.mark.parametrize("rpm", [1500, None])
def test_a_tenth_of_a_second(rig, rpm):
    assert rig.preprocessing.window == RATE
    for label in ("normal", "outer"):
        x = turning(label, 1500, np.random.default_rng(1), RATE // 10)
        found = rig.verdict(recording(x), rpm)
        assert found["windows"] == 1
        assert (found["nearest_class"] == "normal") == (label == "normal")
    with pytest.raises(EsnfaultError, match="100 samples are shorter"):
        rig.verdict(recording(x[:100]), rpm)


def test_an_absurd_speed_is_refused(rig, model):
    x = turning("normal", 1500, np.random.default_rng(1), RATE)
    for rpm in (25, 15_000):
        with pytest.raises(EsnfaultError, match="far from the 1200 to 2400 r/min"):
            rig.verdict(recording(x), rpm)
    with pytest.raises(EsnfaultError, match="shorter than two samples"):
        model.predict(x[None], rpm=500_000)


def test_clips_of_one_window_without_speeds_are_not_known_by_their_level(tmp_path):
    rng = np.random.default_rng(0)
    for label, gain in (("normal", 1), ("outer", 5)):
        (tmp_path / label).mkdir()
        for number in range(9):
            x = gain * turning(label, 1500, rng)
            soundfile.write(tmp_path / label / f"{number}.wav", x, RATE, subtype="FLOAT")
    data = load_dataset(DataSettings("files", str(tmp_path), seconds=1))
    model = fit_model(Plan("multiview_esn", SMALL), data, Training())[0]
    for label, gain in (("normal", 5), ("outer", 1)):
        found = model.verdict(recording(gain * turning(label, 1500, rng)))
        assert found["nearest_class"] == label


def test_one_recording_a_class(tmp_path):
    model = trained(tmp_path, [{"label": label, "rpm": 1500} for label in STRIKES], seconds=4)
    for label in STRIKES:
        x = turning(label, 1800, np.random.default_rng(1), 2 * WINDOW)
        assert model.verdict(recording(x), 1800)["nearest_class"] == label


def test_a_misfire_on_a_new_engine_with_fewer_cylinders(tmp_path):
    rows = [
        {"label": label, "rpm": 800 + 100 * engine, "group": engine, "cylinders": cylinders}
        for engine, cylinders in ((1, 4), (2, 6))
        for label in ("normal", "misfire") * 2
    ]
    model = trained(tmp_path, rows)
    assert NEW_MACHINE in model.pipeline.stages[-1].held_out.levels
    for label in ("normal", "misfire"):
        x = turning(label, 1100, np.random.default_rng(1), 2 * RATE, machine=3, cylinders=3)
        assert model.verdict(recording(x), 1100, cylinders=3)["nearest_class"] == label
