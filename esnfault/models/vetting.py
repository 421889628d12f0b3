"""What speaks against adding some recordings to a model."""

import difflib
import re
from dataclasses import replace
from typing import Any

import numpy as np

from esnfault.data.dataset import Dataset
from esnfault.data.quality import Finding
from esnfault.models.judge import CLIPPED, REASONS, Evidence
from esnfault.models.model import Model
from esnfault.nn.context import positions_of
from esnfault.nn.novelty import DEAD, QUIET
from esnfault.text import fold

SIMILAR_WORDS = 0.75


def objections(model: Model, data: Dataset) -> list[str]:
    """Class names that look misspelt, and recordings that are spoilt or seem mislabelled."""
    known = [name for name in (*model.classes, model.judge.healthy) if name is not None]
    found = [
        f"the new class {name!r} nearly matches the model's {old!r}"
        for name in np.unique(data.label_names).tolist()
        if name not in known
        for old in known
        if nearly_matches(name, old)
    ]
    for positions in positions_of(data.context.recording):
        own = data[positions]
        name, evidence = (
            data.recordings[own.context.recording[0]],
            model.assess(own.signals, own.context),
        )
        if said := _contradiction(model, own, evidence):
            found.append(f"{name} is labelled {own.label_names[0]}, but {said}")
        else:
            found += [each.about(name) for each in _flaws(model, own, evidence)]
    return found


def nearly_matches(one: Any, other: Any) -> bool:
    """Whether two names differ as by a slip. Another number or another word is no slip."""
    first, second = (re.findall(r"[^\W\d_]+|\d+", fold(str(name))) for name in (one, other))
    if "".join(first) == "".join(second):
        return True
    return len(first) == len(second) and all(map(_is_alike, first, second, strict=True))


def _is_alike(one: str, other: str) -> bool:
    if one.isdecimal() or other.isdecimal():
        return one.lstrip("0") == other.lstrip("0")
    return difflib.SequenceMatcher(None, one, other).ratio() >= SIMILAR_WORDS


def _contradiction(model: Model, recording: Dataset, evidence: Evidence) -> str | None:
    expected = model.judge.expected(recording.label_names[:1]).item()
    learnt = model.memory.recall(recording.signals)
    for number in set(learnt[learnt >= 0].tolist()):
        if model.classes[number] != expected and (learnt == number).mean() > 0.5:
            return f"the model was trained on it as {model.classes[number]}"
    if expected not in model.classes:
        return None
    # A fault of measurement must not excuse a wrong label.
    (found,) = model.verdicts(replace(recording, profiles=()), evidence)
    if found["reason"] or found["verdict"] == expected:
        return None
    return f"the model finds it {found['verdict']}"


def _flaws(model: Model, recording: Dataset, evidence: Evidence) -> list[Finding]:
    """What is wrong with the measurement, and would pass for normal once it was learnt."""
    findings = model.findings(recording.own_profiles()[0], evidence)
    flaws = [each for each in findings if each.is_decisive]
    # A new class may well be far quieter than the others.
    is_known = model.judge.expected(recording.label_names[:1]).item() in model.classes
    return flaws or [
        Finding(REASONS[reason], True)
        for reason in [DEAD, CLIPPED] + [QUIET] * is_known
        if (evidence.reasons == reason).double().mean() > 0.5
    ]
