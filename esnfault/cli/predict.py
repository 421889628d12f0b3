"""`esnfault predict`: a verdict on each recording."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from esnfault import checks
from esnfault.cli.main import complain
from esnfault.devices import resolve_device
from esnfault.errors import EsnfaultError
from esnfault.models.storage import load_model
from esnfault.text import percent, printable, some

MOST_STRETCHES = 20
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "sample_rate": checks.positive,
    "rpm": checks.rpm,
    "cylinders": checks.cylinders,
}


def run(arguments: argparse.Namespace) -> int:
    for name, check in CHECKS.items():
        if (value := getattr(arguments, name)) is not None:
            check(f"--{name.replace('_', '-')}", value)
    model = load_model(arguments.model).to(resolve_device(arguments.device))
    given = {name: getattr(arguments, name) for name in ("channel", *CHECKS)}
    answers = []
    for file in arguments.files:
        try:
            answer = model.diagnose(file, **given)
        except EsnfaultError as error:
            complain(error)
            answer = {"file": file, "verdict": None, "confidence": None, "error": str(error)}
        answers.append(answer)
        if not arguments.json and "error" not in answer:
            print("\n".join(map(printable, _lines(answer))), flush=True)
    if arguments.json:
        print(json.dumps(answers, indent=1))
    return int(any("error" in answer for answer in answers))


def _lines(answer: dict[str, Any]) -> list[str]:
    if answer["reason"]:
        count = f"{answer['unfamiliar_windows']} of {answer['windows']} windows"
        lines = [f"{answer['file']}: {answer['verdict']}. {answer['reason']} ({count})"]
    else:
        ranked = sorted(answer["votes"].items(), key=lambda vote: -vote[1])
        votes = some((f"{name} {count}" for name, count in ranked if count), 4)
        score = f"score {answer['score']:+.2f}, " if "score" in answer else ""
        details = f"{score}confidence {percent(answer['confidence'])}; windows: {votes}"
        lines = [f"{answer['file']}: {answer['verdict']} ({details})"]
    timeline = answer["timeline"] if len(answer["timeline"]) > 1 else []
    lines += [
        f"  {each['start']:8.1f} to {each['end']:8.1f} {answer['time_unit']}  {each['verdict']}"
        for each in timeline[:MOST_STRETCHES]
    ]
    if len(timeline) > MOST_STRETCHES:
        lines.append(f"  and {len(timeline) - MOST_STRETCHES} more changes, which --json lists")
    return lines
