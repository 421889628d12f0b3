"""The scikit-learn estimator."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted, validate_data

from esnfault import checks
from esnfault.data.dataset import Dataset
from esnfault.data.labels import healthy_class
from esnfault.data.preprocessing import Preprocessing
from esnfault.data.quality import require_no_glitch_in
from esnfault.data.splits import validation_mask
from esnfault.devices import resolve_device
from esnfault.errors import EsnfaultError, require
from esnfault.io import Recording
from esnfault.models.fitting import Plan, fit_model
from esnfault.models.inputs import (
    as_batch,
    as_context,
    as_labels,
    as_recording,
    clipped_shares,
    sklearn_errors,
)
from esnfault.models.judge import MIN_CONFIDENCE
from esnfault.models.model import Model
from esnfault.models.recipes import DEFAULT_MODEL, RECIPES, changed_settings
from esnfault.models.search import SearchSettings
from esnfault.models.storage import load_model, save_model
from esnfault.nn.context import Context
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training

# A fit looks for clipping in at most this many items.
CLIPPING_SAMPLE = 128
# What scikit-learn's metadata routing passes on without being asked. It takes `x` for metadata.
TO_PREDICT = {"x": UNUSED, "rpm": True, "cylinders": True}
TO_FIT = TO_PREDICT | {"groups": True, "conditions": True}


class FaultClassifier(ClassifierMixin, BaseEstimator):
    """Any of the named models, fitted on arrays or tensors.

    `x` is (n, time), (n, channels, time) or a list of cycles of unequal length. Fitted on the
    healthy class alone, it becomes a detector whose classes are `normal` and `abnormal`.
    Wherever a method takes `rpm` or `cylinders`, it is one number, or one for each item.

    Args:
        model: a name that `esnfault train model=...` takes.
        seed: fixes every random draw.
        sample_rate: of `x`, in Hz. With it, `esnfault predict` can resample files for this model.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        input: `signals`, or `features` for a ready (n, features) table.
        settings: changes to the model's settings, such as `{"units": 7}`. `set_params` also takes
            one at a time, as `settings__units=7`.
        search: `none`, `imvo`, `mvo` or `random`. Its budget is the `search_budget` setting.
        healthy: the healthy class, by default one with a usual name such as `normal`.

    Attributes:
        classes_: the sorted labels, in the order of `predict_proba`'s columns.
        model_: the fitted model; `model_.pipeline` is a torch module.
        search_: the chosen settings and the search's progress, or None.
    """

    model_: Model
    __metadata_request__fit = __metadata_request__partial_fit = TO_FIT
    __metadata_request__predict = __metadata_request__predict_proba = TO_PREDICT
    __metadata_request__score = TO_PREDICT

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        seed: int = 0,
        *,
        sample_rate: float | None = None,
        device: str | torch.device = "auto",
        input: str = "signals",
        settings: dict[str, Any] | None = None,
        search: str | None = "none",
        healthy: Any = None,
    ) -> None:
        self.model = model
        self.seed = seed
        self.sample_rate = sample_rate
        self.device = device
        self.input = input
        self.settings = settings
        self.search = search
        self.healthy = healthy

    def fit(
        self,
        x: Any,
        y: Any,
        groups: Any = None,
        conditions: Any = None,
        rpm: Any = None,
        cylinders: Any = None,
    ) -> Self:
        """`groups` names each item's recording and `conditions` its speed and load, so that the
        validation data inside the fit shares no recording with the rest."""
        return self._fit(x, self._dataset(x, y, groups, conditions, rpm, cylinders), False)

    def partial_fit(
        self,
        x: Any,
        y: Any,
        classes: Any = None,
        groups: Any = None,
        conditions: Any = None,
        rpm: Any = None,
        cylinders: Any = None,
    ) -> Self:
        """Add examples, also of new classes. A failure leaves the model as it was.

        `classes` is scikit-learn's list of those to come. It is not needed, but keeps a first
        call with healthy data alone from making a detector.
        """
        known = groups, conditions, rpm, cylinders
        if hasattr(self, "model_"):
            self._check_columns(x)
            return self._adopt(self._placed().updated(self._dataset(x, y, *known)))
        self._fit(x, self._dataset(x, y, *known), more_to_come=True)
        if self.model_.judge.is_detector and classes is not None and len(classes) > 1:
            del self.model_
            raise EsnfaultError(
                f"{self.model} shapes its features on the first call, which therefore needs "
                "two classes or more; only ss_elm can start from one"
            )
        return self

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.model_.classes)

    def predict(self, x: Any, rpm: Any = None, cylinders: Any = None) -> np.ndarray:
        """The likeliest class of each item, however unfamiliar the item is; see `verdict`."""
        model = self._placed()
        logits = model.logits(*self._items(x, rpm, cylinders))
        return np.array(model.classes)[logits.argmax(1).numpy()]

    def predict_proba(self, x: Any, rpm: Any = None, cylinders: Any = None) -> np.ndarray:
        model = self._placed()
        logits = model.logits(*self._items(x, rpm, cylinders))
        return logits.softmax(1).numpy()[:, np.argsort(model.classes)]

    def score(
        self, x: Any, y: Any, sample_weight: Any = None, rpm: Any = None, cylinders: Any = None
    ) -> float:
        """Accuracy. For a detector, `abnormal` is right for every label but the healthy one."""
        predicted = self.predict(x, rpm, cylinders)
        labels = self.model_.judge.expected(as_labels(y, len(predicted)))
        require(
            (labels.dtype.kind == "U") == (predicted.dtype.kind == "U"),
            f"the classes are like {predicted[0].item()!r}, but y like {labels[0].item()!r}",
        )
        return float(np.average(labels == predicted, weights=sample_weight))

    def verdict(self, x: Any, rpm: Any = None, cylinders: Any = None) -> list[dict[str, Any]]:
        """For each item: `verdict` (a class or `unknown`), `confidence`, `reason`, `nearest_class`,
        and from a detector `score`, which is above 0 for `abnormal`."""
        model = self._placed()
        batch, context = self._items(x, rpm, cylinders)
        evidence = model.assess(batch, replace(context, clipped=clipped_shares(batch)))
        return [model.judge.vote(evidence.of(slice(at, at + 1))) for at in range(len(batch))]

    def diagnose(
        self,
        path: str | os.PathLike[str] | Recording | np.ndarray | torch.Tensor,
        channel: Any = None,
        sample_rate: float | None = None,
        rpm: float | None = None,
        cylinders: int | None = None,
    ) -> dict[str, Any]:
        """The verdict on a file, as `esnfault predict --json` gives it, or on a `Recording`, or on
        a (time,) or (channels, time) array, which has the model's rate unless one is given."""
        model = self._placed()
        as_context(1, rpm=rpm, cylinders=cylinders)
        if isinstance(path, str | os.PathLike):
            return model.diagnose(path, channel, sample_rate, rpm=rpm, cylinders=cylinders)
        require(channel is None, "`channel` picks from a file: index an array yourself")
        recording = as_recording(path, sample_rate, model.recording_plan())
        return {"file": None, **model.verdict([recording], rpm, cylinders=cylinders)}

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        save_model(self.model_, path)

    def set_params(self, **params: Any) -> Self:
        prefix = "settings__"
        nested = {
            k.removeprefix(prefix): params.pop(k) for k in list(params) if k.startswith(prefix)
        }
        super().set_params(**params)
        if nested:
            self.settings = (self.settings or {}) | nested
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _placed(self) -> Model:
        # scikit-learn's own check is slow beside one window's prediction.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        device = resolve_device(self.device)
        return self.model_ if self.model_.pipeline.device == device else self.model_.to(device)

    def _items(self, x: Any, rpm: Any, cylinders: Any) -> tuple[Batch, Context]:
        self._check_columns(x)
        batch, plan = as_batch(x, self.model_.input), self.model_.preprocessing
        rate = plan.sample_rate if plan else None
        return batch, as_context(len(batch), rpm=rpm, cylinders=cylinders, sample_rate=rate)

    def _dataset(
        self, x: Any, y: Any, groups: Any, conditions: Any, rpm: Any, cylinders: Any
    ) -> Dataset[Any]:
        batch = as_batch(x, self.input)
        classes, labels = np.unique(as_labels(y, len(batch)), return_inverse=True)
        plan = self._preprocessing(batch)
        if isinstance(batch, Signals):
            require_no_glitch_in(batch, "x[{}]".format)
        rate = plan.sample_rate if plan else None
        context = as_context(len(batch), groups, conditions, rpm, cylinders, rate)
        context = replace(context, clipped=clipped_shares(batch, CLIPPING_SAMPLE))
        return Dataset(batch, context, labels, classes.tolist(), preprocessing=plan)

    def _fit(self, x: Any, data: Dataset[Any], more_to_come: bool) -> Self:
        search = SearchSettings(self.search or "none")
        device = resolve_device(self.device)
        plan = Plan(self.model, self.settings or {}, self.seed, self.input, device, search)
        training = Training()
        if plan.needs_validation():
            has_groups = len(np.unique(data.context.group)) < len(data)
            mask = validation_mask(data, "auto" if has_groups else "condition", seed=self.seed)
            training = Training(validation=torch.from_numpy(mask))
        data = replace(data, healthy=healthy_class(data.classes, self.healthy))
        model, self.search_ = fit_model(plan, data, training, more_to_come)
        names = list(getattr(x, "columns", ()))
        return self._adopt(replace(model, columns=names * all(isinstance(n, str) for n in names)))

    def _adopt(self, model: Model) -> Self:
        self.model_, plan = model, model.preprocessing
        self.n_features_in_ = plan.window if plan and model.width == 1 else model.width
        if model.columns:
            self.feature_names_in_ = np.array(model.columns, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _check_columns(self, x: Any) -> None:
        """A table must have the columns that were fitted on. Signals may have any length."""
        is_named = hasattr(x, "columns") and self.model_.columns
        if is_named or (self.model_.input == "features" and getattr(x, "ndim", 0) == 2):
            with sklearn_errors():
                validate_data(self, x, reset=False, skip_check_array=True)

    def _preprocessing(self, batch: Batch) -> Preprocessing | None:
        """How `esnfault predict` is to cut files for this model."""
        if not isinstance(batch, Signals):
            return None
        rate = (
            None if self.sample_rate is None else checks.positive("sample_rate", self.sample_rate)
        )
        channels = tuple(str(number + 1) for number in range(batch.channels))
        return Preprocessing(
            channels, (None,) * len(channels), rate, window=int(batch.lengths.median())
        )


def load(path: str | os.PathLike[str], device: str | torch.device = "auto") -> FaultClassifier:
    """The fitted estimator in a model file, or in a run's folder."""
    model = load_model(path)
    name = model.name if model.name in RECIPES else DEFAULT_MODEL
    settings = changed_settings(name, model.pipeline, model.input)
    if model.judge.min_confidence != MIN_CONFIDENCE:
        settings["min_confidence"] = model.judge.min_confidence
    classifier = FaultClassifier(
        name,
        model.seed,
        sample_rate=model.preprocessing.sample_rate if model.preprocessing else None,
        device=device,
        input=model.input,
        settings=settings or None,
        healthy=model.judge.healthy,
    )
    classifier.search_ = None
    return classifier._adopt(model.to(resolve_device(device)))
