"""The closed-form output layer."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.least_squares import Summary, choose_ridge, residual_variance, summarise
from esnfault.nn.stage import Stage, Training

# Keeps a perfect fit from giving infinite logits.
MIN_TEMPERATURE = 1e-3


class Readout(Stage):
    """Least squares from features to one-hot labels, in float64: W = (X'X + ridge I)^-1 X'Y.

    `scores` gives X W. `forward` divides that by the variance of the error expected on new data,
    which makes logits of it. `partial_fit` gives what one `fit` on all the data would at the same
    ridge, without the earlier data.

    Args:
        ridge: a number, or `auto` for the one with the least leave-one-out error. 0 is the
            pseudo-inverse (Eq. 6).
        bias: add a constant feature, too large for the ridge to shrink.
    """

    weights: Tensor
    temperature: Tensor
    fitted_ridge: Tensor
    constant: Tensor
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
        x = x.flatten(1)
        return torch.cat([x, self.constant.to(x).expand(len(x), 1)], 1) if self.bias else x

    @torch.no_grad()
    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        targets = one_hot(labels, x)
        self.constant = x.flatten(1).norm(dim=1).mean()
        x = self.design(x)
        summary = summarise(x, targets, exact=self.ridge == 0)
        require(len(summary.rows), "the training data has no features: every signal is flat")
        ridge = choose_ridge(x, targets, summary) if self.ridge == "auto" else float(self.ridge)
        return self._solve(summary, ridge, len(x))

    @torch.no_grad()
    def partial_fit(self, x: Tensor, labels: Tensor) -> Self:
        """Add examples, also of classes numbered beyond those seen. The ridge stays as it is."""
        if not self.weights.numel():
            return self.fit(x, labels)
        rows, earlier = self.summary
        targets = one_hot(labels, x, earlier.shape[1])
        earlier = F.pad(earlier, (0, targets.shape[1] - earlier.shape[1]))
        stacked = torch.cat([rows, self.design(x)]), torch.cat([earlier, targets])
        summary = summarise(*stacked, exact=self.ridge == 0)
        return self._solve(summary, float(self.fitted_ridge), int(self.count) + len(x))

    def _solve(self, summary: Summary, ridge: float, count: int) -> Self:
        classes = summary.targets.shape[1]
        # One-hot errors sum to zero, so they spread over one dimension fewer than the classes.
        variance = residual_variance(summary, ridge, count, count) / max(classes - 1, 1)
        self.weights = summary.weights(ridge)
        self.temperature = variance.nan_to_num(1.0).clamp(MIN_TEMPERATURE, 1.0)
        self.fitted_ridge = variance.new_tensor(ridge)
        self.count = torch.tensor(count, device=variance.device)
        self.summary_rows, self.summary_targets = summary
        return self

    def scores(self, x: Tensor) -> Tensor:
        """(n, features) to (n, classes) least-squares outputs, in float64."""
        self.require_fitted(self.weights)
        return self.design(x).double() @ self.weights.double()

    def forward(self, x: Tensor) -> Tensor:
        return (self.scores(x) / self.temperature).to(x.dtype)

    def diagnostics(self) -> dict[str, Any]:
        return {"ridge": float(self.fitted_ridge)}


def one_hot(labels: Tensor | None, x: Tensor, at_least: int = 0) -> Tensor:
    labels = torch.as_tensor([] if labels is None else labels, device=x.device)
    require(
        labels.shape == (len(x),) and not labels.is_floating_point() and labels.min() >= 0,
        f"the readout needs one class number, from 0, for each of its {len(x)} examples",
    )
    return F.one_hot(labels.long(), max(int(labels.max()) + 1, at_least)).double()
