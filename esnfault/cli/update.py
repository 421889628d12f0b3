"""`esnfault update`: add labelled recordings to a fitted model."""

import argparse
from dataclasses import replace
from datetime import date

import numpy as np

from esnfault.cli.recordings import opened_model
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.errors import EsnfaultError, concerning, require
from esnfault.models.storage import save_model
from esnfault.models.vetting import objections
from esnfault.text import printable, some

MOST_PROBLEMS = 30


def run(arguments: argparse.Namespace) -> int:
    require(not arguments.out.exists(), f"{arguments.out}: exists already: choose a new --out file")
    model = opened_model(arguments)
    with concerning(arguments.model):
        model.require_updatable()
    settings = DataSettings(
        "files",
        arguments.data,
        arguments.channel,
        arguments.sample_rate,
        rpm=arguments.rpm,
        cylinders=arguments.cylinders,
    )
    data = load_dataset(settings, model.preprocessing)
    # Recordings that the manifest keeps for testing must stay unseen.
    data = data[np.flatnonzero(data.context.side != "test")]
    require(len(data), f"{arguments.data}: every recording is marked test")
    judge = model.judge
    names = [judge.own_names(data.classes)[name] for name in data.classes]
    if any(isinstance(name, str) for name in names) and not isinstance(judge.classes[0], str):
        names, judge.classes = [str(name) for name in names], [str(name) for name in judge.classes]
        judge.healthy = None if judge.healthy is None else str(judge.healthy)
    data = replace(data, classes=names)
    with concerning(arguments.data):
        updated = model.updated(data)
        if not arguments.force and (problems := objections(model, data)):
            lines = "\n  ".join(["nothing was learnt:", *problems[:MOST_PROBLEMS]])
            raise EsnfaultError(f"{lines}\nCorrect these, or add --force if they are right.")
    if updated is not model:
        updated.history[-1] |= {"date": str(date.today()), "forced": arguments.force}
    save_model(updated, arguments.out)
    learnt = len(updated.memory.sketches) - len(model.memory.sketches)
    added = updated.classes[len(model.classes) :]
    print(printable(f"Learnt {learnt} more windows; new classes: {some(added) or 'none'}."))
    if learnt < len(data):
        print(f"Skipped {len(data) - learnt} windows that are silent, or were learnt before.")
    print(printable(f"Model: {arguments.out}"))
    return 0
