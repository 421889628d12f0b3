"""What the commands that use a saved model share: their flags, and judging a listed recording."""

import argparse
from collections.abc import Callable
from typing import Any

from esnfault import checks
from esnfault.cli.main import complain
from esnfault.data.catalog import Entry
from esnfault.devices import resolve_device
from esnfault.errors import EsnfaultError, concerning
from esnfault.models.judge import Verdict
from esnfault.models.model import Model
from esnfault.models.storage import load_model

CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "sample_rate": checks.positive,
    "rpm": checks.rpm,
    "cylinders": checks.cylinders,
    "min_confidence": checks.share,
}


def opened_model(arguments: argparse.Namespace) -> Model:
    for name, check in CHECKS.items():
        if (value := getattr(arguments, name, None)) is not None:
            check(f"--{name.replace('_', '-')}", value)
    model = load_model(arguments.model).to(resolve_device(arguments.device))
    with concerning(arguments.model):
        model.recording_plan()
    if getattr(arguments, "min_confidence", None) is not None:
        model.judge.min_confidence = arguments.min_confidence
    return model


def diagnosed(model: Model, entry: Entry, arguments: argparse.Namespace, **options: Any) -> Verdict:
    """The verdict, or the file's error. A flag stands in for what the manifest does not give."""
    try:
        return model.diagnose(
            entry.path,
            arguments.channel or entry.channel,
            entry.sample_rate or arguments.sample_rate,
            entry.tacho,
            rpm=entry.rpm or arguments.rpm,
            cylinders=entry.cylinders or arguments.cylinders,
            machine=entry.group,
            condition=entry.condition,
            **options,
        )
    except EsnfaultError as error:
        complain(error)
        return {"file": str(entry.path), "verdict": None, "confidence": None, "error": str(error)}
