"""How a detector's verdicts differ from a classifier's."""

from typing import Any

import numpy as np
from torch import Tensor

from esnfault.errors import require
from esnfault.models.judge import Evidence, Judge, Verdict
from esnfault.nn import novelty
from esnfault.nn.signals import Signals


class DetectorJudge(Judge):
    """The judge of a model that has learnt from healthy recordings alone."""

    is_detector = True

    @property
    def healthy_class(self) -> Any:
        return self.classes[0]

    def expected(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels == self.healthy, *self.classes)

    def admit(self, labels: list[Any]) -> None:
        require(
            labels == [self.healthy],
            f"a detector learns from more {self.healthy} data only; with faults, train again",
        )

    def _unfamiliar(self, x: Signals) -> Tensor:
        # A running machine unlike the healthy ones is just what a detector looks for.
        reasons = super()._unfamiliar(x)
        return reasons * ((reasons == novelty.DEAD) | (reasons == novelty.QUIET))

    def _pooled(self, logits: Tensor) -> Tensor:
        return logits[logits.diff()[:, 0].median(0).indices]

    def _trust(self, windows: Evidence) -> float:
        return 1.0

    def _least_confidence(self, label: Any, choices: float) -> float:
        # Its false-alarm rate has set the threshold.
        return 0.0

    def _measures(self, logits: Tensor) -> Verdict:
        return {"score": float(logits[1] - logits[0])}
