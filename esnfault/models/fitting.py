"""Fitting a named model. The command line and the estimator both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from esnfault.data.dataset import Origins, numbered
from esnfault.data.preprocessing import Preprocessing
from esnfault.errors import require
from esnfault.models.model import DETECTOR, Model, checked_classes
from esnfault.models.recipes import build_detector, build_pipeline, model_settings
from esnfault.models.search import SearchSettings, fit_with_search, search_space
from esnfault.nn import detector
from esnfault.nn.novelty import Novelty
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training


@dataclass(frozen=True)
class Plan:
    """Which model to fit, and how."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    input: str = "signals"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    search: SearchSettings = field(default_factory=SearchSettings)

    def pipeline(self) -> Pipeline:
        return build_pipeline(self.name, self.settings, self.seed, self.input).to(self.device)

    def searches(self) -> bool:
        """False also for a model with nothing to tune, so that one sweep can search all models."""
        return self.search.name != "none" and bool(search_space(self.all_settings()))

    def needs_validation(self) -> bool:
        return self.searches() or any(stage.needs_validation for stage in self.pipeline())

    def all_settings(self) -> dict[str, Any]:
        return model_settings(self.name, self.settings)


class Examples(NamedTuple):
    """Training data. `origins.label` holds positions in `classes`."""

    x: Batch
    origins: Origins
    classes: list[Any]
    healthy: Any
    preprocessing: Preprocessing | None
    name: str = ""


def fit_model(
    plan: Plan, examples: Examples, training: Training, more_to_come: bool = False
) -> tuple[Model, dict[str, Any] | None]:
    """The fitted model, and how the search went if there was one.

    The healthy class alone gives a detector. With `more_to_come`, a model that fits nothing ahead
    of its readout may start from any one class.
    """
    pipeline, examples = plan.pipeline(), examples._replace(x=examples.x.to(plan.device))
    present, numbers = np.unique(examples.origins.label, return_inverse=True)
    classes = checked_classes([examples.classes[label] for label in present])
    labels, training = torch.from_numpy(numbers), _informed(training, examples.origins)
    name, outcome = plan.name, None
    can_wait = more_to_come and not any(stage.learns() for stage in list(pipeline)[:-1])
    if len(classes) == 1 and not can_wait:
        require(
            classes[0] == examples.healthy and plan.input == "signals",
            f"the training data has only one class, {classes[0]}: a classifier needs two or more. "
            "If these are recordings of a healthy machine, name the class as the healthy one "
            "(data.healthy) to get a detector",
        )
        name, classes = DETECTOR, list(detector.CLASSES)
        pipeline = build_detector(plan.all_settings()).to(plan.device)
    if name != DETECTOR and plan.searches():
        pipeline, outcome = fit_with_search(
            pipeline, examples.x, labels, training, plan.all_settings(), plan.search, plan.seed
        )
    else:
        pipeline.fit(examples.x, labels, training)
    return _assembled(name, int(plan.seed), pipeline, classes, examples, labels, training), outcome


def refit_model(model: Model, examples: Examples, training: Training) -> Model:
    """`model` fitted anew on other examples, with the settings and epochs that it arrived at."""
    labels = model.numbers(np.array(examples.classes)[examples.origins.label])
    training = _informed(training, examples.origins)
    examples = examples._replace(x=examples.x.to(model.pipeline.device))
    pipeline = Pipeline(stage.for_refit() for stage in model.pipeline).to(model.pipeline.device)
    pipeline.fit(examples.x, labels, training)
    return _assembled(model.name, model.seed, pipeline, model.classes, examples, labels, training)


def _informed(training: Training, origins: Origins) -> Training:
    """With groups and conditions, where the data has any to tell apart."""
    groups, conditions = numbered(origins.group), numbered(origins.condition)
    return replace(
        training,
        groups=torch.from_numpy(groups) if groups.max() + 1 < len(groups) else None,
        conditions=torch.from_numpy(conditions) if conditions.any() else None,
    )


def _assembled(
    name: str,
    seed: int,
    pipeline: Pipeline,
    classes: list[Any],
    examples: Examples,
    labels: torch.Tensor,
    training: Training,
) -> Model:
    x, novelty = examples.x, None
    if isinstance(x, Signals):
        novelty = Novelty().to(pipeline.device).fit(x, labels, training)
    width = x.channels if isinstance(x, Signals) else x.shape[1]
    return Model(
        name,
        pipeline.eval(),
        classes,
        examples.healthy,
        width,
        examples.preprocessing,
        novelty,
        seed,
        examples.name,
    )
