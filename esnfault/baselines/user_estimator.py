"""A user's own estimator, such as one of aeon or scikit-learn, as a model's last stage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from esnfault.errors import EsnfaultError, require
from esnfault.nn.stage import Stage, Training

# Keeps the logit of a class that the estimator rules out finite.
LEAST_PROBABILITY = 1e-9


class UserEstimator(Stage):
    """`FixedLength`'s (n, channels, length) to logits, through anything with `fit` and `predict`.

    It learns class numbers from 0. Without `predict_proba`, each prediction counts as certain.

    Args:
        make: gives the unfitted estimator when called without arguments.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        super().__init__()
        self.make = make
        estimator = make()
        require(
            hasattr(estimator, "fit") and hasattr(estimator, "predict"),
            f"the estimator {type(estimator).__name__} must have fit and predict",
        )
        # In a tuple, one that is itself a torch module stays out of the `state_dict`.
        self.held: tuple[Any] = (estimator,)
        self.learnt = np.empty(0, int)

    def with_settings(self, changes: dict[str, Any]) -> Self:
        return type(self)(self.make)

    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        assert labels is not None
        with self._failing_to("fit", x) as estimator:
            estimator.fit(x.numpy(force=True), labels.numpy(force=True))
        self.learnt = np.unique(labels.numpy(force=True))
        return self

    def forward(self, x: Tensor) -> Tensor:
        require(len(self.learnt), "the estimator is not fitted: call fit first")
        probabilities = np.zeros((len(x), self.learnt.max() + 1))
        with self._failing_to("predict", x) as estimator:
            if callable(getattr(estimator, "predict_proba", None)):
                columns = np.asarray(getattr(estimator, "classes_", self.learnt), int)
                probabilities[:, columns] = estimator.predict_proba(x.numpy(force=True))
            else:
                predicted = np.reshape(estimator.predict(x.numpy(force=True)), len(x))
                require(np.isin(predicted, self.learnt).all(), "it gives classes it was not taught")
                probabilities[np.arange(len(x)), predicted.astype(int)] = 1
        return torch.from_numpy(probabilities).clamp_min(LEAST_PROBABILITY).log().to(x)

    @contextmanager
    def _failing_to(self, verb: str, x: Tensor) -> Iterator[Any]:
        try:
            yield self.held[0]
        except MemoryError:
            raise
        except Exception as error:
            raise EsnfaultError(
                f"the estimator {type(self.held[0]).__name__} fails to {verb} on "
                f"(n, channels, time) = {tuple(x.shape)}: {error}"
            ) from error
