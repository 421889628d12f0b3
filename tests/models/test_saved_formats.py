"""Files of every released format version still open, and give the answers that they gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import esnfault as package
from esnfault.models.storage import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"
VERSIONS = [SAVED / f"v{version}" for version in range(1, FORMAT_VERSION + 1)]

MODELS = [path for folder in VERSIONS for path in sorted(folder.glob("*.safetensors"))]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_answers_as_it_did(path):
    expected = json.loads((path.parent / "probabilities.json").read_text())[path.stem]
    model, recording = package.load(path), path.parent / "recording.wav"
    x = package.read(recording).samples.reshape(4, 512)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=2e-3)
    windows = 2048 // (model.model_.preprocessing.window or 512)
    assert model.diagnose(recording, rpm=1875)["windows"] == max(windows, 1)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_saved_result_still_makes_a_table(folder, esnfault):
    Path("runs/old").mkdir(parents=True)
    shutil.copy(folder / "result.json", "runs/old")
    accuracy = json.loads((folder / "result.json").read_text())["accuracy"]
    esnfault("table", "runs")
    assert f"\ngru,{accuracy}," in Path("runs/table.csv").read_text()
