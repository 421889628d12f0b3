import numpy as np
import pytest
import torch

from esnfault import EsnfaultError, FaultClassifier
from esnfault.models import candidates
from esnfault.models.candidates import ReservoirUpdates, fitness
from esnfault.models.inputs import as_batch
from esnfault.models.recipes import RECIPES, build_pipeline, model_settings
from esnfault.models.search import SearchSettings, fit_with_search, search_space
from esnfault.nn import Autoencoder, Readout, Reservoir
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.stage import Training
from tests.helpers import SMALL, examples

X, Y = examples(15)
LABELS = torch.arange(len(Y)) % 3
VALIDATION = torch.arange(len(Y)) >= 33
TINY = {"universes": 4, "iterations": 2, "epochs": 1}


def search(name="deep_esn", folder=None):
    settings = model_settings(name, SMALL.get(name))
    training = Training(validation=VALIDATION, folder=folder)
    pipeline, x = build_pipeline(name, settings), as_batch(X, "signals")
    return fit_with_search(pipeline, x, LABELS, training, settings, SearchSettings("imvo", 6, 4), 0)


@pytest.mark.parametrize(("count", "width"), [(300, 150), (90, 150)])
@pytest.mark.parametrize("ridge", ["auto", 0.5])
def test_a_candidate_scores_as_a_refit_does(device, count, width, ridge):
    generator, labels = torch.Generator().manual_seed(0), (torch.arange(count) % 4).to(device)
    u = (
        torch.rand(count, width, generator=generator).to(device)
        + torch.eye(4, width, device=device)[labels]
    )
    is_val = torch.arange(count) >= 2 * count // 3
    stages = Pipeline([Reservoir(), Readout(ridge)]).to(device)
    quick = ReservoirUpdates(stages, u, labels, Training(validation=is_val))
    tried = [
        {"units": units, "spectral_radius": radius, "leak_rate": leak}
        for units, radius, leak in [(2, 0.1, 0.9), (15, 1.5, 0.0), (7, 1.05, 0.59)]
    ]
    refitted = []
    for candidate in tried:
        reservoir = Reservoir(**candidate)
        readout = Readout(quick.ridge).fit(reservoir(u[~is_val]), labels[~is_val])
        refitted.append(readout.scores(reservoir(u[is_val])))
    torch.testing.assert_close(quick.scores(tried), torch.stack(refitted), rtol=0, atol=1e-5)
    torch.testing.assert_close(quick(tried), fitness(torch.stack(refitted), labels[is_val]))


def test_ties_are_broken_but_never_outweigh_an_error():
    labels = torch.tensor([0, 1])
    sure, unsure = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[900.0, 899], [899, 900]])
    barely_wrong = torch.tensor([[1.0, 0], [0.51, 0.49]])
    assert fitness(sure, labels) < fitness(unsure, labels) < fitness(barely_wrong, labels)


@pytest.mark.parametrize("name", sorted(set(RECIPES) - {"ss_elm"}))
def test_every_model_can_be_searched(name):
    settings = SMALL.get(name, {}) | {"search_budget": TINY}
    model = FaultClassifier(name, search="imvo", settings=settings).fit(X, Y)
    space, used = search_space(model_settings(name)), {}
    for stage in model.model_.pipeline:
        used |= stage.settings()
    assert model.search_["chosen"].keys() == space.keys()
    for setting, value in model.search_["chosen"].items():
        assert space[setting].low <= value <= space[setting].high and used[setting] == value


@pytest.mark.parametrize("method", ["imvo", "mvo", "random"])
def test_a_search_mends_a_bad_setting(method):
    model = FaultClassifier("elm", search=method, settings={"hidden": 1}).fit(X, Y)
    progress = model.search_["progress"]["best"]
    assert progress == sorted(progress, reverse=True)
    assert model.score(*examples(10, seed=1)) > 0.9


def test_a_candidate_that_diverges_only_loses():
    space = {"learning_rate": {"low": 1e-3, "high": 1e38}}
    settings = {"search_space": space, "search_budget": TINY, "epochs": 1}
    model = FaultClassifier("wdcnn", search="random", settings=settings).fit(X, Y)
    assert model.search_["chosen"]["learning_rate"] == pytest.approx(1e-3)


def test_a_model_with_nothing_to_tune_is_just_fitted():
    assert FaultClassifier("ss_elm", search="imvo").fit(X, Y).search_ is None


def test_earlier_stages_are_fitted_once_and_the_readout_ends_on_all_data(monkeypatch):
    calls, fit = [], Autoencoder.fit
    monkeypatch.setattr(Autoencoder, "fit", lambda self, *args: calls.append(1) or fit(self, *args))
    pipeline, _ = search()
    assert len(calls) == 1
    assert pipeline.stages[-1].count == len(X)


def test_an_interrupted_search_resumes(tmp_path, monkeypatch):
    whole = search()[1]
    scored, score = [], ReservoirUpdates.__call__

    def counting(self, batch):
        if len(scored) == 2:
            scored.append(0)
            raise KeyboardInterrupt
        scored.append(len(batch))
        return score(self, batch)

    monkeypatch.setattr(candidates.ReservoirUpdates, "__call__", counting)
    with pytest.raises(KeyboardInterrupt):
        search(folder=tmp_path)
    (journal,) = tmp_path.glob("search-*.jsonl")
    journal.write_bytes(journal.read_bytes() + b"[[[3, 0.")
    assert search(folder=tmp_path)[1] == whole
    assert sum(scored) <= whole["evaluations"] and len(scored) <= 5


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"size": {"low": 1, "high": 2}}, "no such setting"),
        ({"hidden": [1, 2]}, "a range has low and high"),
        ({"hidden": {"low": 0, "high": 9, "integer": True}}, "hidden must be a whole number"),
    ],
)
def test_a_bad_space_is_refused(space, cause):
    with pytest.raises(EsnfaultError, match=cause):
        FaultClassifier("elm", search="imvo", settings={"search_space": space}).fit(X, Y)


def test_a_search_without_data_to_spare_is_refused():
    with pytest.raises(EsnfaultError, match="needs validation data"):
        FaultClassifier("elm", search="imvo").fit(X[:3], np.arange(3))
