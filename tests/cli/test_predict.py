import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import esnfault as package
from esnfault import FaultClassifier
from tests.helpers import RATE, examples, ringing, write_classes, write_manifest, write_wav


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    FaultClassifier("spectrum_ridge", sample_rate=RATE).fit(*examples(30)).save(path)
    return path


def verdicts(esnfault, *arguments, status=0):
    return json.loads(esnfault("predict", *arguments, "--json", status=status).out)


def test_names_each_fault_at_any_sufficient_rate(esnfault, model):
    files = write_wav(Path("a.wav"), "knock"), write_wav(Path("b.wav"), "rattle", 24000, 22050)
    first, second = verdicts(esnfault, model, *files)
    assert (first["file"], first["verdict"], second["verdict"]) == ("a.wav", "knock", "rattle")
    assert first["votes"] == {"knock": 16, "normal": 0, "rattle": 0} and first["confidence"] > 0.9
    assert esnfault("predict", model.parent, "a.wav").out.startswith("a.wav: knock (confidence")


def test_carries_on_past_bad_files_and_exits_non_zero(esnfault, model):
    np.save("no_rate.npy", ringing("knock", 4000, np.random.default_rng(0)))
    np.save("nan.npy", np.r_[np.ones(900), np.nan])
    bad = {
        "missing.wav": "no such file",
        "no_rate.npy": "--sample-rate",
        "nan.npy": "NaN",
        str(write_wav(Path("short.wav"), "knock", 100)): "shorter than one window",
        str(write_wav(Path("slow.wav"), "knock", rate=4000)): "too low",
    }
    *failed, good = verdicts(esnfault, model, *bad, write_wav(Path("good.wav"), "knock"), status=1)
    for answer, (name, cause) in zip(failed, bad.items(), strict=True):
        assert answer["error"].startswith(name) and cause in answer["error"]
    assert good["verdict"] == "knock"
    assert verdicts(esnfault, model, "--sample-rate", RATE, "no_rate.npy")[0]["verdict"] == "knock"


def test_silence_is_unknown_with_its_reason(esnfault, model):
    soundfile.write("silent.wav", np.zeros(4000), RATE)
    assert "unknown. It is silent" in esnfault("predict", model, "silent.wav").out


def test_a_fault_that_starts_late_is_seen_and_not_outvoted(esnfault, model):
    rng = np.random.default_rng(0)
    soundfile.write(
        "late.wav", np.r_[ringing("normal", 20 * RATE, rng), ringing("knock", 5 * RATE, rng)], RATE
    )
    (answer,) = verdicts(esnfault, model, "late.wav")
    assert answer["verdict"] == "knock" and answer["votes"]["normal"] > answer["votes"]["knock"]
    assert [each["verdict"] for each in answer["timeline"]] == ["normal", "knock"]
    assert answer["timeline"][1]["start"] == pytest.approx(20, abs=1)


def test_an_unknown_stretch_is_not_outvoted_either(esnfault, model):
    rng = np.random.default_rng(0)
    soundfile.write("dies.wav", np.r_[ringing("normal", 20 * RATE, rng), np.zeros(5 * RATE)], RATE)
    (answer,) = verdicts(esnfault, model, "dies.wav")
    assert answer["verdict"] == "unknown" and "dead" in answer["reason"]
    assert sum(answer["votes"].values()) == answer["windows"] and answer["votes"]["unknown"] > 70


