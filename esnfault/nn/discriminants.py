"""The members of the default model's committee that go by distances."""

import copy

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.discriminant import (
    FAR,
    Cells,
    Metrics,
    cell_distances,
    class_distances,
    fit_metrics,
    is_present,
    squared_distances,
)
from esnfault.functional.folds import together
from esnfault.functional.speed_overlap import speed_counts, speed_overlaps
from esnfault.nn.machine_views import MACHINE_VIEWS
from esnfault.nn.stage import Stage
from esnfault.nn.trials import Origins

# Views in which a machine's speed leaves little trace, as they hold only lines, by order.
SPEED_FREE = ("orders", "impacts", "cycle", "firing", "imbalance")
# A class's gap is its distance beyond the nearest class's, in this share of that distance. So a
# view in which a window is far from every class has little to say. Distances below 2 are all near.
GAP_UNIT, LEAST_DISTANCE = 0.1, 2.0
WIDE_GAP = 30.0
MOST_CELLS = 512
# No trend is followed to a speed whose logarithm is further than this from the usual one.
FARTHEST_TREND = 1.5


class Discriminants(Stage):
    """Two members for each view of `MachineViews`: by the class's mean, and by its nearest cell."""

    used: Tensor  # the views that the training data has, counted back from the last
    usual_rpm: Tensor
    speed_counts: Tensor
    overlaps: Tensor
    is_speed_free: Tensor  # for each used view

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted(*Discriminants.__annotations__, *Cells._fields, *Metrics._fields)

    def learn(self, x: Tensor, origins: Origins, classes: int) -> None:
        is_used = is_present(x).any(0)
        is_used[: -len(MACHINE_VIEWS)] = True
        self.used = is_used.nonzero()[:, 0] - x.shape[1]
        self.is_speed_free = x.new_tensor([name in SPEED_FREE for name in self.names()])
        self.usual_rpm = origins.rpm.log().nanmean().exp().nan_to_num(0).to(x)
        self._count_speeds(origins, x.new_zeros(0, 1), classes)
        self._keep(self._cells(x, origins))

    def add(self, x: Tensor, origins: Origins, classes: int) -> None:
        self._count_speeds(origins, self.speed_counts, classes)
        cells = self._state(Cells).joined(self._cells(x, origins))
        each = together(cells.labels, torch.arange(len(cells.labels), device=x.device))
        self._keep(cells.merged(_fewer(each, cells.labels)))

    def refitted(self, x: Tensor, origins: Origins) -> Discriminants:
        """With the same views and classes, from a part of the examples."""
        other = copy.copy(self)
        other._buffers = dict(self._buffers)
        other._keep(self._cells(x, origins))
        return other

    def names(self) -> list[str]:
        """Of the used views. Those of `MultiView` go by their number."""
        first = int(self.used[0])
        return [
            MACHINE_VIEWS[view] if view >= -len(MACHINE_VIEWS) else f"view {view - first + 1}"
            for view in self.used.tolist()
        ]

    def members(self) -> list[str]:
        return [*self.names(), *(f"{name}, by cell" for name in self.names()), "kernel"]

    def scores(self, x: Tensor, rpm: Tensor | None, kernel_logits: Tensor) -> Tensor:
        """(members, n, classes): 0 for the class that a member likes best, less for the rest."""
        views, cells, metrics = self._views(x), self._state(Cells), self._state(Metrics)
        has_class = cells.counts @ F.one_hot(cells.labels, len(self.overlaps)).to(x) > 0
        to_classes = class_distances(views, self._speeds(x, rpm), metrics)
        apart = torch.stack(
            [
                to_classes.masked_fill(~has_class[:, None], FAR),
                cell_distances(views, cells, metrics),
            ]
        )
        nearest = apart.amin(-1, keepdim=True)
        gaps = (apart - nearest) / (GAP_UNIT * (nearest + LEAST_DISTANCE))
        # A view has no vote if the example lacks it, and none against a class learnt without it.
        has_vote = is_present(views)[..., None] & (has_class == has_class.any(0))[:, None]
        kernel_gaps = kernel_logits.amax(1, keepdim=True) - kernel_logits
        gaps = torch.cat([(gaps * has_vote).flatten(0, 1), kernel_gaps[None]])
        # Two classes that share no speed would be told apart by their speeds. Only a wide gap in a
        # view by order can be more than that.
        shared = self.overlaps[gaps.argmin(2)]
        is_safe = F.pad(self.is_speed_free.repeat(2), (0, 1))[:, None, None]
        doubted = gaps * (gaps / (gaps + WIDE_GAP)) * is_safe
        return -doubted.log1p().lerp(gaps.log1p(), shared)

    def strangeness(self, x: Tensor) -> Tensor:
        """The logarithm of each example's squared distance to the nearest cell, in `floor`."""
        view, cells = x.shape[1] - len(MACHINE_VIEWS), self._state(Cells)
        apart = squared_distances(x[:, view], cells.means[view])
        # The mean of few examples is itself astray.
        return (apart / (1 + 1 / cells.counts[view].clamp_min(1))).amin(1).log()

    def _state[State: (Cells, Metrics)](self, kind: type[State]) -> State:
        return kind(*(getattr(self, name) for name in kind._fields))

    def _views(self, x: Tensor) -> Tensor:
        return x[:, self.used].transpose(0, 1)

    def _speeds(self, x: Tensor, rpm: Tensor | None) -> Tensor:
        if rpm is None:
            return x.new_zeros(x.shape[:1])
        logs = (rpm.to(x) / self.usual_rpm).log().nan_to_num(0, 0, 0)
        return logs.clamp(-FARTHEST_TREND, FARTHEST_TREND)

    def _cells(self, x: Tensor, origins: Origins) -> Cells:
        labels, cells = origins.labels.to(x.device), _fewer(origins.cells(), origins.labels)
        views = self._views(x)
        # What the directions leave out tells who was in their sample, not what a class is like.
        views[x.shape[1] - len(MACHINE_VIEWS) :, :, -1] = 0
        return Cells.of(views, labels, self._speeds(x, origins.rpm), cells.to(x.device))

    def _count_speeds(self, origins: Origins, before: Tensor, classes: int) -> None:
        added = speed_counts(origins.rpm, origins.labels, classes).to(before)
        self.speed_counts = F.pad(before, (0, 0, 0, classes - len(before))) + added
        self.overlaps = speed_overlaps(self.speed_counts)

    def _keep(self, cells: Cells) -> None:
        metrics = fit_metrics(cells, len(self.overlaps), 1 - self.is_speed_free)
        for name, values in (cells._asdict() | metrics._asdict()).items():
            setattr(self, name, values)


def _fewer(cells: Tensor, labels: Tensor) -> Tensor:
    """Cells that are numbered class by class, with neighbours joined if there are too many."""
    count = int(cells.max()) + 1
    return together(labels, cells * min(MOST_CELLS, count) // count)
