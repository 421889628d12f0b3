"""Fitting a named model. The command line and the estimator both come through here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from esnfault.data.dataset import Dataset
from esnfault.data.labels import checked_classes
from esnfault.data.measurement import References
from esnfault.errors import require
from esnfault.models.detector_judge import DetectorJudge
from esnfault.models.held_out import held_out_predictions
from esnfault.models.history import lesson_of
from esnfault.models.judge import Judge
from esnfault.models.memory import Memory
from esnfault.models.model import Model
from esnfault.models.recipes import build_detector, build_pipeline, model_settings
from esnfault.models.search import SearchSettings, fit_with_search, search_space
from esnfault.nn import detector
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training

DETECTOR = "detector"


@dataclass(frozen=True)
class Plan:
    """Which model to fit, and how."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    input: str = "signals"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    search: SearchSettings = field(default_factory=SearchSettings)
    make: Callable[..., Any] | None = None  # gives a user's own estimator or network

    def pipeline(self) -> Pipeline:
        pipeline = build_pipeline(self.name, self.settings, self.seed, self.input, self.make)
        return pipeline.to(self.device)

    def searches(self) -> bool:
        """False also for a model with nothing to tune, so that one sweep can search all models."""
        return self.search.name != "none" and bool(search_space(self.all_settings()))

    def needs_validation(self) -> bool:
        return self.searches() or self.is_network()

    def is_network(self) -> bool:
        return any(stage.needs_validation for stage in self.pipeline())

    def all_settings(self) -> dict[str, Any]:
        return model_settings(self.name, self.settings)


def fit_model(
    plan: Plan, data: Dataset[Any], training: Training, more_to_come: bool = False
) -> tuple[Model, dict[str, Any] | None]:
    """The fitted model, and how the search went if there was one.

    The healthy class alone gives a detector. With `more_to_come`, a model that fits nothing ahead
    of its readout may start from any one class.
    """
    pipeline, name, outcome = plan.pipeline(), plan.name, None
    data, training = _learnable(data, training, plan.device)
    classes = checked_classes([data.classes[label] for label in np.unique(data.labels)])
    least = plan.all_settings()["min_confidence"]
    judge = Judge(classes, data.healthy, least)
    can_wait = more_to_come and not any(stage.learns() for stage in list(pipeline)[:-1])
    if len(classes) == 1 and not can_wait:
        require(
            classes[0] == data.healthy and plan.input == "signals",
            f"the training data has only one class, {classes[0]}: a classifier needs two or more. "
            "If these are recordings of a healthy machine, name the class as the healthy one "
            "(data.healthy) to get a detector",
        )
        name, judge = DETECTOR, DetectorJudge(list(detector.CLASSES), data.healthy, least)
        pipeline = build_detector(plan.all_settings()).to(plan.device)
        plan = replace(plan, search=SearchSettings())
    labels = judge.numbers(data.label_names)
    if plan.searches():
        pipeline, outcome = fit_with_search(
            pipeline, data.signals, labels, training, plan.all_settings(), plan.search, plan.seed
        )
        features = pipeline.part(None, -1).transform(data.signals, data.context)
    else:
        features = _fitted_features(pipeline, data, labels, training)
    return _assembled(name, int(plan.seed), pipeline, judge, data, features, labels), outcome


def refit_model(model: Model, data: Dataset, training: Training) -> Model:
    """`model` fitted anew on other data, with the settings and epochs that it arrived at."""
    device = model.pipeline.device
    data, training = _learnable(data, replace(training, is_aside=True), device)
    judge = type(model.judge)(**model.judge.settings())
    labels = judge.numbers(data.label_names)
    pipeline = Pipeline(stage.for_refit() for stage in model.pipeline).to(device)
    features = _fitted_features(pipeline, data, labels, training)
    return _assembled(model.name, model.seed, pipeline, judge, data, features, labels)


def _fitted_features(
    pipeline: Pipeline, data: Dataset[Any], labels: torch.Tensor, training: Training
) -> Batch:
    """Fit the pipeline, and give what its last stage has learnt from."""
    features = pipeline.part(None, -1).fit_transform(data.signals, labels, training)
    pipeline.part(-1, None).fit(features, labels, training)
    return features


def _learnable(
    data: Dataset[Any], training: Training, device: torch.device
) -> tuple[Dataset[Any], Training]:
    """The data on the device, without the windows in which the machine or a sensor was off."""
    data = replace(data, signals=data.signals.to(device))
    if not (is_kept := data.is_learnable()).all():
        validation = None if training.validation is None else training.validation[is_kept]
        data, training = data[is_kept], replace(training, validation=validation)
    return data, replace(training, context=data.context)


def _assembled(
    name: str,
    seed: int,
    pipeline: Pipeline,
    judge: Judge,
    data: Dataset[Any],
    features: Batch,
    labels: torch.Tensor,
) -> Model:
    x, head, held_out = data.signals, list(pipeline)[-1], None
    if isinstance(features, torch.Tensor):
        held_out = held_out_predictions(head, features, labels, data.context)
    return Model(
        name,
        data.preprocessing,
        pipeline.eval(),
        judge.to(pipeline.device).learn(x, features, labels, data.context, held_out),
        Memory().learn(x, labels),
        References().learn(data.own_profiles()),
        x.channels if isinstance(x, Signals) else x.shape[1],
        seed,
        [lesson_of(data)],
    ).verified(x, data.context)