def test_a_lost_tacho_or_a_dead_sensor_never_passes_for_healthy(esnfault):
    pytest.importorskip("hydra")
    rng, tacho = np.random.default_rng(0), np.sin(2 * np.pi * 25 * np.arange(5 * RATE) / RATE)
    for label in ("normal", "knock"):
        Path("data", label).mkdir(parents=True)
        np.savez(f"data/{label}/run", DE=ringing(label, len(tacho), rng), tacho=tacho, fs=RATE)
    esnfault("train", "data=files", "data.path=data", "model=spectrum_ridge", "out=run")
    healthy, dead = ringing("normal", len(tacho), rng), np.zeros(len(tacho))
    np.savez("lost", DE=healthy, tacho=tacho * (np.arange(len(tacho)) < RATE), fs=RATE)
    np.savez("silent", DE=dead, tacho=dead, fs=RATE)
    np.savez("flat", DE=healthy, tacho=dead, fs=RATE)
    lost, silent = verdicts(esnfault, "run", "lost.npz", "silent.npz")
    assert [each["verdict"] for each in lost["timeline"]] == ["normal", "unknown"]
    assert "No engine cycles" in lost["reason"] and "silent" in silent["reason"]
    assert verdicts(esnfault, "run", "flat.npz", "--rpm", 1500)[0]["verdict"] == "normal"
    assert "far from" in esnfault("predict", "run", "flat.npz", "--rpm", 150, status=1).err
    np.savez("swapped", DE_acc=dead, other=healthy, tacho=tacho, fs=RATE)
    np.savez("neighbour", FE=healthy, tacho=tacho, fs=RATE)
    for answer in verdicts(esnfault, "run", "swapped.npz", "neighbour.npz", status=1):
        assert "--channel" in answer["error"]


def test_a_long_recording_takes_no_more_memory_than_a_short_one(model, tmp_path):
    peaks, block = [], ringing("knock", 2**20, np.random.default_rng(0))
    for repeats in (3, 12):
        soundfile.write(tmp_path / "long.wav", np.tile(block, repeats), RATE)
        classifier = package.load(model)
        tracemalloc.start()
        assert classifier.diagnose(tmp_path / "long.wav")["windows"] == repeats * 2048
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + block.nbytes


def test_a_model_trained_on_cycles_asks_for_the_speed(esnfault):
    pytest.importorskip("hydra")
    rows = [{"path": f"{name}.wav", "label": name, "rpm": 1500} for name in ("normal", "knock")]
    manifest = write_manifest(Path(), rows)
    esnfault("train", "data=files", f"data.path={manifest}", "model=spectrum_ridge", "out=run")
    assert "--rpm" in esnfault("predict", "run", "knock.wav", status=1).err
    (answer,) = verdicts(esnfault, "run", "knock.wav", "--rpm", 1500)
    assert (answer["verdict"], answer["windows"]) == ("knock", 12)


def test_update_adds_a_class_and_leaves_the_old_model(esnfault, model):
    before, folder = model.read_bytes(), write_classes(Path("more"), ["whine", "knock"])
    (folder / "knock").rename(folder / "KNOCK")
    assert "new classes: whine." in esnfault("update", model, folder, "--out", "new").out
    files = [write_wav(Path(f"{name}.wav"), name) for name in ("whine", "knock", "normal")]
    assert [each["verdict"] for each in verdicts(esnfault, "new", *files)] == [
        "whine",
        "knock",
        "normal",
    ]
    assert "exists already" in esnfault("update", model, folder, "--out", model, status=1).err
    (folder / "whine" / "0.wav").write_bytes(b"broken")
    assert "0.wav" in esnfault("update", model, folder, "--out", "never", status=1).err
    assert model.read_bytes() == before and not Path("never").exists()


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "esnfault", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_predict_and_help_import_only_what_they_need(model, tmp_path):
    heavy = {"lightning", "hydra", "omegaconf", "sklearn", "matplotlib", "scipy"}
    predicting = imported_by("predict", model, write_wav(tmp_path / "a.wav", "knock"))
    assert "torch" in predicting and not predicting & heavy
    assert not imported_by("--help") & {"torch", "numpy", *heavy}


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (["normal"] * 20 + ["knock", "rattle"] * 4, {"knock", "rattle"}),
        ((["normal"] * 4 + ["knock"] * 2) * 4, {"knock"}),
        ((["normal"] * 20 + ["knock"]) * 3, {"normal"}),
    ],
    ids=["two faults in turn", "a fault that keeps coming back", "rare blips"],
)
def test_faults_in_short_spells(esnfault, model, seconds, expected):
    rng = np.random.default_rng(0)
    soundfile.write("x.wav", np.concatenate([ringing(each, 8192, rng) for each in seconds]), RATE)
    assert verdicts(esnfault, model, "x.wav")[0]["verdict"] in expected
