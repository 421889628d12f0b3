"""From a model's opinion of each window to a verdict on a recording, and its timeline."""

import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from esnfault.errors import concerning, require
from esnfault.io import read_blocks
from esnfault.models.model import Assessment, Model
from esnfault.nn import novelty
from esnfault.nn.signals import Signals

UNKNOWN = "unknown"
REASONS = (*novelty.REASONS, "No engine cycles were found: the engine or its tacho is not running.")
NO_CYCLES = len(REASONS) - 1
# The timeline votes over steps of at least this long, so that one odd window is not an event.
STEP_SECONDS = 1.0
STEP_WINDOWS = 5
# Anything but health that holds this many steps, with this share of their votes, is not outvoted.
LASTING_STEPS = 3
LASTING_SHARE = 0.8
# Nor are shorter spells that add up to as many steps, and to this share of the recording.
RECURRING_SHARE = 0.1


def judge(model: Model, windows: Assessment) -> dict[str, Any]:
    """The verdict on windows taken together: the class with most votes, or `unknown`."""
    unfamiliar = windows.reasons[windows.reasons > 0]
    is_unknown = 2 * len(unfamiliar) > len(windows.reasons)
    logits = windows.logits if is_unknown else windows.logits[windows.reasons == 0]
    probabilities = logits.softmax(1).mean(0)
    votes = logits.argmax(1).bincount(minlength=len(model.classes))
    # Probabilities are below one vote, so they only break ties.
    winner = int((votes + probabilities / 2).argmax())
    verdict = {
        "verdict": UNKNOWN if is_unknown else model.classes[winner],
        "confidence": len(unfamiliar) / len(logits) if is_unknown else float(probabilities[winner]),
        "reason": REASONS[int(unfamiliar.mode().values)] if is_unknown else None,
        "nearest_class": model.classes[winner],
    }
    if model.is_detector:
        verdict["score"] = float((logits[:, 1] - logits[:, 0]).median())
    return verdict


def diagnose(
    model: Model,
    path: str | os.PathLike[str],
    channel: Any = None,
    sample_rate: float | None = None,
    rpm: float | None = None,
) -> dict[str, Any]:
    """The verdict on a file, which is read a block at a time."""
    plan = model.preprocessing
    require(plan, "this model takes a table of features, not recordings")
    assert plan is not None
    parts, starts = [], []
    with concerning(Path(path)):
        blocks = read_blocks(path, channel, sample_rate, tacho=plan.tacho, like=plan.channels)
        for cut in plan.cut(blocks, rpm):
            logits, reasons = model.assess(Signals.join([cut.samples], cut.lengths))
            is_lost = torch.from_numpy(cut.is_lost) & (reasons != novelty.DEAD)
            parts.append(Assessment(logits, reasons.masked_fill(is_lost, NO_CYCLES)))
            starts.append(cut.marks[:-1])
    windows = Assessment(*map(torch.cat, zip(*parts, strict=True)))
    marks = np.concatenate([*starts, cut.marks[-1:]])
    stretches = _stretches(model, windows, marks)
    verdict = judge(model, windows)
    if not verdict["reason"] and verdict["verdict"] == model.healthy_class:
        verdict = _lasting_trouble(model, windows, stretches, _step(model, marks)) or verdict
    rate = plan.sample_rate or 1
    return {
        "file": os.fspath(path),
        **verdict,
        "windows": len(marks) - 1,
        "votes": _votes(model, windows),
        "unfamiliar_windows": int(windows.reasons.count_nonzero()),
        "time_unit": "s" if plan.sample_rate else "samples",
        "timeline": [
            {
                "start": float(marks[stretch.start] / rate),
                "end": float(marks[stretch.stop] / rate),
                **judge(model, _part(windows, stretch)),
            }
            for stretch in stretches
        ],
    }


def _part(windows: Assessment, stretch: range) -> Assessment:
    return Assessment(*(values[stretch.start : stretch.stop] for values in windows))


def _step(model: Model, marks: np.ndarray) -> int:
    rate = model.preprocessing.sample_rate if model.preprocessing else None
    window = (marks[-1] - marks[0]) / (len(marks) - 1)
    return max(round(STEP_SECONDS * (rate or 0) / window), STEP_WINDOWS)


def _stretches(model: Model, windows: Assessment, marks: np.ndarray) -> list[range]:
    """Runs of windows over which the steps' verdict stays the same."""
    count, step = len(marks) - 1, _step(model, marks)
    edges = [*range(0, max(count - step, 0) + 1, step), count]
    steps = itertools.starmap(range, itertools.pairwise(edges))
    runs = itertools.groupby(steps, lambda each: judge(model, _part(windows, each))["verdict"])
    return [range(run[0].start, run[-1].stop) for run in (list(run) for _, run in runs)]


def _lasting_trouble(
    model: Model, windows: Assessment, stretches: list[range], step: int
) -> dict[str, Any] | None:
    """The verdict on a fault, or else an unknown stretch, that lasts or keeps coming back."""
    least, is_unknown = LASTING_STEPS * step, windows.reasons > 0
    is_ill = torch.tensor([name != model.healthy_class for name in model.classes])
    # Faults count together, so that two of them taking turns do not hide each other.
    for is_trouble in (is_ill[windows.logits.argmax(1)] & ~is_unknown, is_unknown):
        spells: list[range] = []
        for stretch in stretches:
            if is_trouble[stretch.start : stretch.stop].double().mean() >= LASTING_SHARE:
                goes_on = spells and spells[-1].stop == stretch.start
                spells.append(range((spells.pop() if goes_on else stretch).start, stretch.stop))
        spells.sort(key=len, reverse=True)
        if spells and len(spells[0]) >= least:
            return judge(model, _part(windows, spells[0]))
        if sum(map(len, spells)) >= max(least, RECURRING_SHARE * len(is_trouble)):
            chosen = torch.tensor([position for spell in spells for position in spell])
            return judge(model, Assessment(*(values[chosen] for values in windows)))
    return None


def _votes(model: Model, windows: Assessment) -> dict[str, int]:
    """Each window votes for one class, or if it is unfamiliar for `unknown`."""
    is_familiar = windows.reasons == 0
    counts = windows.logits[is_familiar].argmax(1).bincount(minlength=len(model.classes))
    votes = dict(zip(map(str, model.classes), counts.tolist(), strict=True))
    if not is_familiar.all():
        votes[UNKNOWN] = votes.get(UNKNOWN, 0) + int((~is_familiar).sum())
    return votes
