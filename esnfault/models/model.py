"""A fitted model: its pipeline, its classes, and how its recordings are prepared."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from esnfault import limits
from esnfault.data.dataset import healthy_class, name_key
from esnfault.data.preprocessing import Preprocessing
from esnfault.errors import require
from esnfault.nn.novelty import DEAD, Novelty
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals

DETECTOR = "detector"


class Assessment(NamedTuple):
    """What a model makes of each of n items, on the CPU."""

    logits: Tensor  # (n, classes)
    reasons: Tensor  # (n,): 0 where the item is familiar, else a position in `novelty.REASONS`


@dataclass(frozen=True)
class Model:
    name: str
    pipeline: Pipeline
    classes: list[Any]  # in the order of the pipeline's outputs
    healthy: Any
    width: int  # channels of a signal, or columns of a table of features
    preprocessing: Preprocessing | None  # None for a table of features
    novelty: Novelty | None
    seed: int
    trained_on: str

    @property
    def input(self) -> str:
        return "features" if self.preprocessing is None else "signals"

    @property
    def is_detector(self) -> bool:
        return self.name == DETECTOR

    @property
    def healthy_class(self) -> Any:
        """The one of `classes` that means no fault, or None."""
        if self.is_detector:
            return self.classes[0]
        return self.healthy if self.healthy in self.classes else None

    def to(self, device: torch.device) -> Self:
        self.pipeline.to(device)
        if self.novelty:
            self.novelty.to(device)
        return self

    @torch.inference_mode()
    def logits(self, x: Batch) -> Tensor:
        return self.pipeline.logits(self._checked(x)).double().cpu()

    @torch.inference_mode()
    def assess(self, x: Batch) -> Assessment:
        x = self._checked(x)
        logits = self.logits(x)
        if not (self.novelty and isinstance(x, Signals)):
            return Assessment(logits, torch.zeros(len(x), dtype=torch.long))
        reasons = self.novelty.assess(x)[1].cpu()
        # To a detector, a live signal unlike the healthy ones is just what it looks for.
        return Assessment(logits, reasons * (reasons == DEAD) if self.is_detector else reasons)

    def numbers(self, labels: np.ndarray) -> Tensor:
        """The output that is right for each label. For a detector, any fault is `abnormal`."""
        if self.is_detector:
            return torch.from_numpy(labels != self.healthy).long()
        distinct, inverse = np.unique(labels, return_inverse=True)
        return torch.tensor([self.classes.index(label) for label in distinct.tolist()])[inverse]

    @torch.no_grad()
    def updated(self, x: Batch, labels: np.ndarray) -> Self:
        """A model that has also learnt these examples. Stages ahead of the last stay frozen."""
        self.require_updatable()
        *ahead, last = self.pipeline
        classes = self._with_classes(np.unique(labels).tolist())
        healthy = healthy_class(classes) if self.healthy is None else self.healthy
        grown = replace(self, classes=classes, healthy=healthy)
        numbers = grown.numbers(labels)
        x = self._checked(x)
        features = self.pipeline.part(None, -1).transform(x)
        learner: Any = copy.deepcopy(last)
        learner.partial_fit(features, numbers)
        novelty = copy.deepcopy(self.novelty)
        if novelty and isinstance(x, Signals):
            novelty.partial_fit(x, numbers)
        pipeline = Pipeline([*ahead, learner]).to(self.pipeline.device)
        return replace(grown, pipeline=pipeline, novelty=novelty)

    def require_updatable(self) -> None:
        require(
            hasattr(self.pipeline.stages[-1], "partial_fit"),
            f"{self.name} is trained by back-propagation and cannot be updated: train it again on "
            "all the data, or use a model with a closed-form readout",
        )

    def _with_classes(self, labels: list[Any]) -> list[Any]:
        if self.is_detector:
            require(
                labels == [self.healthy],
                f"a detector learns from more {self.healthy} data only; with faults, train again",
            )
            return self.classes
        classes = self.classes + [label for label in labels if label not in self.classes]
        require(
            len({isinstance(label, str) for label in classes}) == 1,
            f"the model's classes are like {classes[0]!r}, but the new labels like {classes[-1]!r}",
        )
        return checked_classes(classes)

    def _checked(self, x: Batch) -> Batch:
        width, kind = (
            (x.channels, "channels") if isinstance(x, Signals) else (x.shape[1], "features")
        )
        require(
            width == self.width, f"the data has {width} {kind}, but the model takes {self.width}"
        )
        return x.to(self.pipeline.device)


def checked_classes(classes: list[Any]) -> list[Any]:
    require(
        len(classes) <= limits.MAX_CLASSES,
        f"{len(classes)} classes are above the limit of {limits.MAX_CLASSES}",
    )
    first: dict[str, Any] = {}
    for label in classes:
        other = first.setdefault(name_key(label), label)
        require(
            other == label, f"the labels {other!r} and {label!r} differ only in case or spacing"
        )
    return classes
