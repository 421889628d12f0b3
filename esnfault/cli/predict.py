"""`esnfault predict`: a verdict on each recording."""

import argparse
import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from esnfault.cli.main import complain
from esnfault.cli.recordings import diagnosed, opened_model
from esnfault.data.catalog import find_entries
from esnfault.errors import EsnfaultError
from esnfault.models.judge import Verdict
from esnfault.models.model import Model
from esnfault.text import percent, printable, some

MOST_STRETCHES = 20
BAD_FILE, FAULT, NO_VERDICT = 1, 3, 4


def run(arguments: argparse.Namespace) -> int:
    model, answers = opened_model(arguments), []
    for answer in _answers(model, arguments):
        answers.append(answer)
        if not arguments.json and "error" not in answer:
            print("\n".join(map(printable, _lines(answer))), flush=True)
    if arguments.json:
        print(json.dumps(answers, indent=1))
    if any("error" in answer for answer in answers):
        return BAD_FILE
    if not arguments.exit_status:
        return 0
    named = {answer["verdict"] for answer in answers if not answer["reason"]}
    if named - {model.judge.healthy_class}:
        return FAULT
    return NO_VERDICT * any(answer["reason"] for answer in answers)


def _answers(model: Model, arguments: argparse.Namespace) -> Iterator[Verdict]:
    for name in arguments.files:
        try:
            entries = find_entries(name, labelled=False)
        except EsnfaultError as error:
            complain(error)
            yield {"file": name, "verdict": None, "confidence": None, "error": str(error)}
            continue
        for entry in entries:
            as_typed = {"file": name} if entry.path == Path(name) else {}
            yield diagnosed(model, entry, arguments) | as_typed


def _lines(answer: dict[str, Any]) -> list[str]:
    if answer["reason"]:
        guess = answer["nearest_class"]
        lines = [
            f"{answer['file']}: {answer['verdict']}. {answer['reason']}",
            f"  best guess: {guess} ({percent(answer['probabilities'][str(guess)])}); "
            f"not ruled out: {some(answer['candidates'])}",
        ]
    else:
        ranked = sorted(answer["votes"].items(), key=lambda vote: -vote[1])
        votes = some((f"{name} {count}" for name, count in ranked if count), 4)
        score = f"score {answer['score']:+.2f}, " if "score" in answer else ""
        details = f"{score}confidence {percent(answer['confidence'])}; windows: {votes}"
        lines = [f"{answer['file']}: {answer['verdict']} ({details})"]
    lines += [f"  warning: {each}" for each in answer["warnings"] if each != answer["reason"]]
    runs = [list(run) for _, run in groupby(answer["timeline"], itemgetter("verdict"))]
    timeline = [run[0] | {"end": run[-1]["end"]} for run in runs if len(runs) > 1]
    lines += [
        f"  {each['start']:8.1f} to {each['end']:8.1f} {answer['time_unit']}  {each['verdict']}"
        for each in timeline[:MOST_STRETCHES]
    ]
    if len(timeline) > MOST_STRETCHES:
        lines.append(f"  and {len(timeline) - MOST_STRETCHES} more changes, which --json lists")
    return lines
