"""The hidden layer of an extreme learning machine."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.nn.stage import Stage, Training, as_table

MAX_HIDDEN = 16384
MORLET_FREQUENCY = 1.75


def morlet(z: Tensor) -> Tensor:
    return torch.cos(MORLET_FREQUENCY * z) * torch.exp(z.square() / -2)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"sigmoid": torch.sigmoid, "morlet": morlet}


class RandomLayer(Stage):
    """H = g(X W + b) with random W and b: (n, ...) to (n, hidden).

    `fit` only counts the features. b is uniform on [-1, 1], and W on the range that gives X W a
    variance of 1 on standardised features, so that a wide input does not saturate g.

    Args:
        activation: g. `sigmoid`, or `morlet` for cos(1.75 z) exp(-z^2 / 2).
    """

    weights: Tensor
    biases: Tensor

    def __init__(self, hidden: int = 128, activation: str = "sigmoid", seed: int = 0) -> None:
        super().__init__()
        self.hidden = checks.whole("hidden", hidden, 1, MAX_HIDDEN)
        self.activation = checks.choice("activation", activation, ACTIVATIONS)
        self.seed = checks.whole("seed", seed, 0)
        self.register_fitted("weights", "biases")

    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        x = as_table(x)
        features = x.shape[1]
        draws = torch.empty(features + 1, self.hidden)
        draws.uniform_(-1, 1, generator=self.generator(self.seed))
        self.weights = (draws[1:] * (3 / features) ** 0.5).to(x)
        self.biases = draws[0].to(x, copy=True)
        return self

    def footprint(self, x: Tensor) -> int:
        return max(super().footprint(x), self.hidden)

    def forward(self, x: Tensor) -> Tensor:
        x = self.matching(x, self.weights)
        return ACTIVATIONS[self.activation](torch.addmm(self.biases, x, self.weights))
