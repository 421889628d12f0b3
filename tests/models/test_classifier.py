import json

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import esnfault
from esnfault import EsnfaultError, FaultClassifier
from esnfault.baselines.network_stage import NetworkStage
from tests.helpers import examples

X, Y = examples()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.safetensors"
    FaultClassifier("spectrum_ridge").fit(X, Y).save(path)
    return path


def test_works_in_scikit_learns_tools():
    model = FaultClassifier(settings={"false_alarm_rate": 0.1})
    assert clone(model).get_params() == model.get_params()
    chained = make_pipeline(FunctionTransformer(np.negative), model)
    assert cross_val_score(chained, X[:, None], Y, cv=2).min() > 0.9
    groups = np.arange(len(Y)) // 6
    grid = GridSearchCV(
        FaultClassifier("elm"), {"settings__hidden": np.array([1, 64])}, cv=GroupKFold(2)
    )
    assert grid.fit(X, Y, groups=groups).best_params_ == {"settings__hidden": 64}


@pytest.mark.parametrize(
    "labels", [[3, -1, 7], [0.5, 1.0, 2.0], ["ж", "a", "正常"], [True, False, True]]
)
def test_labels_keep_their_type_across_saving(labels, tmp_path):
    y = np.tile(labels, 20)
    FaultClassifier("spectrum_ridge").fit(torch.tensor(X), list(y)).save(tmp_path / "model")
    predicted = esnfault.load(tmp_path / "model").predict(X.tolist())
    assert predicted.dtype == y.dtype and (predicted == y).all()


def test_inner_validation_keeps_groups_whole(monkeypatch):
    masks, fit = [], NetworkStage.fit

    def spying(self, x, labels, training):
        masks.append(training.validation.numpy())
        return fit(self, x, labels, training)

    monkeypatch.setattr(NetworkStage, "fit", spying)
    groups = np.char.add(Y, (np.arange(len(Y)) // 15).astype(str))
    FaultClassifier("gru", settings={"epochs": 1}).fit(X, Y, groups=groups)
    assert set(Y[masks[0]]) == set(Y)
    assert set(groups[masks[0]]).isdisjoint(groups[~masks[0]])


def test_ss_elm_one_sample_at_a_time_equals_the_batch_fit(tmp_path):
    online = FaultClassifier("ss_elm")
    for number in range(len(X)):
        online.partial_fit(X[number : number + 1], Y[number : number + 1])
        if number == 30:
            online.save(tmp_path / "model")
            online = esnfault.load(tmp_path / "model")
    batch = FaultClassifier("ss_elm").fit(X, Y)
    np.testing.assert_allclose(online.predict_proba(X), batch.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.full((2, 512), np.nan), ["a", "b"], "NaN"),
        (X[:2], ["Normal ", "knock"], "differ only in case"),
        (X[:2], [1, 2], "the model's classes are like"),
        (np.stack([X[:2], X[:2]], 1), Y[:2], "2 channels, but the model takes 1"),
    ],
)
def test_a_failed_update_leaves_the_model_whole(saved, x, y, cause):
    model = esnfault.load(saved)
    before = model.predict_proba(X)
    with pytest.raises(EsnfaultError, match=cause):
        model.partial_fit(x, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_the_healthy_class_alone_gives_a_detector(tmp_path):
    FaultClassifier().fit(*examples(200, labels=["normal"], seed=1)).save(tmp_path / "model")
    detector = esnfault.load(tmp_path / "model")
    assert set(detector.predict(X[Y != "normal"])) == {"abnormal"}
    assert detector.score(X, Y) > 0.9
    knock, silence = detector.verdict([X[1], np.zeros(512)])
    assert (knock["verdict"], silence["verdict"]) == ("abnormal", "unknown")
    assert knock["score"] > 0
    assert detector.predict_proba(X[1:2])[0, list(detector.classes_).index("abnormal")] > 0.5


def test_a_stream_that_starts_healthy_does_not_silently_become_a_detector():
    model, is_healthy = FaultClassifier("spectrum_ridge"), Y == "normal"
    with pytest.raises(EsnfaultError, match="needs two classes"):
        model.partial_fit(X[is_healthy], Y[is_healthy], classes=np.unique(Y))
    assert model.partial_fit(X, Y).score(X, Y) == 1


def with_nan():
    x = X.copy()
    x[7, 100] = np.nan
    return x


@pytest.mark.parametrize(
    ("options", "x", "y", "cause"),
    [
        ({}, with_nan(), Y, r"x\[7\] holds NaN"),
        ({}, X, ["knock"] * 60, "only one class, knock"),
        ({}, X, Y[:5], "60 labels"),
        ({}, X[0], Y, r"x\[None\]"),
        ({}, [], [], "x is empty"),
        ({}, [["a", "b"]], [1], "real numbers"),
        ({}, X, [None, *Y[1:]], "missing labels"),
        ({}, np.zeros((2, 5000, 3)), [0, 1], "time is the last axis"),
        ({"model": "deep_esn"}, X[:, :100], Y, "100 samples is shorter than one segment"),
        ({"model": "resnet"}, X, Y, "model must be one of"),
        ({"model": "deep_esn", "settings": {"unit": 3}}, X, Y, "did you mean units"),
        (
            {"model": "deep_esn", "settings": {"leak_rate": 2}},
            X,
            Y,
            "leak_rate must be a number from 0 to 1",
        ),
        ({"model": "cnn", "input": "features"}, X, Y, "cannot take input='features'"),
        ({"device": "cuda:63"}, X, Y, "CUDA GPU"),
    ],
)
def test_bad_input_gets_one_clear_error(options, x, y, cause):
    with pytest.raises(EsnfaultError, match=cause):
        FaultClassifier(**options).fit(x, y)


def test_an_unfitted_estimator_says_so():
    with pytest.raises(NotFittedError):
        FaultClassifier().predict(X)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"knock", b"knack"),
        lambda data: b"\x80\x04" + data,
    ],
)
def test_a_damaged_file_is_refused_by_name(saved, tmp_path, damage):
    (tmp_path / "broken").write_bytes(damage(saved.read_bytes()))
    with pytest.raises(EsnfaultError, match="broken: damaged"):
        esnfault.load(tmp_path / "broken")


def test_foreign_newer_and_unknown_files_are_refused(saved, tmp_path):
    with safetensors.safe_open(saved, "pt") as file:
        metadata = file.metadata()
    described = json.loads(metadata["model"])
    described["stages"][0]["stage"] = "os.system"
    for changed, cause in [
        (None, "not an esnfault model"),
        (metadata | {"format_version": "99"}, "upgrade esnfault"),
        (metadata | {"model": json.dumps(described)}, "os.system"),
    ]:
        safetensors.torch.save_file(safetensors.torch.load_file(saved), tmp_path / "other", changed)
        with pytest.raises(EsnfaultError, match=cause):
            esnfault.load(tmp_path / "other")
    with pytest.raises(EsnfaultError, match="no such model file"):
        esnfault.load(tmp_path / "missing")


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    target = tmp_path / "model"
    target.write_bytes(b"earlier")
    model = esnfault.load(saved)
    monkeypatch.setattr(type(target), "write_bytes", full_disk)
    with pytest.raises(EsnfaultError, match="No space left"):
        model.save(target)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
