"""Several fixed descriptions of a signal, each for its own member of a committee."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.calibration import balanced_order
from esnfault.functional.reservoirs import leaky_states, recurrent_matrix
from esnfault.functional.views import Frames, line_blocks, spectrum_blocks, texture_blocks
from esnfault.functional.whitening import whitening_map
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.reservoir import MAX_UNITS
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training

FIXED_VIEWS = {"spectra": spectrum_blocks, "lines": line_blocks, "texture": texture_blocks}
VIEWS = ("reservoir", *FIXED_VIEWS)
# The reservoir restarts after this many frames, so that a window's runs go side by side.
RUN = 8
# Scaling and directions are estimated from at most this many examples.
SAMPLE = 2048
MAX_COMPONENTS = 2048


class MultiView(Stage):
    """(n, channels, time) to (n, views, components). It expects `Gain` ahead of it.

    Args:
        views: any of `reservoir`, `spectra`, `lines` and `texture`; see docs/method.md.
        components: the principal directions kept of each view.
        knee: directions with more than this share of a view's variance are damped.
        units, spectral_radius, leak_rate: of the reservoir that runs over the short-time spectra.
    """

    reads_signals = True
    input_weights: Tensor
    input_bias: Tensor
    recurrent_weights: Tensor
    mean: Tensor
    projection: Tensor

    def __init__(
        self,
        views: Sequence[str] = VIEWS,
        components: int = 256,
        knee: float = 0.05,
        units: int = 128,
        spectral_radius: float = 0.45,
        leak_rate: float = 0.5,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require(
            isinstance(views, Sequence) and not isinstance(views, str) and len(views),
            f"views must be a list of some of {', '.join(VIEWS)}, not {views!r}",
        )
        chosen = {checks.choice("each of views", view, VIEWS) for view in views}
        self.views = [view for view in VIEWS if view in chosen]
        self.components = checks.whole("components", components, 1, MAX_COMPONENTS)
        self.knee = checks.positive("knee", knee)
        self.units = checks.whole("units", units, 1, MAX_UNITS)
        self.spectral_radius = checks.number("spectral_radius", spectral_radius)
        self.leak_rate = checks.number("leak_rate", leak_rate, 0, 1)
        self.seed = checks.whole("seed", seed, 0)
        self.register_fitted("input_weights", "input_bias", "recurrent_weights")
        self.register_fitted("mean", "projection")

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        self._fit_on_sample(x, labels)
        return self

    def fit_transform(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Tensor:
        """`fit`, and the output for `x`, without describing the sample a second time."""
        sample, views = self._fit_on_sample(x, labels)
        known = self._project(views)
        output = known.new_empty(len(x), *known.shape[1:])
        output[sample] = known
        if len(sample) < len(x):
            rest = torch.ones(len(x), dtype=torch.bool).index_fill_(0, sample, False)
            output[rest] = Pipeline([self]).to(known.device).logits(x[rest])
        return output

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.mean)
        return self._project(self._describe(Frames(x, lengths)))

    @torch.no_grad()
    def _fit_on_sample(
        self, x: Signals, labels: Tensor | None
    ) -> tuple[Tensor, list[list[Tensor]]]:
        """Returns the sample's positions in `x`, and its description."""
        generator, device = self.generator(self.seed), self.mean.device
        labels = torch.zeros(len(x)) if labels is None else labels
        sample = balanced_order(labels, generator)[:SAMPLE]
        sample = sample[x.lengths[sample].argsort(stable=True)]
        chunks = [
            Frames(each.padded().to(device), each.lengths) for each in x[sample].chunks(device)
        ]
        self._draw_reservoir(chunks, generator)
        described = [self._describe(frames) for frames in chunks]
        views = [
            [torch.cat(block) for block in zip(*view, strict=True)]
            for view in zip(*described, strict=True)
        ]
        maps = [whitening_map(view, self.components, self.knee, generator) for view in views]
        self.mean, self.projection = (torch.cat(parts) for parts in zip(*maps, strict=True))
        return sample, views

    def _project(self, views: list[list[Tensor]]) -> Tensor:
        widths = [sum(block.shape[1] for block in view) for view in views]
        centred = torch.cat([block for view in views for block in view], 1) - self.mean
        pairs = zip(centred.split(widths, 1), self.projection.split(widths), strict=True)
        return torch.stack([features @ matrix for features, matrix in pairs], 1)

    def _describe(self, frames: Frames) -> list[list[Tensor]]:
        """For each view, its (n, width) blocks."""
        makers = {"reservoir": self._reservoir_blocks, **FIXED_VIEWS}
        return [[block.flatten(1) for block in makers[view](frames)] for view in self.views]

    def _draw_reservoir(self, chunks: list[Frames], generator: torch.Generator) -> None:
        """Random weights, scaled so that each input has mean 0 and variance 1 on these signals."""
        moments = [torch.cat([f.average(f.magnitudes), f.average(f.powers)], 1) for f in chunks]
        mean, mean_square = torch.cat(moments).mean(0).flatten().chunk(2)
        # A steady tone or a dead sensor has no spread of its own.
        spread = (mean_square - mean.square()).maximum(0.01 * mean_square).sqrt()
        weights = torch.randn(len(mean) + 1, self.units, generator=generator).to(mean)
        self.input_weights = weights[1:] / (spread[:, None] * len(mean) ** 0.5)
        self.input_bias = weights[0] / 2 - mean @ self.input_weights
        recurrent = recurrent_matrix(self.units, 1.0, generator)
        self.recurrent_weights = (self.spectral_radius * recurrent).to(mean)

    def _reservoir_blocks(self, frames: Frames) -> list[Tensor]:
        inputs = frames.magnitudes.transpose(1, 2).flatten(2)
        count = inputs.shape[1]
        drives = F.pad(inputs, (0, 0, 0, -count % RUN)) @ self.input_weights + self.input_bias
        steps = drives.view(-1, RUN, self.units).unbind(1)
        states = torch.stack(list(leaky_states(steps, self.recurrent_weights, self.leak_rate)), 1)
        states = states.view(inputs.shape[0], 1, -1, self.units)[:, :, :count]
        return [frames.levels, torch.cat([frames.average(each) for each in (states, states**2)], 1)]
