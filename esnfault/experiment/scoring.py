"""Scoring a model on labelled data, by recording and by window."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from esnfault.data.dataset import Dataset
from esnfault.data.splits import conditions_in
from esnfault.devices import clock
from esnfault.experiment import metrics
from esnfault.experiment.evaluation import Row, count_outcomes, errors_against_answers, judged
from esnfault.models.judge import Evidence
from esnfault.models.model import Model
from esnfault.nn.context import positions_of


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
        "errors_against_answers": errors_against_answers(recordings),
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


def _recordings(model: Model, test: Dataset, evidence: Evidence) -> list[Row]:
    context, labels = test.context, test.label_names
    firsts = [positions[0] for positions in positions_of(context.recording)]
    expected = model.judge.expected(labels)
    return [
        judged(
            test.recordings[context.recording[at]],
            labels[at].item(),
            expected[at].item(),
            verdict,
            group=context.machine[at].item(),
            condition=context.condition[at].item(),
        )
        for at, verdict in zip(firsts, model.verdicts(test, evidence), strict=True)
    ]
