import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from esnfault.errors import EsnfaultError
from esnfault.nn import novelty
from esnfault.nn.context import Context
from esnfault.nn.novelty import DEAD, FAMILIAR, LOUD, QUIET, UNLIKE, Novelty
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Training


def noise(count, length=1024, channels=1, seed=0):
    return torch.randn(count, channels, length, generator=torch.Generator().manual_seed(seed))


def machine(resonance, count, length=1024, channels=1, seed=0):
    """Noise through one resonance, given as a share of the Nyquist frequency."""
    x = signal.lfilter(*signal.iirpeak(resonance, 10), noise(count, length + 200, channels, seed))
    x = torch.from_numpy(x[..., 200:]).float()
    return x / x.std()


def two_classes(count, length=1024, channels=1, seed=0):
    x = torch.cat([machine(each, count, length, channels, seed) for each in (0.1, 0.2)])
    return x, torch.arange(2).repeat_interleave(count)


def fitted(x, labels=None, training=None):
    return Novelty().to(x.device).fit(Signals.stack(x), labels, training)


def reasons(model, x):
    strangeness, found = model.assess(Signals.stack(x))
    assert strangeness.isfinite().all()
    assert torch.equal(strangeness > 1, found != FAMILIAR)
    return found


def share(model, x, reason):
    return (reasons(model, x) == reason).float().mean()


@pytest.mark.parametrize("count", [1, 5, 300])
@pytest.mark.parametrize("length", [128, 500, 4096])
def test_new_signals_of_the_same_machine_are_familiar(count, length):
    model = fitted(*two_classes(count, length))
    assert share(model, two_classes(100, length, seed=1)[0], FAMILIAR) >= 0.95


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1e-18, 0), (1e9, 1e3)])
def test_each_kind_of_stranger_gets_its_reason(unit, offset, device):
    x, labels = two_classes(20)
    model = fitted((unit * (x + offset)).to(device), labels)
    usual = machine(0.1, 10, seed=1)
    for x, reason in [
        (usual, FAMILIAR),
        (3 * usual, FAMILIAR),
        (0 * usual, DEAD),
        (0 * usual + 2.7, DEAD),
        (3e-3 * noise(10), DEAD),
        (100 * usual, LOUD),
        (usual / 100, QUIET),
        (noise(10), UNLIKE),
        (machine(0.6, 10), UNLIKE),
    ]:
        assert share(model, (unit * (x + offset)).to(device), reason) == 1


def test_the_longest_windows_work():
    model = fitted(*two_classes(2, 65536))
    x = torch.cat([machine(0.1, 1, 65536, seed=1), noise(1, 65536)])
    assert reasons(model, x).tolist() == [FAMILIAR, UNLIKE]


@pytest.mark.parametrize(("level", "reason"), [(0, DEAD), (1e-4, DEAD), (1, UNLIKE)])
def test_one_bad_channel_among_many_is_caught(level, reason):
    model = fitted(*two_classes(10, channels=8))
    x = machine(0.1, 5, channels=8, seed=1)
    x[:, 3:4] = level * noise(5)
    assert share(model, x, reason) == 1


def test_a_channel_that_was_always_flat_is_no_fault():
    x, labels = two_classes(20, channels=2)
    x[:, 1] = 1
    assert share(fitted(x[::2], labels[::2]), x[1::2], FAMILIAR) == 1


def test_dropouts_in_training_do_not_make_silence_familiar():
    x, labels = two_classes(20)
    x[::4] = 0
    assert share(fitted(x, labels), 0 * x, DEAD) == 1


def test_white_noise_is_caught_when_the_machine_is_buried_in_it():
    def buried(seed):
        return machine(0.2, 50, 4096, seed=seed) + 1.5 * noise(50, 4096, seed=seed + 10)

    model = fitted(buried(0))
    assert share(model, buried(1), FAMILIAR) == 1
    assert share(model, 1.8 * noise(50, 4096, seed=2), UNLIKE) == 1


@pytest.mark.parametrize("count", [5, 100])
def test_white_noise_is_familiar_where_a_class_is_white(count):
    x = torch.cat([noise(count), machine(0.2, count)])
    model = fitted(x, torch.arange(2).repeat_interleave(count))
    assert share(model, noise(200, seed=1), FAMILIAR) >= 0.95


