import json

import pytest
import safetensors.torch
import torch

from esnfault.errors import EsnfaultError
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.multiview import VIEWS, MultiView
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain
from esnfault.nn.signals import Signals


def tones(counts, length=700, channels=1, seed=0):
    """Noise, with a tone in the last channel whose pitch tells the class."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    x = torch.randn(len(labels), channels, length, generator=generator)
    phases = 7 * torch.rand(len(labels), 1, generator=generator)
    x[:, -1] += 2 * torch.sin(0.6 * (1 + labels[:, None]) * torch.arange(length) + phases)
    return x, labels


def fitted(x, labels, device="cpu", **settings):
    stages = [Gain(), MultiView(**{"components": 32} | settings), KernelReadout()]
    return Pipeline(stages).to(device).fit(Signals.stack(x), labels)


def accuracy(model, x, labels):
    return float((model.transform(Signals.stack(x)).argmax(1).cpu() == labels).double().mean())


@pytest.fixture(scope="module")
def model():
    return fitted(*tones([12] * 3, channels=2))


@pytest.mark.parametrize("length", [128, 1000, 65_536])
def test_five_examples_a_class_are_enough_at_any_length(device, length):
    model = fitted(*tones([5] * 3, length), device)
    assert accuracy(model, *tones([5] * 3, length, seed=1)) == 1


def test_classes_may_be_as_uneven_as_50_to_1():
    assert accuracy(fitted(*tones([150, 3], 256)), *tones([30, 30], 256, seed=1)) > 0.95


@pytest.mark.parametrize("length", [300, 700, 9000])
def test_it_finds_the_telling_sensor_in_windows_of_another_length(model, length):
    assert accuracy(model, *tones([8] * 3, length, channels=2, seed=1)) == 1


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_alone_tells_impacts_from_steady_noise(view):
    x, labels = tones([60], 2048)[0], torch.arange(60) % 2
    x[labels == 1] *= 0.5 + 2 * (torch.arange(2048) % 300 < 40)
    assert accuracy(fitted(x[:40], labels[:40], views=[view]), x[40:], labels[40:]) == 1


def test_the_reservoir_knows_the_order_of_its_frames():
    x, labels = tones([8, 8], 288)
    # Frames 0 to 7 fill one run. The burst lies in frames 1 and 2, or in 5 and 6.
    early, late = torch.zeros(2, 1, 1, 288)
    early[..., 64:96] = late[..., 192:224] = x[0, 0, :32]
    remembering = fitted(x, labels, views=["reservoir"]).part(1, 2)
    assert not torch.allclose(remembering(early), remembering(late), atol=1e-2)
    forgetful = fitted(x, labels, views=["reservoir"], spectral_radius=0, leak_rate=1).part(1, 2)
    torch.testing.assert_close(forgetful(early), forgetful(late), atol=1e-4, rtol=0)


def test_a_prediction_depends_on_neither_batch_nor_padding(model):
    lengths = torch.tensor([64, 130, 700, 1025, 4096, 5000])
    x = tones([2] * 3, 5200, channels=2, seed=1)[0]
    padded = x.masked_fill(torch.arange(5200) >= lengths[:, None, None], torch.nan)
    for stages in (model.part(None, 2), model):
        alone = [stages(item[None, :, :length]) for item, length in zip(x, lengths, strict=True)]
        torch.testing.assert_close(stages(padded, lengths), torch.cat(alone), atol=2e-3, rtol=1e-3)


def test_it_trains_on_unequal_cycles():
    x, labels = tones([10] * 3, 900)
    lengths = 300 + torch.arange(30) * 7 % 30 * 20
    cycles = Signals.join([item[:, :n] for item, n in zip(x, lengths, strict=True)], lengths)
    model = Pipeline([Gain(), MultiView(components=32), KernelReadout()]).fit(cycles, labels)
    assert accuracy(model, *tones([8] * 3, 600, seed=1)) == 1


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_does_not_matter(model, unit):
    (x, labels), new = tones([12] * 3, channels=2), tones([3] * 3, channels=2, seed=1)[0]
    torch.testing.assert_close(fitted(x * unit, labels)(new * unit), model(new), atol=0.02, rtol=0)


def test_a_dead_sensor_and_silence_do_no_harm():
    (x, labels), (new, truth) = (tones([6, 6], channels=2, seed=seed) for seed in (0, 1))
    x[:, 0] = new[:, 0] = 3
    model = fitted(x, labels)
    assert accuracy(model, new, truth) == 1
    assert model(torch.zeros(1, 2, 700)).isfinite().all()


def test_a_saved_model_predicts_and_learns_a_class_as_the_original_does():
    original = fitted(*tones([8, 8]))
    copy = Pipeline(type(each)(**json.loads(json.dumps(each.settings()))) for each in original)
    copy.load_state_dict(safetensors.torch.load(safetensors.torch.save(original.state_dict())))
    (x, labels), (new, truth) = tones([0, 0, 5], seed=1), tones([8] * 3, seed=2)
    assert torch.equal(copy(new), original(new))
    for model in (copy, original):
        model.stages[-1].partial_fit(model.part(None, -1)(x), labels)
    torch.testing.assert_close(copy(new), original(new))
    assert accuracy(copy, new, truth) == 1


def test_the_seed_decides_the_model():
    x, labels = tones([5, 5])
    first, again, other = (fitted(x, labels, seed=seed)(x) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_gradients_reach_the_signal_after_inference_mode(model):
    x = tones([1], 333, channels=2)[0]
    with torch.inference_mode():
        model(x)
    model(x.requires_grad_())[0, 0].backward()
    assert x.grad.isfinite().all() and x.grad.any()


def test_a_window_that_is_too_short_is_refused(model):
    with pytest.raises(EsnfaultError, match="63 samples is too short"):
        model(torch.ones(1, 2, 63))


@pytest.mark.parametrize(
    "setting", [{"views": []}, {"views": "lines"}, {"views": ["x"]}, {"components": 0}, {"knee": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(EsnfaultError, match=next(iter(setting))):
        MultiView(**setting)
