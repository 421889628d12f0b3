"""One contract for every named model, through the estimator."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import esnfault
from esnfault import EsnfaultError, FaultClassifier
from esnfault.models.inputs import as_batch
from esnfault.models.recipes import CONF, RECIPES, build_pipeline
from tests.helpers import CLOSED_FORM, NETWORKS, RATE, SMALL, examples
from tests.stand_in_gpu import tensors_in

X, Y = examples()
NEW_X, NEW_Y = examples(8, seed=1)


def classifier(name, **options):
    return FaultClassifier(name, **{"settings": SMALL.get(name), "device": "cpu"} | options)


@cache
def fitted(name):
    return classifier(name, sample_rate=RATE).fit(X, Y)


def test_each_recipe_has_its_configuration():
    files = (CONF / "model").glob("*.yaml")
    assert {path.stem for path in files if "_target_" not in path.read_text()} == set(RECIPES)


@pytest.mark.parametrize("name", RECIPES)
def test_probabilities_agree_with_predictions(name):
    probabilities = fitted(name).predict_proba(NEW_X)
    assert fitted(name).classes_.tolist() == ["knock", "normal", "rattle"]
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (fitted(name).classes_[probabilities.argmax(1)] == fitted(name).predict(NEW_X)).all()


# A linear readout of a raw signal with random phase, as `esn` has, cannot learn this task.
@pytest.mark.parametrize("name", sorted(set(CLOSED_FORM) - {"esn"}))
def test_closed_form_models_learn(name):
    assert fitted(name).score(NEW_X, NEW_Y) >= 0.9


def test_the_original_esn_learns_aligned_cycles():
    shapes = np.random.default_rng(0).standard_normal((3, 512)) * 0.05
    aligned = [
        x + shapes[np.unique(y, return_inverse=True)[1]] for x, y in ((X, Y), (NEW_X, NEW_Y))
    ]
    assert classifier("esn").fit(aligned[0], Y).score(aligned[1], NEW_Y) == 1


@pytest.mark.parametrize("name", RECIPES)
def test_a_prediction_ignores_its_batch_padding_and_earlier_calls(name):
    cycles = [row[: 512 - 37 * (number % 4)] for number, row in enumerate(NEW_X[:6])]
    together = fitted(name).predict_proba(cycles)
    alone = np.concatenate([fitted(name).predict_proba([cycle]) for cycle in cycles])
    np.testing.assert_allclose(alone, together, atol=2e-4)
    np.testing.assert_array_equal(fitted(name).predict_proba(cycles), together)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("name", [*CLOSED_FORM, "gru"])
def test_the_unit_does_not_matter(name, unit):
    found = classifier(name).fit(X * unit, Y).predict_proba(NEW_X * unit)
    np.testing.assert_allclose(found, fitted(name).predict_proba(NEW_X), atol=5e-3)


@pytest.mark.parametrize("name", RECIPES)
def test_a_saved_model_predicts_the_same(name, tmp_path):
    fitted(name).save(tmp_path / "model.safetensors")
    loaded = esnfault.load(tmp_path / "model.safetensors", "cpu")
    np.testing.assert_allclose(
        loaded.predict_proba(NEW_X), fitted(name).predict_proba(NEW_X), atol=1e-6
    )
    assert loaded.get_params() == fitted(name).get_params() | {"healthy": "normal"}
    assert (pickle.loads(pickle.dumps(loaded)).predict(NEW_X) == loaded.predict(NEW_X)).all()


@pytest.mark.parametrize("name", RECIPES)
def test_several_sensors_and_unequal_cycles_on_each_device(name, device):
    cycles = [np.stack([row, row[::-1]])[:, : 512 - 50 * (i % 3)] for i, row in enumerate(X[:30])]
    model = classifier(name, device=device).fit(cycles, Y[:30])
    there = model.predict_proba(cycles)
    assert there.shape == (30, 3)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(cycles), there, atol=5e-3
    )


class OnAnotherDevice(TorchDispatchMode):
    """Makes the meta device as strict about CPU tensors as a GPU, and counts its operations."""

    calls = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls += 1
        tensors = tensors_in((args, kwargs))
        if operation.overloadpacket not in (torch.ops.aten.index, torch.ops.aten.copy_):
            assert len({each.device for each in tensors if each.ndim}) <= 1, operation
        # A check for NaN, made once a batch, has no values to read here.
        if operation is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            assert args[0].dtype == torch.bool
            return True
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", RECIPES)
def test_no_stray_cpu_tensor_and_no_work_item_by_item(name, monkeypatch):
    monkeypatch.setattr("esnfault.functional.chunking.CPU_ELEMENTS", 2**30)
    pipeline = copy.deepcopy(fitted(name).model_.pipeline)
    pipeline.to("meta")
    calls = []
    for count in (63, 63, 189, 189):
        x, lengths = torch.empty(count, 1, 512, device="meta"), torch.tensor([512, 400, 300])
        with OnAnotherDevice() as mode:
            logits = pipeline(x, lengths.repeat(count // 3))
        calls.append(mode.calls)
        assert (logits.shape, logits.device.type) == ((count, 3), "meta")
    # The first call at each size also builds tables.
    assert calls[3] == calls[1]


@pytest.mark.parametrize("name", ["deep_esn", "elm", "gru"])
def test_the_seed_alone_decides_the_fit(name):
    torch.manual_seed(99)
    models = fitted(name), *(classifier(name, seed=seed).fit(X, Y) for seed in (0, 1))
    first, again, other = (
        each.model_.pipeline.logits(as_batch(NEW_X, "signals")) for each in models
    )
    assert torch.equal(again, first) and not torch.equal(other, first)


@pytest.mark.parametrize("name", sorted(set(CLOSED_FORM) - {"esn"}))
def test_an_update_adds_a_class_that_is_named_from_then_on(name):
    model = copy.deepcopy(fitted(name)).partial_fit(*examples(20, labels=["whine"], seed=2))
    x, y = examples(8, labels=["whine", "normal", "knock"], seed=3)
    assert model.classes_.tolist() == ["knock", "normal", "rattle", "whine"]
    assert np.mean([each["verdict"] for each in model.verdict(x)] == y) >= 0.9


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_refuse_an_update(name):
    with pytest.raises(EsnfaultError, match=f"{name} is trained by back-propagation"):
        fitted(name).partial_fit(X, Y)


@pytest.mark.parametrize("name", RECIPES)
def test_silence_and_white_noise_are_unknown(name):
    strange = np.stack([np.zeros(512), 0.1 * np.random.default_rng(0).standard_normal(512)])
    silence, noise = fitted(name).verdict(strange)
    assert (silence["verdict"], noise["verdict"]) == ("unknown", "unknown")
    assert "silent" in silence["reason"]
    assert set(fitted(name).predict(strange)) <= set(Y)


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_closed_form_models_take_a_table_of_features(name):
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    table = np.eye(3, 6)[y] + 0.15 * rng.standard_normal((150, 6))
    assert (
        classifier(name, input="features").fit(table[:90], y[:90]).score(table[90:], y[90:]) > 0.95
    )


@pytest.mark.parametrize("part", ["fixed_conv", "autoencoder", "reservoir"])
def test_the_deep_esn_runs_without_each_part(part):
    model = classifier("deep_esn", settings=SMALL["deep_esn"] | {"without": [part]}).fit(X, Y)
    assert part not in [stage.optional_as for stage in model.model_.pipeline]
    assert model.score(NEW_X, NEW_Y) >= 0.9


@pytest.mark.parametrize("name", ["ss_elm", "deep_esn"])
def test_without_a_ridge_a_sensor_given_twice_is_least_squares_at_its_true_rank(name):
    # In another unit, the copy's features differ from the first sensor's by rounding alone.
    twice = [torch.from_numpy(np.stack([x, 3.7 * x], 1)) for x in (X, NEW_X)]
    settings = {"without": ["mspca"]} if name == "ss_elm" else SMALL[name]
    labels = torch.arange(len(X)) % 3
    pipeline = build_pipeline(name, settings | {"ridge": 0}).fit(twice[0], labels)
    features, new = (pipeline.part(None, -1).transform(x).flatten(1).double() for x in twice)
    weights = np.linalg.lstsq(features.numpy(), np.eye(3)[labels], rcond=1e-6)[0]
    np.testing.assert_allclose(pipeline.stages[-1].scores(new), new.numpy() @ weights, atol=1e-3)


def test_streaming_in_chunks_equals_one_batch(monkeypatch):
    signals = as_batch([row[: 300 + 7 * i % 200] for i, row in enumerate(X)], "signals")
    pipeline = fitted("deep_esn").model_.pipeline
    whole = pipeline(signals.padded(), signals.lengths)
    monkeypatch.setattr("esnfault.functional.chunking.CPU_ELEMENTS", 2**14)
    torch.testing.assert_close(pipeline.transform(signals), whole, rtol=1e-3, atol=1e-3)


def test_the_views_hand_on_what_they_would_compute_again(monkeypatch):
    monkeypatch.setattr("esnfault.nn.multiview.SAMPLE", 25)
    signals = as_batch([row[: 300 + 7 * i % 200] for i, row in enumerate(X)], "signals")
    front = build_pipeline("multiview_esn").part(None, -1)
    handed_on = front.fit_transform(signals, torch.arange(len(X)) % 3)
    torch.testing.assert_close(handed_on, front.transform(signals), rtol=1e-3, atol=1e-4)


def test_the_default_deep_esn_has_the_papers_sizes():
    pipeline = build_pipeline("deep_esn").fit(as_batch(X[:6], "signals"), torch.arange(6) % 2)
    state = {name.rpartition(".")[2]: value.shape for name, value in pipeline.state_dict().items()}
    assert (state["encoder"], state["input_weights"], state["weights"]) == (
        (2523, 1500),
        (4, 1500),
        (1504, 2),
    )
