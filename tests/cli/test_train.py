import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as reference

import esnfault as package
from esnfault.experiment.metrics import calibration, classification_metrics
from esnfault.experiment.run import datamodule_of
from tests.helpers import result_in, write_classes, write_manifest

QUICK = ("data=files", "model=spectrum_ridge", "data.window=512")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return f"data.path={write_classes(tmp_path_factory.mktemp('data'))}"


def test_a_run_prints_and_writes_its_result(esnfault, data):
    printed = esnfault("train", *QUICK, data).out
    (folder,) = Path("runs").iterdir()
    found = result_in(folder)
    assert {path.name for path in folder.iterdir()} == {
        "model.safetensors",
        "report.html",
        "predictions.csv",
        "verdicts.csv",
        "result.json",
    }
    assert (found["n_train"], found["n_test"], found["accuracy"]) == (96, 48, 1)
    assert found["classes"] == ["knock", "normal", "rattle"] and found["healthy"] == "normal"
    assert found["confusion"] == (16 * np.eye(3)).tolist()
    assert found["config"]["data"]["window"] == 512 and "torch" in found["versions"]
    for part in (
        "Faults called normal",
        "False alarms",
        "rattle",
        "Whole recordings",
        str(folder / "report.html"),
    ):
        assert part in printed
    page = (folder / "report.html").read_text()
    assert "Confusion matrix" in page and " Hz (" in page and 'src="http' not in page


@pytest.mark.parametrize(("refit", "seen"), [("true", 144), ("false", 96)])
def test_the_saved_model_has_seen_everything_unless_told_otherwise(
    esnfault, data, refit, seen, plain_pages
):
    esnfault("train", *QUICK, data, f"refit={refit}", "out=run")
    assert package.load("run").model_.pipeline.stages[-1].count == seen


def test_an_earlier_run_is_never_overwritten_silently(esnfault, data, plain_pages):
    esnfault("train", *QUICK, data, "out=run")
    before = Path("run/model.safetensors").read_bytes()
    assert (
        "holds an earlier run"
        in esnfault("train", *QUICK, data, "out=run", "model.ridge=1", status=1).err
    )
    assert Path("run/model.safetensors").read_bytes() == before
    esnfault("train", *QUICK, data, "out=run", "model.ridge=1", "overwrite=true")
    assert result_in("run")["training"]["ridge"] == 1


