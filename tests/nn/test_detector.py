import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.errors import EsnfaultError
from esnfault.nn import detector
from esnfault.nn.detector import Detector
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain
from esnfault.nn.signals import Signals
from tests.helpers import tied


def noise(count, length=512, channels=1, seed=0):
    return torch.randn(count, channels, length, generator=torch.Generator().manual_seed(seed))


def with_tone(x, frequency, amplitude=2.0):
    return x + amplitude * torch.sin(2 * torch.pi * frequency * torch.arange(x.shape[-1]))


def fitted(x, training=None, **settings):
    return Detector(**settings).fit(Signals.stack(x), None, training)


def alarms(model, x):
    logits = model(x)
    assert logits.shape == (len(x), 2) and logits.isfinite().all()
    return logits.argmax(1).float().mean().item()


@pytest.mark.parametrize(("rate", "count"), [(0.2, 100), (0.05, 100), (0.01, 200), (0.01, 30)])
def test_the_false_alarm_rate_holds_on_new_data(rate, count):
    new = noise(300, 256, seed=99)
    models = (fitted(noise(count, 256, seed=seed), false_alarm_rate=rate) for seed in range(30))
    achieved = sum(alarms(model, new) for model in models) / 30
    assert achieved == pytest.approx(rate, rel=0.25, abs=0.01)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_pipeline_finds_a_tone_silence_and_a_change_of_level(unit, device):
    pipeline = Pipeline([Gain(), Detector()]).to(device)
    pipeline.fit(Signals.stack(unit * (noise(100, channels=2) + 9)), torch.zeros(100).long())
    new = noise(100, channels=2, seed=1)
    for x, expected in [(new, 0.05), (with_tone(new, 0.2), 1), (0 * new, 1), (2 * new, 1)]:
        logits = pipeline.transform(Signals.stack(unit * (x + 9)))
        assert logits.argmax(1).float().mean().item() == pytest.approx(expected, abs=0.07)


def test_the_score_rises_with_the_fault():
    x = torch.cat([with_tone(noise(1, seed=1), 0.2, size) for size in (1, 2, 4, 8)])
    scores = fitted(noise(50))(x).diff(dim=1).flatten()
    assert (scores.diff() > 0).all()


def recordings(gains, seed):
    """Twenty windows at each gain, and their recordings' numbers."""
    groups = torch.arange(len(gains)).repeat_interleave(20)
    return noise(len(groups), 2048, seed=seed) * torch.tensor(gains)[groups, None, None], groups


def test_held_out_recordings_allow_for_how_recordings_differ():
    x, groups = recordings([1, 1.5, 2.25], 0)
    another = recordings([1.25], 1)[0]
    assert alarms(fitted(x), another) > 0.5
    assert alarms(fitted(x, tied(groups)), another) == 0


def test_the_only_recording_of_a_condition_is_not_held_out_whole():
    x, groups = recordings([1, 4, 16], 0)
    model = fitted(x, tied(groups, condition=groups))
    new = recordings([1, 4, 16], 1)[0]
    assert alarms(model, new) < 0.15
    assert alarms(model, 1.5 * new) == 1


@pytest.mark.parametrize("groups", [None, torch.zeros(200)])
def test_overlapping_windows_do_not_lower_the_threshold(groups):
    x = noise(1, 512 + 199 * 64)[0, 0].unfold(0, 512, 64)[:, None]
    assert alarms(fitted(x, None if groups is None else tied(groups)), noise(500, seed=1)) < 0.15


def test_an_update_makes_a_new_speed_normal(device):
    model = Detector().to(device).partial_fit(Signals.stack(noise(100)))
    speed = with_tone(noise(200, seed=1), 0.2).to(device)
    assert alarms(model, speed) == 1
    model.partial_fit(Signals.stack(speed[:100]))
    assert alarms(model, torch.cat([speed[100:], noise(100, seed=2).to(device)])) < 0.1
    assert alarms(model, with_tone(noise(20, seed=3), 0.4).to(device)) == 1


def test_updates_keep_the_bounded_sample_that_one_fit_would(monkeypatch):
    monkeypatch.setattr(detector, "MOST_EXAMPLES", 32)
    x = noise(200)
    model = fitted(x[:50])
    for part in x[50:].split([1, 49, 100]):
        model.partial_fit(Signals.stack(part))
    assert len(model.spectra) == 32
    torch.testing.assert_close(model.spectra, fitted(x).spectra)


def test_dropouts_in_training_do_not_make_silence_normal():
    x = noise(50)
    x[::3] = 0
    assert alarms(fitted(x), 0 * x) == 1


def test_identical_training_signals_are_normal():
    x = noise(1).expand(5, -1, -1)
    assert alarms(fitted(x), x) == 0
    assert alarms(fitted(x), noise(5, seed=1)) == 1


@given(st.lists(st.integers(2, 1000), min_size=1, max_size=6))
def test_a_loaded_model_gives_a_batch_what_the_original_gives_its_items(lengths):
    model, loaded = fitted(noise(20)), Detector()
    loaded.load_state_dict(model.state_dict())
    items = [noise(1, length, seed=length)[0] + 5 for length in lengths]
    together = Pipeline([loaded]).transform(Signals.join(items, torch.tensor(lengths)))
    alone = torch.cat([model(item[None]) for item in items])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)


def test_misuse_is_refused():
    for rate in (0, 0.7, "5%"):
        with pytest.raises(EsnfaultError, match="false_alarm_rate"):
            Detector(rate)
    for x in (noise(4), 0 * noise(20)):
        with pytest.raises(EsnfaultError, match="at least 5 healthy windows"):
            fitted(x)
    with pytest.raises(EsnfaultError, match="not fitted"):
        Detector()(noise(1))
    with pytest.raises(EsnfaultError, match="has 1 channels, the data 2"):
        fitted(noise(5))(noise(1, channels=2))


def test_a_silent_update_changes_nothing():
    model = fitted(noise(20))
    before = model(noise(5, seed=1))
    model.partial_fit(Signals.stack(0 * noise(3)))
    assert torch.equal(model(noise(5, seed=1)), before)


def test_signals_given_twice_leave_the_threshold_alone():
    x = noise(100)
    once, twice = fitted(x), fitted(x).partial_fit(Signals.stack(x))
    assert twice.threshold == once.threshold
    assert alarms(fitted(torch.cat([x, x])), noise(300, seed=1)) < 0.15
