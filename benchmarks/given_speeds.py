"""Accuracy and calibration on the two new-speed tasks, when the model is told the speed."""

import numpy as np

from benchmarks.tasks import load_task
from benchmarks.timing import machine, markdown_table
from esnfault.data.dataset import Dataset
from esnfault.experiment.metrics import calibration
from esnfault.models.classifier import FaultClassifier

TASKS = ("engine-new-speed", "bearing-new-speed")


def speeds(data: Dataset) -> np.ndarray:
    """The bearings' manifest has its speeds as conditions."""
    return np.where(data.context.rpm > 0, data.context.rpm, data.context.condition.astype(float))


def main() -> None:
    rows = []
    for task in TASKS:
        train, test = load_task(task)
        model = FaultClassifier(sample_rate=train.context.sample_rate[0], device="cpu")
        model.fit(train.signals.padded(), train.labels, rpm=speeds(train))
        probabilities = model.predict_proba(test.signals.padded(), rpm=speeds(test))
        correct = probabilities.argmax(1) == test.labels
        error = calibration(probabilities.max(1), correct)["expected_error"]
        rows.append([task, f"{100 * correct.mean():.1f}", f"{error:.3f}"])
    print(f"{machine()}\n\n{markdown_table(('task', 'accuracy, %', 'calibration error'), rows)}")


if __name__ == "__main__":
    main()
