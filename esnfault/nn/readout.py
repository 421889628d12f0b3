"""The closed-form output layer."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.calibration import fit_sharpness
from esnfault.functional.chunking import in_chunks, items_per_chunk
from esnfault.functional.least_squares import (
    Summary,
    choose_ridge,
    residual_variance,
    summarise,
    true_precision,
)
from esnfault.nn.stage import Stage, Training, as_table

# Keeps a perfect fit from giving infinite logits.
MIN_TEMPERATURE = 0.02
# The ridge and the temperature are judged on at most this many examples, each left out in turn.
HELD_OUT = 2048
# Below this share of the trace of X'X, a ridge no longer hides the rounding in it.
TINY_RIDGE = 1e-10


class Readout(Stage):
    """Least squares from features to one-hot labels, in float64: W = (X'X + ridge I)^-1 X'Y.

    `scores` gives X W, and `forward` divides that by a temperature to make logits. The temperature
    is calibrated on leave-one-out predictions, or with a fixed ridge is the error variance expected
    on new data. `partial_fit` needs no earlier data, and gives the weights that one `fit` on all
    the data would at the same ridge.

    Args:
        ridge: a number, or `auto` for the one with the least leave-one-out error. 0 is the
            pseudo-inverse (Eq. 6), at the rank that the features' precision can show.
        bias: add a constant feature, too large for the ridge to shrink.
    """

    weights: Tensor
    temperature: Tensor
    fitted_ridge: Tensor
    constant: Tensor  # its type is the coarsest precision of the features seen
    count: Tensor
    summary_rows: Tensor
    summary_targets: Tensor

    def __init__(self, ridge: float | str = "auto", bias: bool = False) -> None:
        super().__init__()
        self.ridge = ridge if ridge == "auto" else checks.number("ridge (unless auto)", ridge)
        self.bias = checks.flag("bias", bias)
        self.register_fitted("weights", "temperature", "fitted_ridge", "constant", "count")
        self.register_fitted("summary_rows", "summary_targets")

    @property
    def summary(self) -> Summary:
        return Summary(self.summary_rows.double(), self.summary_targets.double())

    def design(self, x: Tensor) -> Tensor:
        """The features as the regression sees them."""
        x = as_table(x)
        return torch.cat([x, self.constant.to(x).expand(x.shape[0], 1)], 1) if self.bias else x

    @torch.no_grad()
    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        x = as_table(x)
        targets = one_hot(labels, x)
        self.constant = x.norm(dim=1).mean().to(true_precision(x))
        x = self.design(x)
        summary = self._summarise(x, targets, len(x))
        require(len(summary.rows), "the training data has no features: every signal is flat")
        if self.ridge != "auto":
            return self._solve(summary, float(self.ridge), len(x))
        held = torch.randperm(len(x), generator=self.generator(0))[:HELD_OUT]
        ridge, predictions = choose_ridge(x[held], targets[held], summary)
        self.temperature = 1 / fit_sharpness(predictions, targets[held].argmax(1))
        return self._solve(summary, ridge, len(x))

    @torch.no_grad()
    def partial_fit(self, x: Tensor, labels: Tensor, training: Training | None = None) -> Self:
        """Add examples, also of classes numbered beyond those seen. The ridge stays as it is."""
        if not self.weights.numel():
            return self.fit(x, labels)
        rows, earlier = self.summary
        precision = true_precision(as_table(x))
        x = self.matching(self.design(x), rows.T)
        targets = one_hot(labels, x, earlier.shape[1])
        earlier = F.pad(earlier, (0, targets.shape[1] - earlier.shape[1]))
        if precision.itemsize < self.constant.itemsize:
            self.constant = self.constant.to(precision)
        count = int(self.count) + len(x)
        summary = self._summarise(torch.cat([rows, x]), torch.cat([earlier, targets]), count)
        return self._solve(summary, float(self.fitted_ridge), count)

    def _summarise(self, x: Tensor, targets: Tensor, count: int) -> Summary:
        exact = self.ridge != "auto" and float(self.ridge) <= TINY_RIDGE * float(x.norm()) ** 2
        return summarise(x, targets, exact).above_rounding(self.constant.dtype, count)

    def _solve(self, summary: Summary, ridge: float, count: int) -> Self:
        self.weights = summary.weights(ridge)
        if self.ridge != "auto":
            # One-hot errors sum to zero, so they spread over one dimension fewer than the classes.
            dimensions = max(summary.targets.shape[1] - 1, 1)
            variance = residual_variance(summary, ridge, count, count) / dimensions
            self.temperature = variance.nan_to_num(1.0).clamp(MIN_TEMPERATURE, 1.0)
        self.fitted_ridge = self.weights.new_tensor(ridge)
        self.count = torch.tensor(count, device=self.weights.device)
        self.summary_rows, self.summary_targets = summary
        return self

    def scores(self, x: Tensor) -> Tensor:
        """(n, features) to (n, classes) least-squares outputs, in float64."""
        self.require_fitted(self.weights)
        weights = self.weights.double()
        # A float64 copy of a whole large table would take longer than the product.
        size = items_per_chunk(2 * len(weights), weights.device)
        return in_chunks(lambda rows: self.matching(rows, weights) @ weights, size, self.design(x))

    def forward(self, x: Tensor) -> Tensor:
        return (self.scores(x) / self.temperature).to(as_table(x).dtype)

    def diagnostics(self) -> dict[str, Any]:
        return {"ridge": float(self.fitted_ridge)}


def one_hot(labels: Tensor | None, x: Tensor, at_least: int = 0) -> Tensor:
    labels = torch.as_tensor([] if labels is None else labels, device=x.device)
    require(
        labels.shape == (len(x),) and not labels.is_floating_point() and labels.min() >= 0,
        f"the readout needs one class number, from 0, for each of its {len(x)} examples",
    )
    return F.one_hot(labels.long(), max(int(labels.max()) + 1, at_least)).double()
