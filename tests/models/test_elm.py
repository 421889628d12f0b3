import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from sklearn.datasets import load_wine

from esnfault.errors import EsnfaultError
from esnfault.models.recipes import build_pipeline
from esnfault.nn.random_layer import RandomLayer
from esnfault.nn.signals import Signals

TONES = torch.tensor([0.03, 0.09, 0.16, 0.28])


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def tones(labels, length, seed=0):
    """(n, 1, length): each class's tone in noise."""
    waves = torch.sin(2 * torch.pi * TONES[labels, None] * torch.arange(length))
    return (waves + 0.5 * noise(len(labels), length, seed=seed))[:, None]


def saved_state(module):
    """The state after a trip through a safetensors file's bytes."""
    return load(save({name: value.contiguous() for name, value in module.state_dict().items()}))


def new_readout():
    (readout,) = build_pipeline("ss_elm", input="features")
    return readout


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("sigmoid", lambda z: 1 / (1 + np.exp(-z))),
        ("morlet", lambda z: np.cos(1.75 * z) * np.exp(-(z**2) / 2)),
    ],
)
def test_the_layer_follows_its_formula(activation, function, device):
    x = noise(20, 2, 3).double()
    layer = RandomLayer(7, activation).fit(x.to(device))
    z = x.flatten(1).numpy() @ layer.weights.cpu().numpy() + layer.biases.cpu().numpy()
    assert z.shape == (20, 7)
    np.testing.assert_allclose(layer(x.to(device)).cpu(), function(z), atol=1e-12)


def test_the_seed_alone_decides_the_weights(device):
    first = RandomLayer(seed=0).fit(noise(5, 8)).weights
    again = RandomLayer(seed=0).fit(noise(9, 8, seed=1).to(device)).weights
    assert torch.equal(again.cpu(), first)
    assert not torch.equal(RandomLayer(seed=1).fit(noise(5, 8)).weights, first)


@pytest.mark.parametrize("features", [4, 1000])
def test_a_wide_input_does_not_saturate_the_layer(features):
    x = noise(500, features)
    assert float((x @ RandomLayer().fit(x).weights).var()) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("settings", [{"hidden": 0}, {"hidden": 10**6}, {"activation": "relu"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(EsnfaultError, match=f"{next(iter(settings))} must be"):
        RandomLayer(**settings)


def test_an_unfitted_layer_refuses():
    with pytest.raises(EsnfaultError, match="not fitted"):
        RandomLayer()(noise(2, 3))


def test_both_models_are_the_pseudo_inverse_on_a_table():
    x, labels = map(torch.from_numpy, load_wine(return_X_y=True))
    for name, settings in (("ss_elm", {}), ("elm", {"hidden": 13, "ridge": 0})):
        pipeline = build_pipeline(name, settings, input="features").fit(x, labels)
        hidden = pipeline.part(None, -1)(x).numpy()
        expected = np.linalg.pinv(hidden) @ np.eye(3)[labels]
        np.testing.assert_allclose(list(pipeline)[-1].weights, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "settings"), [("ss_elm", {}), ("elm", {}), ("elm", {"activation": "morlet"})]
)
def test_models_tell_tones_apart_in_unequal_cycles_and_reload(name, settings, device):
    labels, lengths = torch.arange(80) % 4, torch.arange(300, 380)
    train, test = (
        Signals.join(
            [x[:, :n] for x, n in zip(tones(labels, 380, seed), lengths, strict=True)], lengths
        )
        for seed in (0, 1)
    )
    pipeline = build_pipeline(name, settings).to(device).fit(train, labels)
    logits = pipeline.transform(test)
    assert torch.equal(logits.argmax(1).cpu(), labels)
    reloaded = build_pipeline(name, settings).to(device)
    reloaded.load_state_dict(saved_state(pipeline))
    torch.testing.assert_close(reloaded.transform(test), logits)


def test_only_the_readout_of_ss_elm_learns():
    assert [stage.learns() for stage in build_pipeline("ss_elm")] == [False, False, True]


@pytest.fixture(scope="module")
def stream():
    """Features of 10,001 cycles. The last class first appears after 7,000 of them."""
    count = torch.arange(10_001)
    labels = torch.where(count < 7000, count % 3, count % 4)
    return build_pipeline("ss_elm").part(None, -1)(tones(labels, 128)), labels


def assert_same_fit(online, x, labels):
    batch = new_readout().fit(x, labels)
    torch.testing.assert_close(online.scores(x), batch.scores(x), atol=1e-9, rtol=0)
    assert (online.weights - batch.weights).norm() < 1e-9 * batch.weights.norm()
    torch.testing.assert_close(online.temperature, batch.temperature, atol=0, rtol=1e-6)


def test_ten_thousand_single_updates_equal_the_batch_fit(stream):
    x, labels = stream
    online = new_readout()
    for seen in range(1, len(x) + 1):
        online.partial_fit(x[seen - 1 : seen], labels[seen - 1 : seen])
        if seen in (1, 2, 7, 8, 9, 5000, 7004, len(x)):
            state, online = saved_state(online), new_readout()
            online.load_state_dict(state)
            assert_same_fit(online, x[:seen], labels[:seen])
    assert online.weights.shape == (8, 4)


def test_chunks_of_one_class_each_equal_the_batch_fit(stream, device):
    x, labels = (each.to(device) for each in stream)
    online = new_readout().to(device)
    for label in (2, 0, 3, 1):
        online.partial_fit(x[labels == label], labels[labels == label])
    assert_same_fit(online, x, labels)


def test_ss_elm_matches_the_normal_equations(stream):
    x, labels = stream
    features = x.flatten(1).double().numpy()
    gram = features.T @ features + 1e-10 * np.eye(8)
    expected = np.linalg.solve(gram, features.T @ np.eye(4)[labels])
    np.testing.assert_allclose(new_readout().fit(x, labels).weights, expected, rtol=1e-6)
