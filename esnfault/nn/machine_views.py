"""The default model's features: the plain views, and those of a turning machine."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.errors import require
from esnfault.functional.alignment import cycle_template, mean_cycle
from esnfault.functional.calibration import balanced_order
from esnfault.functional.machine_views import Rotation, Spectra
from esnfault.functional.orders import revolutions, steadied
from esnfault.functional.segments import by_length, standardized
from esnfault.functional.whitening import leading_basis
from esnfault.nn.context import Context
from esnfault.nn.multiview import MultiView
from esnfault.nn.orders import TEMPLATE_SAMPLE
from esnfault.nn.pipeline import Known, Pipeline
from esnfault.nn.scaling import UnitLevel
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Training
from esnfault.nn.trials import has_origins
from esnfault.nn.wrapper import Wrapper

SPECTRUM_VIEWS = ("floor", "transfer")
SPEED_VIEWS = ("orders", "impacts", "modulation", "shaft", "cycle")
CYLINDER_VIEWS = ("firing", "imbalance")
MACHINE_VIEWS = (*SPECTRUM_VIEWS, *SPEED_VIEWS, *CYLINDER_VIEWS)
# Directions come from at most this many examples.
SAMPLE = 1024
# Keeps the length that the directions miss clear of rounding, and a view that is there from zero.
LEAST_REST = 0.01

Described = list[tuple[Tensor, Tensor]]
"""For each view, its (n, width) features and whether each example has them."""


class MachineViews(Wrapper):
    """(n, channels, time) to (n, views, components), with the settings of `MultiView`.

    Fitted without a context that tells recordings, conditions or speeds, it is `MultiView`.
    Otherwise each window and channel loses its level, and `MACHINE_VIEWS` follow the plain ones.
    A view is all zeros for an example that lacks the speed or the cylinders that it needs.
    """

    inner_kind = MultiView
    reads_signals = True
    reads_context = ("rpm", "acceleration", "sample_rate", "cylinders")
    count: int  # how many of `MACHINE_VIEWS` the training data could give
    template: Tensor
    mean: Tensor
    scales: Tensor
    basis: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register_size("count", 0, len(MACHINE_VIEWS))
        self.register_fitted("template", "mean", "scales", "basis")

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        self.fit_transform(x, labels, training)
        return self

    @torch.no_grad()
    def fit_transform(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Tensor:
        """`fit`, and the output for `x`, without describing the sample a second time."""
        context, self.count = (training or Training()).context, 0
        if context is None or not has_origins(context):
            return self.inner.fit_transform(x, labels)
        has_speed = torch.from_numpy(context.rpm * context.sample_rate > 0)
        self.count = len(SPECTRUM_VIEWS)
        if has_speed.any():
            self.count += len(SPEED_VIEWS) + len(CYLINDER_VIEWS) * bool(
                (context.cylinders > 0).any()
            )
        generator, device = self.generator(self.inner.seed), self.mean.device
        order = balanced_order(torch.zeros(len(x)) if labels is None else labels, generator)
        order = order[(~has_speed[order]).argsort(stable=True)]
        x = Signals.of(Pipeline([UnitLevel()]).to(device).transform(x))
        if has_speed.any():
            few = order[: min(TEMPLATE_SAMPLE, int(has_speed.sum()))]
            folded = [
                _rotation(Spectra(each), known)[0].cycles()
                for _, each, known in self._batches(x, context, few)
            ]
            self.template = cycle_template(*map(torch.cat, zip(*folded, strict=True)))
        parts = [
            (at, self._describe(each, known))
            for at, each, known in self._batches(x, context, order[:SAMPLE])
        ]
        self._fit_directions([described for _, described in parts], generator)
        output = self.mean.new_empty(len(x), len(MACHINE_VIEWS), self.inner.components)
        for at, described in parts:
            output[at] = self._project(described)
        for at, each, known in self._batches(x, context, order[SAMPLE:]):
            output[at] = self._project(self._describe(each, known))
        return torch.cat([self.inner.fit_transform(x, labels), output], 1)

    def forward(self, x: Tensor, lengths: Tensor | None = None, **context: Tensor) -> Tensor:
        if not self.count:
            return self.inner(x, lengths)
        x = standardized(x, lengths)
        own = by_length(lambda *part: self._project(self._describe(*part)), x, lengths, context)
        return torch.cat([self.inner(x, lengths), own], 1)

    def _batches(
        self, x: Signals, context: Context, chosen: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Known]]:
        """The positions, samples and context of the chosen examples, in batches of one length."""
        for length in x.lengths[chosen].unique():
            rest = chosen[x.lengths[chosen] == length]
            for chunk in x[rest].chunks(x.device):
                at, rest = rest[: len(chunk)], rest[len(chunk) :]
                yield at, chunk.padded(), context[at].tensors(self.reads_context)

    def _describe(self, x: Tensor, context: Known) -> Described:
        spectra, always = Spectra(x), x.new_ones(x.shape[:1], dtype=torch.bool)
        views = [(spectra.floor(), always), (spectra.transfer(), always)]
        if self.count > len(views):
            rotation, has_speed = _rotation(spectra, context)
            cycle = mean_cycle(*rotation.cycles(), self.template)
            by_speed = (
                rotation.orders(),
                rotation.impacts(),
                rotation.modulation(),
                rotation.shaft(),
            )
            views += [(view, has_speed) for view in (*by_speed, cycle)]
        if self.count > len(views):
            cylinders = _amount("cylinders", x, context).nan_to_num()
            for view in (rotation.firing, rotation.imbalance):
                views.append((view(cylinders.clamp_min(1)), has_speed & (cylinders > 0)))
        return [(view.flatten(1), is_there) for view, is_there in views]

    def _fit_directions(self, parts: list[Described], generator: torch.Generator) -> None:
        means, scales, bases = [], [], []
        for view in zip(*parts, strict=True):
            features, is_there = map(torch.cat, zip(*view, strict=True))
            x = features[is_there] if is_there.any() else features
            means.append(x.mean(0))
            x = x - means[-1]
            scales.append((x.square().sum() / len(x)).clamp_min(1e-6).rsqrt())
            kept = min(self.inner.components - 1, x.shape[1])
            basis = leading_basis(x * (scales[-1] / len(x) ** 0.5), kept, generator)
            bases.append(F.pad(basis, (0, self.inner.components - 1 - kept)))
        self.mean, self.scales, self.basis = torch.cat(means), torch.stack(scales), torch.cat(bases)

    def _project(self, views: Described) -> Tensor:
        """Each view's leading components, and last the length of what they leave out.

        Without that, a new machine would look more familiar than any example that is held out.
        """
        widths, rows = [features.shape[1] for features, _ in views], []
        maps = self.mean.split(widths), self.scales, self.basis.split(widths)
        for (features, is_there), mean, scale, basis in zip(views, *maps, strict=True):
            centred = (features - mean) * scale
            kept = centred @ basis
            rest = (centred.square().sum(1) - kept.square().sum(1)).clamp_min(0) + LEAST_REST
            row = torch.cat([kept, rest.sqrt()[:, None]], 1)
            rows.append(torch.where(is_there[:, None] & (features.shape[1] > 0), row, 0))
        return F.pad(torch.stack(rows, 1), (0, 0, 0, len(MACHINE_VIEWS) - len(rows)))


def _amount(name: str, x: Tensor, context: Known) -> Tensor:
    nothing = x.new_full(x.shape[:1], torch.nan, dtype=torch.float64)
    return context.get(name, nothing).to(nothing)


def _rotation(spectra: Spectra, context: Known) -> tuple[Rotation, Tensor]:
    """The views by speed, and whether each example has a speed."""
    x = spectra.x
    rpm, rate = _amount("rpm", x, context), _amount("sample_rate", x, context)
    steady = steadied(x, rpm, context.get("acceleration"), rate)
    turns = revolutions(x.shape[-1], rpm, rate, x.device)
    require(
        torch.compiler.is_compiling() or not (2 * turns > x.shape[-1]).any(),
        "at this rpm a revolution is shorter than two samples: check the speed and the sample rate",
    )
    spectra = spectra if steady is x else Spectra(steady)
    return Rotation(spectra, turns.where(turns > 0, 1)), turns[:, 0] > 0
