"""Recognising the windows that a model has learnt from, without keeping them."""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage

POINTS, DIRECTIONS = 128, 8
# Another export of a window, in other units or with 16 bits, has a sketch this close to its own.
TOLERANCE = 1e-3


class Memory(Stage):
    """A sketch of each training window: a few projections of samples spread over its length."""

    sketches: Tensor  # (n, DIRECTIONS + 1): the last column is the class

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted("sketches")

    def learn(self, x: Batch, labels: Tensor) -> Self:
        # Equal rows of a table of features are ordinary, so only signals are remembered.
        if isinstance(x, Signals):
            self.sketches = torch.cat(
                [self.sketches, torch.cat([self._sketch(x), labels.cpu().float()[:, None]], 1)]
            )
        return self

    def recall(self, x: Batch) -> np.ndarray:
        """The class number under which each of these windows was learnt, or -1."""
        if not (isinstance(x, Signals) and len(self.sketches)):
            return np.full(len(x), -1)
        from scipy.spatial import KDTree

        known = self.sketches.numpy()
        nearest = KDTree(known[:, :-1]).query(self._sketch(x), distance_upper_bound=TOLERANCE)[1]
        return np.r_[known[:, -1], -1].astype(int)[nearest]

    def _sketch(self, x: Signals) -> Tensor:
        points = x.thinned(POINTS).cpu()
        points = points - points.mean(-1, keepdim=True)
        shapes = F.normalize(points, dim=-1, eps=torch.finfo().tiny).mean(1).float()
        directions = torch.randn(POINTS, DIRECTIONS, generator=self.generator(0)) / DIRECTIONS**0.5
        return shapes @ directions
