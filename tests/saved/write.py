"""`python -m tests.saved.write` writes the sample files of a new format version."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from esnfault import load
from esnfault.cli.main import main
from esnfault.models.storage import FORMAT_VERSION
from tests.helpers import RATE, examples, write_manifest

# Settings that keep each file small. A DBN's sizes are fixed, and too large to keep here.
MODELS = {
    "multiview_esn": "model.components=4 model.units=4 model.landmarks=12",
    "deep_esn": "model.n_fft=64 model.hop_length=32 model.hidden=12",
    "esn": "model.length=24",
    "ss_elm": "",
    "elm": "model.hidden=12",
    "spectrum_ridge": "model.n_fft=32",
    "cnn_bn": "model.n_fft=32 model.hop_length=16 model.epochs=3",
    "gru": "model.epochs=3",
    "wdcnn": "model.epochs=3",
    "detector": "data.exclude=[knock]",
}


def write(folder, scratch):
    folder.mkdir()
    rows = [{"path": f"{name}.wav", "label": name, "rpm": 1875} for name in ("normal", "knock")]
    data = "data=files", f"data.path={write_manifest(scratch, rows)}"
    x = examples(2, labels=["normal", "knock"], seed=9)[0]
    soundfile.write(folder / "recording.wav", x.ravel(), RATE, subtype="FLOAT")
    expected = {}
    for name, settings in MODELS.items():
        model = "ss_elm" if name == "detector" else name
        main(["train", *data, f"model={model}", *settings.split(), f"out={scratch / name}"])
        shutil.copy(scratch / name / "model.safetensors", folder / f"{name}.safetensors")
        expected[name] = np.round(load(scratch / name).predict_proba(x), 6).tolist()
    (folder / "probabilities.json").write_text(json.dumps(expected) + "\n")
    result = (scratch / "gru" / "result.json").read_text().replace(str(scratch), "example")
    (folder / "result.json").write_text(json.dumps(json.loads(result)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write(Path(__file__).parent / f"v{FORMAT_VERSION}", Path(name))
