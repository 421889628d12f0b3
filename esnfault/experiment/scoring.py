"""Scoring a model on labelled data, by recording and by window."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from esnfault.data.dataset import Dataset
from esnfault.data.splits import conditions_in
from esnfault.devices import clock
from esnfault.experiment import metrics
from esnfault.models.judge import Evidence
from esnfault.models.model import Model
from esnfault.nn.context import positions_of

OUTCOMES = ("right", "wrong", "unknown")


class Scores(NamedTuple):
    figures: dict[str, Any]  # for result.json
    windows: list[dict[str, Any]]  # each window's label and probabilities
    recordings: list[dict[str, Any]]  # each recording's label and verdict


def score(model: Model, test: Dataset) -> Scores:
    started = clock(model.pipeline.device)
    evidence = model.assess(test.signals, test.context)
    seconds = clock(model.pipeline.device) - started
    judge, context = model.judge, test.context
    labels = judge.numbers(test.label_names).numpy()
    probabilities = evidence.logits.softmax(1).numpy()
    healthy = None if judge.healthy_class is None else model.classes.index(judge.healthy_class)
    predicted, recordings = probabilities.argmax(1), _recordings(model, test, evidence)
    figures = {
        "recordings": count_outcomes(recordings),
        **metrics.classification_metrics(probabilities, labels, model.classes, healthy),
        "healthy": judge.healthy_class,
        "is_detector": judge.is_detector,
        "by_condition": metrics.accuracy_by(
            conditions_in(context), context.condition, predicted == labels
        ),
        "unfamiliar_rate": float((evidence.reasons > 0).double().mean()),
        "predict_seconds": seconds,
    }
    if judge.is_detector and len(set(labels)) == 2:
        figures["auroc"] = float(roc_auc_score(labels, evidence.logits.diff()[:, 0]))
    columns = {
        "recording": np.array(test.recordings, object)[context.recording],
        "time": context.time.round(6),
        "rpm": np.where(np.isnan(context.rpm), np.array(None), context.rpm.round(1)),
        "label": test.label_names,
        "predicted": np.array(model.classes)[predicted],
    } | {f"p_{name}": probabilities[:, at].round(6) for at, name in enumerate(model.classes)}
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    windows = [dict(zip(columns, row, strict=True)) for row in rows]
    return Scores(figures, windows, recordings)


def count_outcomes(recordings: list[dict[str, Any]]) -> dict[str, int]:
    counts = Counter(each["outcome"] for each in recordings)
    guessed = sum(each["nearest_class"] == each["expected"] for each in recordings)
    return {name: counts[name] for name in OUTCOMES} | {"best_guess_right": guessed}


def _recordings(model: Model, test: Dataset, evidence: Evidence) -> list[dict[str, Any]]:
    context, labels, rows = test.context, test.label_names, []
    expected, in_seconds = model.judge.expected(labels), bool(model.recording_plan().sample_rate)
    for positions in positions_of(context.recording):
        found = model.judge.verdict([evidence.of(torch.from_numpy(positions))], in_seconds)
        first = positions[0]
        outcome = "right" if found["verdict"] == expected[first] else "wrong"
        rows.append(
            {
                "recording": test.recordings[context.recording[first]],
                "group": context.machine[first].item(),
                "condition": context.condition[first].item(),
                "label": labels[first].item(),
                "expected": expected[first].item(),
                "outcome": "unknown" if found["reason"] else outcome,
                **{key: found[key] for key in ("verdict", "nearest_class", "confidence", "reason")},
            }
        )
    return rows
