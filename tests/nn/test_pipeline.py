import numpy as np
import pytest
import torch
from torch import nn

from esnfault import EsnfaultError
from esnfault.models.feature_cache import FeatureCache
from esnfault.nn import Context, Gain, Pipeline, Readout, Stage, Standardize, Training
from esnfault.nn.signals import Signals
from esnfault.nn.spectrum import LogSpectrum

COUNT = 30
X = torch.randn(COUNT, 2, 200, generator=torch.Generator().manual_seed(0)) + 3
LABELS = torch.arange(COUNT) % 3
LENGTHS = 200 - 20 * (torch.arange(COUNT) * 7 % 4)
ITEMS = [item[:, :length] for item, length in zip(X, LENGTHS, strict=True)]
UNEQUAL = Signals.join(ITEMS, LENGTHS)
RPM = 1000.0 + np.arange(COUNT)
CONTEXT = Context.of(COUNT, rpm=RPM, cylinders=np.arange(COUNT) % 5 + 1)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("esnfault.functional.chunking.CPU_ELEMENTS", 2**13)


@pytest.mark.parametrize("given", [X, X.numpy()])
def test_an_array_of_signals_gives_what_signals_do(given):
    stages = Pipeline([Gain(), LogSpectrum(), Standardize(), Readout(1.0)])
    expected = stages.with_settings({}).fit_transform(Signals.stack(X), LABELS)
    torch.testing.assert_close(stages.fit(given, LABELS).transform(given), expected)


def test_signals_need_a_channel_axis():
    with pytest.raises(EsnfaultError, match=r"\(n, channels, time\), not \(30, 200\)"):
        Pipeline([Gain()]).fit(X[:, 0])


@pytest.mark.parametrize("place", range(5))
def test_a_plain_module_runs_wherever_it_stands(place):
    stages = [Gain(), LogSpectrum(32), Standardize(), Readout(1.0)]
    stages.insert(place, nn.Sequential(nn.Softsign(), nn.Dropout()))
    pipeline, expected = Pipeline(stages).fit(Signals.stack(X), LABELS), X
    for stage in stages:
        if isinstance(stage, Stage):
            stage = stage.with_settings({}).fit(expected, LABELS)
        expected = stage(expected)
    for found in pipeline(X), pipeline.transform(X), pipeline.transform(Signals.stack(X)):
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [nn.Conv1d(2, 3, 5, stride=2, padding=2), Gain(), LogSpectrum(32)],
        lambda: [Gain(), nn.Tanh(), nn.AdaptiveAvgPool1d(4), nn.Flatten(), Standardize()],
    ],
)
def test_a_plain_module_never_sees_padding(make):
    pipeline = Pipeline([*make(), Readout(1.0)]).fit(UNEQUAL, LABELS)
    alone = torch.cat([pipeline(item[None]) for item in ITEMS])
    for together in pipeline.transform(UNEQUAL), pipeline(X, LENGTHS):
        torch.testing.assert_close(together, alone, rtol=1e-3, atol=1e-3)


def test_features_of_unequal_width_are_refused():
    with pytest.raises(EsnfaultError, match="Flatten gives features of unequal width"):
        Pipeline([nn.Flatten(), Readout()]).fit(UNEQUAL, LABELS)


def test_a_plain_modules_weights_are_saved_and_exported():
    first, second = (Pipeline([Gain(), nn.Conv1d(2, 2, 3), LogSpectrum()]) for _ in range(2))
    second.load_state_dict(first.fit(X).state_dict())
    program = torch.export.export(second, (X[:3],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.testing.assert_close(program.module()(X), first.transform(X), rtol=1e-4, atol=1e-4)


class Stamp(Stage):
    """Writes each item's speed over its signal."""

    reads_signals = writes_signals = True
    reads_context = ("rpm",)

    def forward(self, x, lengths=None, *, rpm):
        return rpm.to(x)[:, None, None].expand_as(x)


class First(Stage):
    reads_signals = True
    reads_context = ("cylinders",)

    def forward(self, x, lengths=None, *, cylinders):
        return torch.stack([x[:, 0, 0], cylinders.to(x)], 1)


class Append(Stage):
    reads_context = ("rpm",)

    def footprint(self, x):
        return 2**10

    def fit(self, x, labels=None, training=None):
        self.seen = x, training.context.rpm
        return self

    def forward(self, x, *, rpm):
        return torch.cat([x, rpm.to(x)[:, None]], 1)


STAMPED = torch.tensor(np.c_[RPM, CONTEXT.cylinders, RPM]).float()


@pytest.mark.parametrize("x", [X, UNEQUAL])
@pytest.mark.parametrize("between", [[], [nn.Identity()]])
def test_the_context_stays_with_its_items(x, between):
    last = Append()
    pipeline = Pipeline([Stamp(), *between, First(), *between, last])
    assert torch.equal(pipeline.fit_transform(x, LABELS, Training(CONTEXT)), STAMPED)
    assert torch.equal(last.seen[0], STAMPED[:, :2]) and (last.seen[1] == RPM).all()
    assert torch.equal(pipeline.transform(x, CONTEXT), STAMPED)
    assert torch.equal(pipeline.transform(x[4:5], CONTEXT[4:5]), STAMPED[4:5])


def test_the_cache_tells_apart_the_fields_that_are_read_and_no_others(tmp_path):
    pipeline, cache = Pipeline([Stamp(), First(), Append()]), FeatureCache(tmp_path, 1)
    for rpm, hours in (RPM, 1), (RPM[::-1].copy(), 1), (RPM, 2):
        context = Context.of(COUNT, rpm=rpm, cylinders=4, hours=hours)
        assert cache(pipeline, UNEQUAL, context)[:, 0].tolist() == rpm.tolist()
    assert len(list(tmp_path.glob("*.features"))) == 2


def test_the_context_is_an_input_of_the_exported_graph():
    pipeline = Pipeline([Stamp(), First(), Append()])
    few, whole = X[:3].clone(), pipeline.read_from(CONTEXT)
    known, batch, shapes = (
        pipeline.read_from(CONTEXT[:3]),
        torch.export.Dim("batch"),
        torch.export.ShapesCollection(),
    )
    for each in (few, *known.values()):
        shapes[each] = {0: batch}
    program = torch.export.export(pipeline, (few,), known, dynamic_shapes=shapes)
    assert torch.equal(program.module()(X, **whole), STAMPED)
    compiled = torch.compile(pipeline, backend="eager", fullgraph=True)
    assert torch.equal(compiled(X, **whole), STAMPED)
