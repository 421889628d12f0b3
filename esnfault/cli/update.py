"""`esnfault update`: add labelled recordings to a fitted model."""

import argparse
from dataclasses import replace

import numpy as np

from esnfault.data.dataset import name_key
from esnfault.data.settings import DataSettings
from esnfault.data.sources import load_dataset
from esnfault.devices import resolve_device
from esnfault.errors import concerning, require
from esnfault.models.storage import load_model, save_model
from esnfault.text import printable, some


def run(arguments: argparse.Namespace) -> int:
    require(not arguments.out.exists(), f"{arguments.out}: exists already: choose a new --out file")
    model = load_model(arguments.model).to(resolve_device(arguments.device))
    with concerning(arguments.model):
        require(model.preprocessing, "this model takes a table of features, not recordings")
        model.require_updatable()
    settings = DataSettings(
        "files", arguments.data, arguments.channel, arguments.sample_rate, rpm=arguments.rpm
    )
    data = load_dataset(settings, model.preprocessing)
    # Recordings that the manifest keeps for testing must stay unseen.
    data = data[np.flatnonzero(data.origins.side != "test")]
    require(len(data), f"{arguments.data}: every recording is marked test")
    # Files give labels as text, so each takes the spelling and type that the model knows it by.
    known = {name_key(name): name for name in (*model.classes, model.healthy) if name is not None}
    if model.healthy is not None and data.healthy is not None:
        known.setdefault(name_key(data.healthy), model.healthy)
    names = [known.get(name_key(name), name) for name in data.classes]
    if any(isinstance(name, str) for name in names) and not isinstance(model.classes[0], str):
        names = [str(name) for name in names]
        healthy = None if model.healthy is None else str(model.healthy)
        model = replace(model, classes=[str(name) for name in model.classes], healthy=healthy)
    with concerning(arguments.data):
        updated = model.updated(data.signals, np.array(names)[data.origins.label])
    save_model(updated, arguments.out)
    added = updated.classes[len(model.classes) :]
    print(printable(f"Learnt {len(data)} more windows; new classes: {some(added) or 'none'}."))
    print(printable(f"Model: {arguments.out}"))
    return 0
