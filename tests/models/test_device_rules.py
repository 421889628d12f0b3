"""Fitting, searching, updating and saving keep a GPU's rules, checked without one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import esnfault
from tests import machines
from tests.helpers import CLOSED_FORM
from tests.stand_in_gpu import GPU, StandInGpu

# Tables cached for the stand-in would be handed to the real device.
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA tests cover this")


@pytest.fixture
def gpu(monkeypatch):
    memory = SimpleNamespace(total_memory=80 * 2**30)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: memory)
    with StandInGpu() as mode:
        yield mode


def cycles(count, labels=("normal", "whine")):
    rng, y = np.random.default_rng(0), np.resize(labels, count)
    lengths = np.resize([300, 320, 340], count)
    tones = [np.sin(np.arange(n) * len(label) / 4) for n, label in zip(lengths, y, strict=True)]
    return [tone + rng.normal(0, 0.1, len(tone)) for tone in tones], y


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(3)[x > 0],
        lambda x: x[1:].numpy(),
        lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would(gpu, mistake):
    with pytest.raises(AssertionError, match="GPU"):
        mistake(torch.ones(3).to(GPU))


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_a_models_whole_life(gpu, name, tmp_path):
    x, y = cycles(24)
    search = "none" if name == "ss_elm" else "imvo"
    settings = {} if name == "ss_elm" else {"search_budget": {"universes": 4, "iterations": 2}}
    fitted = esnfault.FaultClassifier(name, device=GPU, search=search, settings=settings).fit(x, y)
    fitted.partial_fit(*cycles(6, ["rattling"]))
    assert {each.device for each in fitted.model_.pipeline.buffers()} == {GPU}
    fitted.save(tmp_path / "model.safetensors")
    for device in ("cpu", GPU):
        loaded = esnfault.load(tmp_path / "model.safetensors", device)
        assert [each["nearest_class"] for each in loaded.verdict(x)] == list(fitted.predict(x))


def test_the_default_model_with_speeds_and_cylinders(gpu):
    x, y, rpm = machines.windows(machines.at(1200, 1500), count=2, length=1024)
    fitted = esnfault.FaultClassifier(
        device=GPU, sample_rate=machines.RATE, settings={"components": 16}
    )
    fitted.fit(x[:8], y[:8], rpm=rpm[:8], cylinders=4).partial_fit(x[8:], y[8:], rpm=rpm[8:])
    assert {each.device for each in fitted.model_.pipeline.buffers()} == {GPU}
    assert fitted.score(x, y, rpm=rpm, cylinders=4) == 1


def test_the_detector(gpu):
    fitted = esnfault.FaultClassifier(device=GPU).fit(*cycles(24, ["normal"]))
    assert set(fitted.predict(cycles(4, ["whine"])[0])) == {"abnormal"}


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_no_wait_for_each_cycle(gpu, name):
    waits = []
    for count in (40, 240):
        x, y = cycles(count)
        gpu.waits = 0
        esnfault.FaultClassifier(name, device=GPU).fit(x, y).predict(x)
        waits.append(gpu.waits)
    assert 0 < waits[1] <= waits[0]
