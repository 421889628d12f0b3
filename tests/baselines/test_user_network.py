"""A user's own torch module as a stage."""

from functools import partial

import pytest
import torch
from torch import nn

from esnfault.baselines import UserNetwork
from esnfault.errors import EsnfaultError
from esnfault.models.search import SearchSettings, fit_with_search
from esnfault.nn.fixed_length import FixedLength
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Training

LABELS = torch.arange(48) % 3
NOISE = torch.randn(48, 2, 64, generator=torch.Generator().manual_seed(0))
X = torch.sin(torch.arange(64) * (LABELS[:, None, None] + 1) / 2) + 0.3 * NOISE
TRAINING = Training(validation=torch.arange(48) >= 36)


def small(channels, classes, width=4):
    layers = nn.Conv1d(channels, width, 5), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.LazyLinear(classes))


def model(make=small, **settings):
    settings = {"epochs": 4, "batch_size": 8, "learning_rate": 0.01} | settings
    return Pipeline([Gain(), FixedLength(), UserNetwork(make, **settings)])


def test_it_learns_refits_and_loads():
    make, x = partial(small, width=6), Signals.stack(X)
    fitted = model(make).fit(x, LABELS, TRAINING)
    assert torch.equal(fitted.logits(x).argmax(1), LABELS)

    refitted = Pipeline(stage.for_refit() for stage in fitted).fit(x, LABELS)
    assert list(refitted)[-1].network[0].out_channels == 6
    assert len(refitted.diagnostics()["history"]) == fitted.diagnostics()["best_epoch"]

    loaded = model(make)
    loaded.load_state_dict(fitted.state_dict())
    assert torch.equal(loaded.logits(x), fitted.logits(x))


def test_the_seed_alone_decides_its_weights():
    first, second, other = (UserNetwork(small, epochs=1, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first.fit(X, LABELS)(X), second.fit(X, LABELS)(X))
    assert not torch.equal(first(X), other.fit(X, LABELS)(X))


def test_a_search_tunes_it():
    space = {"learning_rate": {"low": 1e-3, "high": 1e-1, "log": True}}
    budget = {"universes": 2, "iterations": 1, "epochs": 2}
    settings = {"learning_rate": 1e-7, "search_space": space, "search_budget": budget}
    x, search = Signals.stack(X), SearchSettings("random")
    fitted, outcome = fit_with_search(
        model(learning_rate=1e-7), x, LABELS, TRAINING, settings, search, 0
    )
    assert list(fitted)[-1].learning_rate == outcome["chosen"]["learning_rate"] > 1e-4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (nn.Linear(2, 3), "class or function"),
        (lambda width: None, "cannot be made with channels=2, classes=3"),
        (lambda **_: "net", "not a str"),
        (lambda **_: nn.Linear(5, 3), r"Linear fails on .* \(2, 2, 64\)"),
        (lambda **_: nn.Linear(64, 3), r"\(2, 3\) .* gives \(2, 2, 3\)"),
        (lambda **_: small(2, 4), r"gives \(2, 4\)"),
        (lambda **_: nn.GRU(64, 3), "gives a tuple"),
        (lambda **_: nn.Sequential(nn.Flatten(), nn.AdaptiveAvgPool1d(3)), "no parameter"),
    ],
)
def test_an_unusable_module_is_named(make, cause):
    with pytest.raises(EsnfaultError, match=cause):
        UserNetwork(make).fit(X, LABELS)
