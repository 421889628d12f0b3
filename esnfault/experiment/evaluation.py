"""Counting right, wrong and unknown verdicts on labelled recordings."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from esnfault.data.labels import UNKNOWN

OUTCOMES = ("right", "wrong", UNKNOWN)
VERDICT_KEYS = ("verdict", "nearest_class", "reason")

Row = dict[str, Any]


def judged(name: str, label: Any, expected: Any, verdict: dict[str, Any], **known: Any) -> Row:
    """One recording's label beside its verdict. `known` adds columns, such as its speed."""
    outcome = "right" if verdict["verdict"] == expected else "wrong"
    return {
        "recording": name,
        **known,
        "label": label,
        "expected": expected,
        "outcome": UNKNOWN if verdict["reason"] else outcome,
        **{key: verdict[key] for key in VERDICT_KEYS},
        "probability": verdict["probabilities"][str(verdict["nearest_class"])],
    }


def count_outcomes(rows: list[Row]) -> dict[str, int]:
    counts = Counter(row["outcome"] for row in rows)
    guessed = sum(row["nearest_class"] == row["expected"] for row in rows)
    return {name: counts[name] for name in OUTCOMES} | {"best_guess_right": guessed}


def count_by(rows: list[Row], key: Callable[[Row], Any]) -> dict[str, dict[str, int]]:
    """The counts for each value of `key`, in order, without the rows that have none."""
    parts = defaultdict(list)
    for row in rows:
        if (value := key(row)) not in (None, ""):
            parts[value].append(row)
    order = sorted(parts, key=lambda value: (isinstance(value, str), value))
    return {str(value): count_outcomes(parts[value]) for value in order}


def errors_against_answers(rows: list[Row]) -> dict[str, list[int]]:
    """The wrong verdicts there would be if only the surest so many best guesses were given."""
    answers, wrong = [0], [0]
    for row in sorted(rows, key=lambda row: -row["probability"]):
        answers.append(answers[-1] + 1)
        wrong.append(wrong[-1] + (row["nearest_class"] != row["expected"]))
    return {"answers": answers, "wrong": wrong}
