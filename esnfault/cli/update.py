"""`esnfault update`: add labelled recordings to a fitted model."""

import argparse
from dataclasses import replace

import numpy as np

from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.devices import resolve_device
from esnfault.errors import concerning, require
from esnfault.models.storage import load_model, save_model
from esnfault.text import name_key, printable, some


def run(arguments: argparse.Namespace) -> int:
    require(not arguments.out.exists(), f"{arguments.out}: exists already: choose a new --out file")
    model = load_model(arguments.model).to(resolve_device(arguments.device))
    with concerning(arguments.model):
        plan = model.recording_plan()
        model.require_updatable()
    settings = DataSettings(
        "files",
        arguments.data,
        arguments.channel,
        arguments.sample_rate,
        rpm=arguments.rpm,
        cylinders=arguments.cylinders,
    )
    data = load_dataset(settings, plan)
    # Recordings that the manifest keeps for testing must stay unseen.
    data = data[np.flatnonzero(data.context.side != "test")]
    require(len(data), f"{arguments.data}: every recording is marked test")
    # Files give labels as text, so each takes the spelling and type that the model knows it by.
    judge = model.judge
    known = {name_key(name): name for name in (*judge.classes, judge.healthy) if name is not None}
    if judge.healthy is not None and data.healthy is not None:
        known.setdefault(name_key(data.healthy), judge.healthy)
    names = [known.get(name_key(name), name) for name in data.classes]
    if any(isinstance(name, str) for name in names) and not isinstance(judge.classes[0], str):
        names, judge.classes = [str(name) for name in names], [str(name) for name in judge.classes]
        judge.healthy = None if judge.healthy is None else str(judge.healthy)
    with concerning(arguments.data):
        updated = model.updated(replace(data, classes=names))
    save_model(updated, arguments.out)
    learnt = len(updated.memory.sketches) - len(model.memory.sketches)
    added = updated.classes[len(model.classes) :]
    print(printable(f"Learnt {learnt} more windows; new classes: {some(added) or 'none'}."))
    if learnt < len(data):
        print(f"Skipped {len(data) - learnt} windows that are silent, or were learnt before.")
    print(printable(f"Model: {arguments.out}"))
    return 0