@pytest.mark.parametrize("length", [128, 500, 4096])
def test_white_noise_has_a_roughness_of_about_one(length):
    roughness = Novelty()._outline(Signals.stack(noise(500, length))).roughness
    assert 0.65 < roughness.mean() < 1.1
    assert (roughness < novelty.WHITE_ROUGHNESS).float().mean() >= 0.95


@pytest.mark.parametrize("known", ["group", "condition"])
def test_the_reach_grows_to_the_gap_between_conditions(known):
    x = torch.cat([machine(0.1, 20), machine(0.2, 20)])
    mixed = torch.arange(40).view(2, 20).T.flatten()
    training = Training(Context.of(len(mixed), **{known: mixed // 20}))
    next_speed = machine(0.32, 20, seed=1)
    assert share(fitted(x[mixed]), next_speed, UNLIKE) == 1
    assert share(fitted(x[mixed], None, training), next_speed, FAMILIAR) == 1
    assert share(fitted(x), next_speed, FAMILIAR) == 1


def test_a_rare_class_is_as_familiar_as_a_common_one():
    x = torch.cat([machine(0.1, 1000, 256), machine(0.6, 5, 256)])
    model = fitted(x, (torch.arange(1005) >= 1000).long())
    assert share(model, machine(0.6, 100, 256, seed=1), FAMILIAR) >= 0.95


def test_an_added_class_is_familiar_and_the_rest_is_unchanged(device):
    x, labels = two_classes(20)
    model = fitted(x.to(device), labels)
    added = 100 * machine(0.6, 25)
    assert share(model, added, FAMILIAR) == 0
    model.partial_fit(Signals.stack(added[:5]), torch.full((5,), 2))
    assert share(model, torch.cat([x, added[5:]]), FAMILIAR) == 1
    assert share(model, noise(10), FAMILIAR) == 0


def test_many_updates_keep_the_state_bounded_and_forget_no_class(monkeypatch):
    monkeypatch.setattr(novelty, "MOST_EXAMPLES", 40)
    model = Novelty().partial_fit(Signals.stack(machine(0.6, 3)))
    for seed in range(10):
        model.partial_fit(Signals.stack(machine(0.1, 30, seed=seed)))
    assert len(model.shapes) == 40
    assert share(model, machine(0.6, 20, seed=1), FAMILIAR) == 1


@given(st.lists(st.integers(2, 2000), min_size=1, max_size=6))
def test_a_batch_of_unequal_lengths_equals_its_items(lengths):
    model = fitted(*two_classes(5))
    items = [machine(0.1, 1, length, seed=length)[0] + 5 for length in lengths]
    together = model.assess(Signals.join(items, torch.tensor(lengths)))
    alone = zip(*(model.assess(Signals.stack(item[None])) for item in items), strict=True)
    torch.testing.assert_close(together, tuple(map(torch.cat, alone)), atol=1e-3, rtol=1e-3)


def test_a_window_shorter_than_those_trained_on_is_allowed_its_noise():
    model = fitted(*two_classes(10, 8192))
    assert share(model, machine(0.1, 100, 128, seed=1), FAMILIAR) >= 0.95


def test_the_state_is_all_in_buffers_and_repeats():
    x, labels = two_classes(40)
    loaded = Novelty()
    loaded.load_state_dict(fitted(x, labels).state_dict())
    signals = Signals.stack(torch.cat([x, noise(3)]))
    torch.testing.assert_close(
        loaded.assess(signals), fitted(x, labels).assess(signals), rtol=0, atol=0
    )
    assert loaded.assess(signals[:0])[0].shape == (0,)


def test_misuse_is_refused():
    x, labels = two_classes(5)
    with pytest.raises(EsnfaultError, match="not fitted"):
        reasons(Novelty(), x)
    with pytest.raises(EsnfaultError, match="one label for each of the 10"):
        fitted(x, labels[:3])
    for call in (fitted(x).assess, fitted(x).partial_fit):
        with pytest.raises(EsnfaultError, match="has 1 channels, the data 2"):
            call(Signals.stack(noise(2, channels=2)))


def test_forda_rows_are_familiar_and_white_noise_is_not(measured):
    rows = np.loadtxt(measured / "FordA" / "FordA_TRAIN.tsv", dtype=np.float32, max_rows=600)
    x, labels = torch.from_numpy(rows[:, None, 1:]), torch.from_numpy(rows[:, 0] > 0).long()
    model = fitted(x[:100], labels[:100])
    assert share(model, x[100:], FAMILIAR) >= 0.95
    assert share(model, noise(100, 500), UNLIKE) == 1