def test_paths_and_labels_stay_text(esnfault):
    folder = write_classes(Path("My Data (ü), [v2]"))
    label = "<script>$\\frac{$ & \x1b[31m"
    (folder / "knock").rename(folder / label)
    (folder / "normal").rename(folder / "007")
    printed = esnfault("train", *QUICK, f"data.path={folder}", "data.healthy=007", "out=my run=1")
    assert result_in("my run=1")["healthy"] == "007"
    assert "\x1b" not in printed.out
    page = Path("my run=1/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_changing_the_test_labels_changes_nothing_that_is_chosen(esnfault):
    rows = [
        {"path": f"{label}{number}.wav", "label": label, "split": "train" if number else "test"}
        for label in ("normal", "knock")
        for number in range(4)
    ]
    search = (
        "model=deep_esn model.n_fft=64 model.hidden=50 search=imvo search.iterations=4 refit=false"
    )
    for out in ("true", "swapped"):
        manifest = write_manifest(Path(), rows)
        esnfault("train", *QUICK, *search.split(), f"data.path={manifest}", f"out={out}")
        rows[0]["label"], rows[4]["label"] = rows[4]["label"], rows[0]["label"]
    true, swapped = result_in("true"), result_in("swapped")
    assert true["search"] == swapped["search"]
    assert true["accuracy"] == pytest.approx(1 - swapped["accuracy"]) and true["accuracy"] > 0.9
    first, second = (package.load(out).model_.pipeline.state_dict() for out in ("true", "swapped"))
    assert all((first[name] == second[name]).all() for name in first)
    assert "spectral_radius" in Path("true/report.html").read_text()


def test_a_network_trains_logs_and_refits(esnfault, data):
    esnfault(
        "train", *QUICK, data, "model=gru", "model.epochs=3", "trainer.benchmark=false", "out=run"
    )
    training = result_in("run")["training"]
    assert len(training["history"]) == 3 and Path("run/metrics.csv").exists()
    assert package.load("run").settings["epochs"] == training["best_epoch"]


def test_two_processes_count_each_window_once_on_the_weights_kept(esnfault, data, plain_pages):
    network = "model=wdcnn", "model.epochs=2", "trainer=ddp", "device=cpu", "refit=false"
    esnfault("train", *QUICK, data, "data.window=600", *network, "out=run")
    result, model = result_in("run"), package.load("run").model_
    assert np.sum(result["confusion"], 1).tolist() == [13, 13, 13]
    module = datamodule_of(result["config"])
    held = module.dataset[module.split.val]
    assert len(held) % 2, "the two processes must get unequal shares"
    logits = model.pipeline.transform(held.signals) * model.pipeline.stages[-1].fitted_temperature
    best = result["training"]["history"][result["training"]["best_epoch"] - 1]
    assert best["val_accuracy"] == np.mean(logits.argmax(1).numpy() == held.labels)
    loss = reference.log_loss(held.labels, logits.double().softmax(1))
    assert best["val_loss"] == pytest.approx(loss, 1e-4)


def test_healthy_recordings_alone_give_a_detector(esnfault):
    write_classes(Path("all"), files=5)
    shutil.copytree("all/normal", "healthy/Healthy")
    printed = esnfault(
        "train", *QUICK, "data.path=healthy", "model.false_alarm_rate=0.1", "out=run"
    )
    assert "detector" in printed.out and result_in("run")["classes"] == ["normal", "abnormal"]
    answers = json.loads(
        esnfault("predict", "run", "all/normal/0.wav", "all/knock/0.wav", "--json").out
    )
    assert [each["verdict"] for each in answers] == ["normal", "abnormal"]
    assert answers[0]["score"] < 0 < answers[1]["score"]


def test_a_detector_is_scored_on_faults_kept_for_testing(esnfault, plain_pages):
    sides = [*(("normal", "train"),) * 4, ("normal", "test"), ("knock", "test")]
    rows = [
        {"path": f"{i}.wav", "label": label, "split": side} for i, (label, side) in enumerate(sides)
    ]
    esnfault("train", *QUICK, f"data.path={write_manifest(Path(), rows)}", "out=run")
    assert result_in("run")["auroc"] == 1 and result_in("run")["missed_fault_rate"] == 0


def test_simulated_files_train_like_the_simulator_and_are_never_overwritten(esnfault, plain_pages):
    small = "--engine three_cylinder --cycles 3 --recordings 2"
    esnfault("simulate", "files", *small.split())
    assert "not an empty folder" in esnfault("simulate", "files", status=1).err
    esnfault("train", "model=ss_elm", "data=files", "data.path=files", "out=a")
    esnfault(
        "train",
        "model=ss_elm",
        "data.engine=three_cylinder",
        "data.cycles=3",
        "data.recordings=2",
        "out=b",
    )
    assert result_in("a")["n_train"] == result_in("b")["n_train"] == 33
    assert "simulated" in result_in("a")["data"] and "simulated" in result_in("b")["data"]
    esnfault("simulate", "tacho", "--tacho", *small.split())
    esnfault("train", "model=ss_elm", "data=files", "data.path=tacho", "out=c")
    assert "tacho" in result_in("c")["windows"]
    assert (
        json.loads(esnfault("predict", "c", next(Path("tacho").glob("*.wav")), "--json").out)[0][
            "windows"
        ]
        >= 2
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("data.path=nowhere", "nowhere"),
        ("data=simulated", "data.path needs data=files"),
        ("model=resnet", "model must be one of cnn,"),
        ("model.unitz=3", "there is no setting model.unitz"),
        ("+data.colour=red", "no setting named colour"),
        ("model.ridge=-1", "ridge"),
        ("+hydra.sweeper.params.seed=1", "cannot compose"),
        ("search=null", "cannot compose"),
        ("~trainer", "trainer must hold"),
        ("data.path=[a,b]", "one path"),
        ("seed=0,1", "add -m"),
        ("seed=(", "cannot be read"),
        ("seed", "KEY=VALUE"),
        ("device=cuda:63", "CUDA GPU"),
        ("data.window=99999", "shorter than one window"),
        ("data.window=2000000000", "data.window must be"),
        ("data.window=100 model=deep_esn", "shorter than one segment"),
        ("data.exclude=[normal,knock]", "only one class, rattle"),
        ("data.healthy=fine", "not one of the classes"),
        ("split=condition", "no condition to hold out"),
        ("split=column", "needs a split"),
    ],
)
def test_bad_input_gets_one_clear_error_and_leaves_nothing(esnfault, data, overrides, cause):
    printed = esnfault("train", *QUICK, data, *overrides.split(), status=1)
    assert printed.err.startswith("error: ") and cause in printed.err and not printed.out
    assert not list(Path().glob("runs/*"))


def test_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.integers(0, 3, 200), rng.dirichlet([1, 1, 1, 0.2], 200)
    predicted = probabilities.argmax(1)
    found = classification_metrics(probabilities, labels, list("abcd"), healthy=1)
    assert found["confusion"] == reference.confusion_matrix(labels, predicted).tolist()
    assert found["macro_f1"] == pytest.approx(
        reference.f1_score(labels, predicted, average="macro")
    )
    assert found["missed_fault_rate"] == pytest.approx(np.mean(predicted[labels != 1] == 1))
    assert found["false_alarm_rate"] == pytest.approx(np.mean(predicted[labels == 1] != 1))
    assert found["recall"][3] is None
    worked = calibration(np.array([0.55, 0.55, 1.0, 0.9]), np.array([True, False, True, False]))
    assert worked["expected_error"] == pytest.approx((0.05 + 0.45) / 2)
