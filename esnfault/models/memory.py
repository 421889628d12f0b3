"""Recognising the windows that a model has learnt from, without keeping them."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from esnfault.nn.context import positions_of
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage

POINTS, DIRECTIONS = 32, 12
# A window is learnt by this many stretches, and looked up by more in case it was cut elsewhere.
LEARNT_PLACES, SOUGHT_PLACES = 3, 15
# A stretch is at most this part of its window. Below the least length it is the whole window.
STRETCH_PARTS, LEAST_STRETCH = 8, 32
# Another export of a window, in other units or with 16 bits, has a sketch this close to its own.
TOLERANCE = 1e-3
BATCH_SAMPLES = 2**18


class Memory(Stage):
    """Sketches of each training window: a few projections of the samples in some stretches.

    A stretch starts at the steepest step in its part of the window, which a trimmed copy has too.
    """

    sketches: Tensor  # (n, LEARNT_PLACES, DIRECTIONS + 1): the last column is the class

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted("sketches")

    def learn(self, x: Batch, labels: Tensor) -> Self:
        # Equal rows of a table of features are ordinary, so only signals are remembered.
        if isinstance(x, Signals):
            classes = labels.cpu().float()[:, None, None].expand(-1, LEARNT_PLACES, 1)
            rows = torch.cat([self._sketch(x, LEARNT_PLACES), classes], 2)
            self.sketches = torch.cat([self.sketches, rows])
        return self

    def recall(self, x: Batch) -> np.ndarray:
        """The class number under which some of each of these windows was learnt, or -1."""
        if not (isinstance(x, Signals) and len(self.sketches)):
            return np.full(len(x), -1)
        from scipy.spatial import KDTree

        known = self.sketches.flatten(0, 1).numpy()
        sought = self._sketch(x, SOUGHT_PLACES).numpy()
        nearest = KDTree(known[:, :-1]).query(sought, distance_upper_bound=TOLERANCE)[1]
        # All flat stretches look alike.
        nearest[(sought == 0).all(2)] = len(known)
        return np.r_[known[:, -1], -1].astype(int)[nearest].max(1)

    def _sketch(self, x: Signals, places: int) -> Tensor:
        points = _stretches(x, places).thinned(POINTS).cpu()
        points = points - points.mean(-1, keepdim=True)
        shapes = F.normalize(points, dim=-1, eps=torch.finfo().tiny).mean(1).float()
        directions = torch.randn(POINTS, DIRECTIONS, generator=self.generator(0)) / DIRECTIONS**0.5
        return (shapes @ directions).unflatten(0, (len(x), places))


def _stretches(x: Signals, places: int) -> Signals:
    """For each window in turn, a stretch from each of this many parts."""
    starts, lengths = (
        np.repeat(each.numpy(), places).reshape(-1, places) for each in (x.starts, x.lengths)
    )
    samples = x.samples[0].cpu().numpy()
    for members in positions_of(x.lengths.numpy()):
        length = int(x.lengths[members[0]])
        # A power of two is the same for cycles whose lengths differ slightly.
        if (span := 2 ** (length.bit_length() - 1) // STRETCH_PARTS) < LEAST_STRETCH:
            continue
        searched = (length - span) // SOUGHT_PLACES * SOUGHT_PLACES
        windows = sliding_window_view(samples, searched + 1)
        for some in np.array_split(
            members, math.ceil(len(members) / max(BATCH_SAMPLES // length, 1))
        ):
            steps = np.abs(np.diff(windows[starts[some, 0]])).reshape(len(some), places, -1)
            starts[some] += steps.argmax(2) + np.arange(places) * steps.shape[2]
        lengths[members] = span
    return replace(
        x, starts=torch.from_numpy(starts.ravel()), lengths=torch.from_numpy(lengths.ravel())
    )
