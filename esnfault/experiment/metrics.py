"""Scores of a test set, as JSON values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, f1_score

CONFIDENCE_BINS = 10


def classification_metrics(
    probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[Any], healthy: int | None
) -> dict[str, Any]:
    """`confusion[i][j]` counts windows of class i called class j. A rate with no cases is None."""
    predicted = probabilities.argmax(1)
    confusion = confusion_matrix(labels, predicted, labels=range(len(classes)))
    right, actual, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    missed = false_alarms = None
    if healthy is not None:
        missed = _share(called[healthy] - right[healthy], len(labels) - actual[healthy])
        false_alarms = _share(actual[healthy] - right[healthy], actual[healthy])
    return {
        "accuracy": _share(right.sum(), len(labels)),
        "macro_f1": float(f1_score(labels, predicted, average="macro")),
        "missed_fault_rate": missed,
        "false_alarm_rate": false_alarms,
        "classes": list(classes),
        "recall": [_share(*pair) for pair in zip(right, actual, strict=True)],
        "confusion": confusion.tolist(),
        "calibration": calibration(probabilities.max(1), predicted == labels),
    }


def calibration(confidence: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    """The reliability curve over equal bins of confidence, and the expected calibration error."""
    place = np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    counts, claimed, achieved = (np.bincount(place, each) for each in (None, confidence, correct))
    filled = counts > 0
    return {
        "expected_error": float(np.abs(claimed - achieved).sum() / len(correct)),
        "confidence": (claimed[filled] / counts[filled]).tolist(),
        "accuracy": (achieved[filled] / counts[filled]).tolist(),
        "windows": counts[filled].tolist(),
    }


def accuracy_by(
    names: Sequence[str], keys: np.ndarray, correct: np.ndarray
) -> list[dict[str, Any]]:
    return [
        {"condition": name, "accuracy": float(part.mean()), "windows": len(part)}
        for name in names
        if len(part := correct[keys == name])
    ]


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
