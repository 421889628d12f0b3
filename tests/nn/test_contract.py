"""What every stage and every model's pipeline can do. A new stage or model is found by itself."""

import copy
import importlib
import pkgutil
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn

import esnfault.nn
from esnfault import FaultClassifier
from esnfault.models.recipes import RECIPES, STAGES
from esnfault.nn import Pipeline, Stage
from esnfault.nn.plain import Plain
from tests.helpers import SMALL, examples

for module in pkgutil.iter_modules(esnfault.nn.__path__, "esnfault.nn."):
    importlib.import_module(module.name)

KINDS = STAGES | {
    kind.__name__: kind
    for parent in (Stage, *Stage.__subclasses__(), *STAGES.values())
    for kind in parent.__subclasses__()
    if kind.__module__.startswith("esnfault.nn.") and "forward" in vars(kind) and kind is not Plain
}
KINDS["EnvelopeSpectrum"] = esnfault.nn.EnvelopeSpectrum
KINDS["Reservoir on sequences"] = KINDS["Reservoir"]
MODELS = [*RECIPES, "detector"]
SETTINGS = {"n_fft": 64, "hop_length": 32, "hidden": 20, "epochs": 1, "pretrain_epochs": 1}
SETTINGS |= {"rpm": 3000, "sample_rate": 2000}
X, Y = examples(8)
SIGNALS = torch.from_numpy(np.stack([X, X[:, ::-1]], 1))
LABELS = torch.arange(len(X)) % 3
TABLE = SIGNALS[:, 0, :12].clone()
# Stages that take neither signals nor any table.
SHAPES = {
    "Reservoir on sequences": (5, 3),
    "BispectrumPlane": (2, 374),
    "CNN": (2, 374),
    "FixedConv": (2, 64, 64),
    "WDCNN": (2, 512),
}

CASES = [*KINDS, *MODELS]


class Case(NamedTuple):
    module: nn.Module
    x: torch.Tensor
    output: torch.Tensor

    def check(self, run, counts=(7,), tolerance=1e-4):
        for count in counts:
            with torch.no_grad():
                found = run(self.x[:count])
            scale = float(self.output.abs().max())
            torch.testing.assert_close(found, self.output[:count], rtol=0, atol=tolerance * scale)


@cache
def fitted(name):
    x = SIGNALS
    if name in KINDS:
        if name in SHAPES:
            x = torch.rand(len(X), *SHAPES[name], generator=torch.Generator().manual_seed(0))
        elif not KINDS[name].reads_signals:
            x = TABLE
        module = KINDS[name]().with_settings(SETTINGS).fit(x, LABELS)
    elif name == "detector":
        module = FaultClassifier(device="cpu").fit(x.numpy(), ["normal"] * len(x)).model_.pipeline
    else:
        classifier = FaultClassifier(name, settings=SMALL.get(name), device="cpu")
        module = classifier.fit(x.numpy(), Y).model_.pipeline
    with torch.no_grad():
        return Case(module, x, module(x))


def forget_tables():
    """A table that is first made while tracing must not spoil later predictions."""
    for name, loaded in list(sys.modules.items()):
        if name.startswith("esnfault.functional."):
            for each in vars(loaded).values():
                getattr(each, "cache_clear", lambda: None)()


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def test_the_stages_are_found():
    public = {name: getattr(esnfault.nn, name) for name in esnfault.nn.__all__}
    stages = {name for name, kind in public.items() if issubclass(kind, Stage)} - {"Stage"}
    assert {*stages, "Detector", "LogSpectrum", "WDCNN"} <= set(KINDS)


@pytest.mark.parametrize("name", CASES)
def test_a_fit_on_a_tensor_is_one_within_a_pipeline(name):
    case = fitted(name)
    pipeline = Pipeline([case.module])
    case.check(pipeline.transform, (1, 7))
    if name in KINDS:
        case.check(pipeline.with_settings({}).fit(case.x, LABELS))


@pytest.mark.parametrize("name", CASES)
def test_it_moves_to_a_device_and_back(name, device):
    case = fitted(name)
    moved = copy.deepcopy(case.module).to(device)
    case.check(lambda x: moved(x.to(device)).cpu(), tolerance=5e-3)
    case.check(moved.to("cpu"), tolerance=1e-4)
    # Tensors kept as plain attributes would stay behind.
    for part in moved.to("meta").modules():
        assert all(each.is_meta for each in vars(part).values() if torch.is_tensor(each))


@pytest.mark.parametrize("name", CASES)
def test_its_state_makes_a_fresh_instance_the_same(name):
    case = fitted(name)
    fresh = case.module.with_settings({})
    fresh.load_state_dict(case.module.state_dict())
    case.check(fresh)


@pytest.mark.parametrize("name", CASES)
def test_it_compiles_to_one_graph(name):
    case = fitted(name)
    forget_tables()
    # Torch keeps its own recurrent layers out of compiled graphs.
    is_whole = not any(isinstance(each, nn.RNNBase) for each in case.module.modules())
    case.check(torch.compile(case.module, backend="eager", fullgraph=is_whole))
    case.check(case.module)


@pytest.mark.parametrize("name", CASES)
def test_it_exports_for_any_batch_size(name):
    case = fitted(name)
    forget_tables()
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(case.module, (case.x[:3],), dynamic_shapes=(batch,))
    case.check(program.module(), (1, 2, len(X)))
    case.check(case.module)
