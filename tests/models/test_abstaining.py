"""When the judge says `unknown`, on made-up machines."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import esnfault
from esnfault import FaultClassifier
from esnfault.io import Recording
from esnfault.models import precedents
from esnfault.models.judge import Evidence, Judge
from esnfault.models.spells import against_the_rest, lasting_spell
from tests.machines import RATE, STRIKES, WINDOW, at, turning, windows

SPEEDS = (1200, 1500, 2100)


def fitted(speeds, name="multiview_esn"):
    takes = [windows(speeds, seed, count=2) for seed in range(2)]
    x, y, rpm = map(np.concatenate, zip(*takes, strict=True))
    groups = [
        f"{label} {speed} {2 * n // len(y)}"
        for n, (label, speed) in enumerate(zip(y, rpm, strict=True))
    ]
    settings = {"components": 48} if name == "multiview_esn" else {}
    return FaultClassifier(name, sample_rate=RATE, settings=settings).fit(x, y, groups, rpm=rpm)


def diagnosed(model, label, rpm, **options):
    signal = turning(label, rpm, np.random.default_rng(7), 4 * WINDOW, **options)
    return model.diagnose(signal, rpm=rpm)


@pytest.fixture(scope="module")
def model():
    return fitted(at(*SPEEDS))


@pytest.mark.parametrize("rpm", [1500, 1800])
@pytest.mark.parametrize("label", STRIKES)
def test_trained_faults_are_named_at_and_between_trained_speeds(model, label, rpm):
    found = diagnosed(model, label, rpm)
    assert (found["verdict"], found["candidates"]) == (label, [label])
    assert found["confidence"] == max(found["probabilities"].values())


@pytest.mark.parametrize("name", ["multiview_esn", "spectrum_ridge"])
def test_a_fault_that_was_left_out_is_not_given_a_name(name):
    model = fitted(at(*SPEEDS, labels=["normal", "outer"]), name)
    assert diagnosed(model, "outer", 1500)["verdict"] == "outer"
    found = diagnosed(model, "inner", 1500)
    assert found["verdict"] == "unknown" and found["nearest_class"] in found["candidates"]


@pytest.mark.parametrize("machine", [1, 2, 3])
def test_one_machine_is_no_evidence_about_another(model, machine):
    for label in STRIKES:
        assert diagnosed(model, label, 1500, machine=machine)["verdict"] in (label, "unknown")


def test_a_newly_named_machine_is_unknown_to_a_model_of_one(model):
    named = copy.deepcopy(model.model_)
    named.judge.machines = ["rig 1"]
    signal = turning("outer", 1500, np.random.default_rng(7), 4 * WINDOW)
    blocks = [Recording(signal[None], RATE, ("1",), (None,))]
    assert named.verdict(blocks, 1500, machine="rig 1")["verdict"] == "outer"
    found = named.verdict(blocks, 1500, machine="rig 2")
    assert "new machine" in found["reason"] and found["nearest_class"] == "outer"


def test_trust_falls_outside_the_speeds_and_where_a_rival_was_not_recorded():
    speeds = {"normal": (1000, 2000), "outer": (1500, 2000)}
    known = fitted(speeds).model_.judge.precedents
    rpm, unnamed = np.array([1800, 1000, 3000, 9000.0]), np.full(4, np.nan)
    trusts, doubts = known.trust(None, torch.tensor([[1.0, 0]] * 4), rpm, unnamed)
    assert trusts[0] == 1 > trusts[2] > trusts[3] and trusts[1] < 0.5
    assert doubts[[1, 3]].tolist() == [precedents.UNEVEN, precedents.OUTSIDE]


def test_the_judge_is_saved_with_its_setting(model, tmp_path):
    eager = copy.deepcopy(model)
    eager.model_.judge.min_confidence = 0.5
    eager.save(tmp_path / "model")
    loaded = esnfault.load(tmp_path / "model")
    assert diagnosed(loaded, "inner", 1800) == diagnosed(eager, "inner", 1800)
    assert loaded.settings["min_confidence"] == 0.5


def evidence(probabilities, count=1):
    logits, nothing = torch.tensor([probabilities] * count).log(), torch.zeros(count).long()
    starts = torch.arange(count).double()
    return Evidence(logits, nothing, torch.ones(count), nothing, starts, starts + 1)


@pytest.mark.parametrize(
    ("probabilities", "least", "verdict", "candidates"),
    [
        ([0.1, 0.85, 0.05], 0.8, "a", ["a"]),
        ([0.85, 0.14, 0.01], 0.8, "unknown", ["normal", "a"]),
        ([0.01, 0.39, 0.6], 0.8, "unknown", ["b", "a"]),
        ([0.4, 0.3, 0.3], 0, "normal", ["normal"]),
    ],
)
@pytest.mark.parametrize("count", [1, 500])
def test_health_needs_more_and_windows_do_not_add_up(
    probabilities, least, verdict, candidates, count
):
    found = Judge(["normal", "a", "b"], "normal", least).verdict(
        [evidence(probabilities, count)], True
    )
    assert (found["verdict"], found["candidates"]) == (verdict, candidates)
    assert list(found["probabilities"].values()) == pytest.approx(probabilities, abs=1e-5)


def test_the_sharpness_is_the_penalised_likelihoods_best():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    logits = 3 * (np.eye(3)[labels] + rng.normal(size=(200, 3)))

    def loss(log):
        likelihood = log_softmax(logits * np.exp(log), 1)[np.arange(200), labels].sum()
        return precedents.STIFFNESS * log**2 - likelihood

    found = precedents._sharpness(torch.tensor(logits), torch.tensor(labels))
    assert found == pytest.approx(np.exp(minimize_scalar(loss).x), rel=0.05)


@given(st.floats(0, 57), st.sampled_from([1, 4, 12.5]))
def test_three_seconds_in_a_minute_are_found_wherever_they_lie(start, step):
    middles = (torch.arange(60 * step) + 0.5) / step
    is_faulty = (middles >= start) & (middles < start + 3)
    assert (
        lasting_spell(torch.where(is_faulty, 4.0, -4.0), step).tolist()
        == is_faulty.nonzero()[:, 0].tolist()
    )


@pytest.mark.parametrize("step", [1, 12.5])
def test_an_hour_with_one_odd_window_in_twenty_has_no_spell(step):
    generator = torch.Generator().manual_seed(0)
    odds = 2 * torch.randn(int(3600 * step), generator=generator) - 3.3
    assert not len(lasting_spell(against_the_rest(odds), step))


def test_a_short_fault_shows_even_if_the_model_is_never_sure():
    windows = evidence([0.95, 0.05], 60)
    windows.logits[30:33] = torch.tensor([0.3, 0.7]).log()
    found = Judge(["normal", "a"], "normal").verdict([windows], True)
    assert (found["verdict"], found["nearest_class"]) == ("unknown", "a")


@pytest.mark.parametrize(("seconds", "verdict"), [(1, "normal"), (2, "normal"), (3, "unknown")])
def test_a_brief_unfamiliar_stretch_is_outvoted(seconds, verdict):
    windows = evidence([0.99, 0.01], 10)._replace(reasons=(torch.arange(10) < seconds).long())
    assert Judge(["normal", "a"], "normal").verdict([windows], True)["verdict"] == verdict


def test_a_short_fault_decides_a_healthy_minute(model):
    rng = np.random.default_rng(3)
    minute = turning("normal", 1500, rng, 60 * RATE)
    assert model.diagnose(minute, rpm=1500)["verdict"] == "normal"
    minute[123_456 : 123_456 + 3 * RATE] = turning("inner", 1500, rng, 3 * RATE)
    assert model.diagnose(minute, rpm=1500)["verdict"] == "inner"
