"""`esnfault evaluate`: score a saved model on labelled recordings."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from esnfault.cli.recordings import diagnosed, opened_model
from esnfault.data.catalog import find_entries
from esnfault.experiment.evaluation import OUTCOMES, count_by, count_outcomes, judged
from esnfault.progress import progress
from esnfault.text import aligned, printable, some

BREAKDOWNS = {
    "class": lambda row: row["label"],
    "speed": lambda row: row["condition"] or (row["rpm"] and round(row["rpm"])),
    "machine": lambda row: row["group"],
}


def run(arguments: argparse.Namespace) -> int:
    model, entries = opened_model(arguments), find_entries(Path(arguments.data).expanduser())
    spelling = model.judge.own_names([entry.label for entry in entries])
    rows, errors = [], []
    for entry in progress("Judging", entries):
        found = diagnosed(model, entry, arguments, recalling=True)
        if "error" in found:
            errors.append({key: found[key] for key in ("file", "error")})
            continue
        label = spelling[entry.label]
        expected = model.judge.expected(np.array([label])).item()
        known = {"group": entry.group, "condition": entry.condition, "rpm": entry.rpm}
        rows.append(
            judged(found["file"], label, expected, found, **known)
            | {key: found[key] for key in ("candidates", "warnings", "trained_on")}
        )
    report = {
        **count_outcomes(rows),
        "not_trained_on": count_outcomes([row for row in rows if not row["trained_on"]]),
        **{f"by_{name}": count_by(rows, key) for name, key in BREAKDOWNS.items()},
        "untrained_classes": sorted(
            {str(row["label"]) for row in rows if row["expected"] not in model.classes}
        ),
        "recordings": rows,
        "errors": errors,
    }
    print(json.dumps(report, indent=1) if arguments.json else "\n\n".join(_paragraphs(report)))
    return int(bool(errors))


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)


def _paragraphs(report: dict[str, Any]) -> list[str]:
    rows = report["recordings"]
    said = [f"{len(rows)} recordings: {_counts(report)}."]
    if seen := [row["recording"] for row in rows if row["trained_on"]]:
        rest = f" The others: {_counts(report['not_trained_on'])}." * (len(seen) < len(rows))
        said.append(
            f"The model was trained on {len(seen)} of them, which says nothing about new "
            f"recordings: {some(seen, 5)}.{rest}"
        )
    if report["untrained_classes"]:
        said.append(f"The model has no class {some(report['untrained_classes'])}.")
    said = list(map(printable, said))
    for name in BREAKDOWNS:
        parts = report[f"by_{name}"].items()
        if lines := [(value, *(counts[each] for each in OUTCOMES)) for value, counts in parts]:
            title = "Speed or condition" if name == "speed" else name.capitalize()
            said.append(aligned([(title, *OUTCOMES), *lines]))
    misses = [
        (row["recording"], row["label"], row["verdict"], row["reason"] or "")
        for row in rows
        if row["outcome"] != "right"
    ]
    return said + [aligned([("Missed", "label", "verdict", "reason"), *misses])] * bool(misses)
