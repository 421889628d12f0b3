"""Checking a saved model: `evaluate`, `inspect MODEL`, and what `update` refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from esnfault.cli.main import main
from esnfault.models.vetting import nearly_matches
from tests.helpers import RATE, write_manifest, write_wav

SPEEDS = (1500, 1800)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    rows = [
        {"path": f"{label}_{rpm}_{take}.wav", "label": label, "rpm": rpm}
        for label in ("normal", "knock", "rattle")
        for rpm in SPEEDS
        for take in range(3)
    ]
    data = f"data.path={write_manifest(folder, rows)}"
    assert main(["train", "data=files", data, "model=spectrum_ridge", f"out={folder}/out"]) == 0
    return folder / "out"


@pytest.fixture
def later(esnfault, run):
    write_wav(Path("mislabelled.wav"), "rattle")
    soundfile.write("silent.wav", [0.0] * 8192, RATE)
    trained = soundfile.read(run.parent / "knock_1800_0.wav")[0]
    soundfile.write("renamed.wav", 0.9 * trained, RATE, "PCM_24")
    write_wav(Path("new.wav"), "knock")
    labels = {"new": "KNOCK", "ok": "normal", "mislabelled": "knock", "silent": "normal"}
    rows = [{"path": f"{name}.wav", "label": each, "rpm": 1500} for name, each in labels.items()]
    return write_manifest(Path(), [*rows, {"path": "renamed.wav", "label": "knock", "rpm": 1800}])


def test_evaluate_counts_by_class_and_speed_and_knows_its_training_data(esnfault, run, later):
    found = json.loads(esnfault("evaluate", run, later, "--json").out)
    assert (found["right"], found["wrong"], found["unknown"]) == (3, 1, 1)
    assert found["by_class"]["knock"]["wrong"] == found["by_speed"]["1800"]["right"] == 1
    assert [row["recording"] for row in found["recordings"] if row["trained_on"]] == ["renamed.wav"]
    printed = esnfault("evaluate", run, later).out
    assert "3 right, 1 wrong, 1 unknown" in printed and "trained on 1 of them" in printed
    assert all(name in printed.partition("Missed")[2] for name in ("mislabelled", "silent"))


def test_evaluate_goes_on_past_a_bad_file(esnfault, run, later):
    Path("new.wav").write_bytes(b"broken")
    printed = esnfault("evaluate", run, later, status=1)
    assert "new.wav" in printed.err and printed.out.startswith("4 recordings: 2 right")


def test_predict_takes_a_manifests_speeds_and_can_signal_by_its_status(esnfault, run, later):
    assert len(json.loads(esnfault("predict", run, later, "--json").out)) == 5
    for name, status in (("ok.wav", 0), ("new.wav", 3), ("silent.wav", 4)):
        esnfault("predict", run, name, "--rpm", 1500, "--exit-status", status=status)


def test_inspect_tells_what_a_model_knows_and_how_it_was_updated(esnfault, run):
    write_manifest(Path(), [{"path": "whine.wav", "label": "whine", "rpm": 2100}])
    esnfault("update", run, "manifest.csv", "--out", "grown")
    printed = " ".join(esnfault("inspect", "grown").out.split())
    right = json.loads((run / "result.json").read_text())["recordings"]["right"]
    assert right >= 5 and f"{right} right" in printed
    for fact in ("knock 6 81 1500 to 1800", "whine 1 17 2100", "8000 Hz", "of 1 whine"):
        assert fact in printed
    assert "not been updated" in esnfault("inspect", run).out


def test_inspect_opens_a_model_of_format_1(esnfault):
    old = Path(__file__).parents[1] / "saved" / "v1" / "detector.safetensors"
    assert "not recorded" in esnfault("inspect", old).out


@pytest.mark.parametrize(
    ("sound", "label", "cause"),
    [
        ("rattle", "normal", "labelled normal, but the model finds it rattle"),
        ("knock", "knokc", "'knokc' nearly matches the model's 'knock'"),
        (None, "whine", "trained on it as knock"),
    ],
)
def test_update_refuses_doubtful_labels_unless_forced(esnfault, run, sound, label, cause):
    if sound:
        write_wav(Path("a.wav"), sound)
    else:
        shutil.copy(run.parent / "knock_1500_0.wav", "a.wav")
    write_manifest(Path(), [{"path": "a.wav", "label": label, "rpm": 1500}])
    refusal = esnfault("update", run, "manifest.csv", "--out", "new", status=1).err
    assert cause in refusal and "--force" in refusal and not Path("new").exists()
    esnfault("update", run, "manifest.csv", "--out", "new", "--force")
    assert "forced" in esnfault("inspect", "new").out


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: 1e-4 * np.random.default_rng(0).standard_normal(len(x)), "dead"),
        (lambda x: x.clip(-0.1, 0.1), "clipped"),
    ],
)
@pytest.mark.parametrize("label", ["normal", "whine"])
def test_update_refuses_a_spoilt_measurement(esnfault, run, spoil, cause, label):
    soundfile.write(
        "a.wav", spoil(soundfile.read(write_wav(Path("a.wav"), label))[0]), RATE, "FLOAT"
    )
    write_manifest(Path(), [{"path": "a.wav", "label": label, "rpm": 1500}])
    assert cause in esnfault("update", run, "manifest.csv", "--out", "new", status=1).err


@pytest.mark.parametrize(("label", "status"), [("normal", 1), ("whine", 0)])
def test_only_a_new_class_may_be_far_quieter(esnfault, run, label, status):
    soundfile.write(
        "a.wav", soundfile.read(write_wav(Path("a.wav"), label))[0] / 1000, RATE, "FLOAT"
    )
    write_manifest(Path(), [{"path": "a.wav", "label": label, "rpm": 1500}])
    printed = esnfault("update", run, "manifest.csv", "--out", "new", status=status)
    assert ("quieter" in printed.err) == bool(status)


@pytest.mark.parametrize("trim", [1, 200, 777])
def test_a_trimmed_copy_of_a_training_recording_is_recognised(esnfault, run, trim):
    soundfile.write(
        "a.wav", soundfile.read(run.parent / "knock_1500_0.wav")[0][trim:], RATE, "FLOAT"
    )
    write_manifest(Path(), [{"path": "a.wav", "label": "knock", "rpm": 1500}])
    assert "trained on 1 of them" in esnfault("evaluate", run, "manifest.csv").out
    assert "Learnt 0 more" in esnfault("update", run, "manifest.csv", "--out", "new").out


def test_a_detector_does_not_advise_forcing_faults_on_it(esnfault):
    old = Path(__file__).parents[1] / "saved" / "v1" / "detector.safetensors"
    write_wav(Path("a.wav"), "normal")
    write_manifest(Path(), [{"path": "a.wav", "label": "norml", "rpm": 1875}])
    refusal = esnfault("update", old, "manifest.csv", "--out", "new", status=1).err
    assert "train again" in refusal and "--force" not in refusal


@pytest.mark.parametrize(
    ("one", "other", "is_slip"),
    [
        ("misfire", "missfire", True),
        ("inner_race", "InnerRace", True),
        ("spark_retard", "spark_retrad", True),
        ("IR007", "IR07", True),
        ("IR007", "OR007", False),
        ("broken_3", "broken_4", False),
        ("inner_heavy", "outer_heavy", False),
        ("unbalance_light", "unbalance_very_light", False),
    ],
)
def test_a_slip_is_told_from_another_class(one, other, is_slip):
    assert nearly_matches(one, other) is is_slip
