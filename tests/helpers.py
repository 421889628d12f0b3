"""Small made-up recordings, each class ringing at its own frequency."""

import csv
import json
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from esnfault.models.recipes import RECIPES
from esnfault.nn.context import Context
from esnfault.nn.stage import Training

NETWORKS = ["cnn", "cnn_bn", "dbn", "gru", "lstm", "wdcnn"]
CLOSED_FORM = sorted(set(RECIPES) - set(NETWORKS))
RATE = 8000
RINGING = {"normal": 600, "knock": 1400, "rattle": 2300, "whine": 3100}
# Settings that keep each model's tests quick.
SMALL = {
    "deep_esn": {"n_fft": 64, "hop_length": 32, "hidden": 100},
    "cnn": {"n_fft": 64, "hop_length": 32, "epochs": 2},
    "cnn_bn": {"n_fft": 64, "hop_length": 32, "epochs": 2},
    "lstm": {"epochs": 2},
    "gru": {"epochs": 2},
    "wdcnn": {"epochs": 2},
    "dbn": {"epochs": 2, "pretrain_epochs": 1},
}


def ringing(label, length, rng, rate=RATE):
    impacts = rng.exponential(size=length) * (rng.random(length) < 0.03)
    pole = 0.93 ** (RATE / rate) * np.exp(2j * np.pi * RINGING[label] / rate)
    rung = signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, impacts)
    return (0.1 * rung / rung.std() + 0.01 * rng.standard_normal(length)).astype(np.float32)


def examples(count=20, length=512, labels=("normal", "knock", "rattle"), seed=0):
    rng, y = np.random.default_rng(seed), np.tile(labels, count)
    return np.stack([ringing(label, length, rng) for label in y]), y


def tied(groups, **known):
    """What a stage is told of items that were recorded together."""
    return Training(Context.of(len(groups), recording=groups.cpu(), **known))


def write_wav(path, label, length=8192, rate=RATE, seed=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(path.name.encode() + label.encode()) if seed is None else seed)
    soundfile.write(path, ringing(label, length, rng, rate), rate, subtype="FLOAT")
    return path


def write_classes(folder, labels=("normal", "knock", "rattle"), files=3, length=8192):
    for label in labels:
        for number in range(files):
            write_wav(folder / label / f"{number}.wav", label, length)
    return folder


def write_manifest(folder, rows):
    """A manifest with these rows, and a recording for each path that has none yet."""
    for row in rows:
        if not (folder / row["path"]).exists():
            write_wav(folder / row["path"], row["label"])
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "manifest.csv"


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text())
