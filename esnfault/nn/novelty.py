"""Whether a signal is like those that a model was trained on. See docs/verdicts.md."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from esnfault.errors import require
from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.decibels import FLAT_DB, decibel_spectrum
from esnfault.functional.folds import make_folds
from esnfault.functional.held_out import across_folds, rms_distances, spread_out
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training

REASONS = (
    "It is like the training data.",
    "It is silent, or a sensor is dead.",
    "It is far louder than anything in the training data.",
    "It is far quieter than anything in the training data: the machine or a sensor may be off.",
    "Its spectrum is unlike the training data.",
)
FAMILIAR, DEAD, LOUD, QUIET, UNLIKE = range(len(REASONS))

# Bands this wide show a machine's resonances, which stay put, and blur its tones, which follow its
# speed. The top quarter is left out: it shows the recorder's or the resampler's filter.
N_FFT, BINS_PER_BAND, BANDS = 128, 2, 24
# A band's variance in dB^2 from one segment of Gaussian noise, and a sensor's own ripple.
SEGMENT_VARIANCE, RIPPLE_VARIANCE = 14.5, 0.1
# White noise has a roughness of about 1, and under this in 99 windows of 100.
WHITE_ROUGHNESS = 2.0

# Room for what training cannot show: another speed, load or day.
LEVEL_MARGIN_DB, SHAPE_MARGIN_DB, SCATTER_MARGIN, ROUGHNESS_MARGIN = 20.0, 4.0, 1.25, 1.5
TAIL = 0.05  # of a class's windows, which no limit is set by
BLOCKS = 5
MEASURED_PER_CLASS, EXAMPLES_PER_CLASS, MOST_EXAMPLES = 256, 32, 512


class Outline(NamedTuple):
    """What is kept of each signal."""

    level: Tensor  # (n, channels), in dB
    shape: Tensor  # (n, channels, bands), in dB about their mean
    roughness: Tensor  # (n, channels): the shape's variance over that of white noise
    chance: Tensor  # (n, 1): the shape's variance for white noise of this length


class Examples(NamedTuple):
    """Training signals, each with the limits of its class."""

    levels: Tensor
    shapes: Tensor
    reaches: Tensor  # (n,): the distance in dB that a familiar shape may lie from this one
    quietest: Tensor
    loudest: Tensor
    smoothest: Tensor


class Novelty(Stage):
    """Tells signals unlike the training data, whichever model names the familiar ones.

    A signal is familiar if one class accounts for its level, the shape of its spectrum and how far
    it is from white noise. Give it raw signals, in the same unit throughout.
    """

    levels: Tensor
    shapes: Tensor
    reaches: Tensor
    quietest: Tensor
    loudest: Tensor
    smoothest: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted(*Examples._fields)

    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        return self._keep(self._examples(x, labels, training or Training()))

    def partial_fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        """Make these signals familiar too, whether their classes are new or not."""
        if not self.shapes.numel():
            return self.fit(x, labels, training)
        self._require_channels(x)
        earlier = Examples(*(getattr(self, name) for name in Examples._fields))
        return self._keep([earlier, *self._examples(x, labels, training or Training())])

    @torch.no_grad()
    def assess(self, x: Signals) -> tuple[Tensor, Tensor]:
        """Each signal's strangeness, above 1 if it is unknown, and its index into `REASONS`."""
        self.require_fitted(self.shapes)
        self._require_channels(x)
        if not len(x):
            return self.shapes.new_empty(0), self.shapes.new_empty(0, dtype=torch.long)
        size = items_per_chunk(4 * self.levels.numel(), self.shapes.device)
        parts = zip(*(field.split(size) for field in self._outline(x)), strict=True)
        strangeness, reasons = zip(*(self._judge(Outline(*part)) for part in parts), strict=True)
        return torch.cat(strangeness), torch.cat(reasons)

    def _judge(self, x: Outline) -> tuple[Tensor, Tensor]:
        # Each measure is (n, examples, ...), and 1 at its limit.
        level = x.level[:, None]
        quiet = (self.quietest - level) / LEVEL_MARGIN_DB
        loud = (level - self.loudest) / LEVEL_MARGIN_DB
        white = self.smoothest / x.roughness[:, None].clamp_min(0.01)
        # Two noisy shapes differ by twice the variance of one, and often by three times.
        reaches = self.reaches.maximum((SHAPE_MARGIN_DB**2 + 3 * x.chance).sqrt())
        unlike = rms_distances(x.shape, self.shapes) / reaches
        strangeness = quiet.maximum(loud).maximum(white).amax(2).maximum(unlike).amin(1).float()

        too_quiet, too_loud = quiet.amin(1) > 1, loud.amin(1) > 1
        dead = too_quiet & (x.roughness < WHITE_ROUGHNESS)
        reasons = torch.where(too_quiet.any(1), QUIET, UNLIKE)
        reasons = reasons.masked_fill(too_loud.any(1), LOUD).masked_fill(dead.any(1), DEAD)
        return strangeness, reasons.masked_fill(strangeness <= 1, FAMILIAR)

    def _outline(self, x: Signals) -> Outline:
        device = self.shapes.device
        bands = torch.cat(
            [
                decibel_spectrum(chunk.padded().to(device), N_FFT, chunk.lengths, BINS_PER_BAND)
                for chunk in x.chunks(device)
            ]
        )[..., :BANDS]
        to_nepers = math.log(10) / 10
        level = (bands * to_nepers).logsumexp(-1) / to_nepers
        shape = bands - bands.mean(-1, keepdim=True)
        segments = (x.lengths // (N_FFT // 2) - 1).clamp_min(1).to(bands)[:, None]
        chance = SEGMENT_VARIANCE / segments + RIPPLE_VARIANCE
        return Outline(level, shape, shape.square().mean(-1) / chance, chance)

    @torch.no_grad()
    def _examples(self, x: Signals, labels: Tensor | None, training: Training) -> list[Examples]:
        require(len(x), "there are no signals to learn from")
        labels = torch.zeros(len(x)) if labels is None else labels.cpu()
        require(labels.shape == (len(x),), f"give one label for each of the {len(x)} signals")
        ties = training.ties(len(x))
        examples = []
        for members in labels.argsort(stable=True).split(
            labels.unique(return_counts=True)[1].tolist()
        ):
            chosen = members[spread_out(torch.arange(len(members)), MEASURED_PER_CLASS)]
            examples.append(_describe(self._outline(x[chosen]), [each[chosen] for each in ties]))
        return examples

    def _keep(self, parts: list[Examples]) -> Self:
        examples = Examples(*(torch.cat(field).float() for field in zip(*parts, strict=True)))
        kept = _far_apart(examples.shapes + examples.levels[..., None], MOST_EXAMPLES)
        for name, field in examples._asdict().items():
            setattr(self, name, field[kept])
        return self

    def _require_channels(self, x: Signals) -> None:
        trained = self.shapes.shape[1]
        require(x.channels == trained, f"the model has {trained} channels, the data {x.channels}")


def _describe(x: Outline, ties: list[Tensor]) -> Examples:
    """Examples of one class. `ties` are ways to number its signals by what they have in common."""
    # A dropout in the training data must not make silence familiar. An unused channel must.
    is_faint = x.level < x.level.quantile(0.75, 0) - 2 * LEVEL_MARGIN_DB
    flat = ((x.level < FLAT_DB) | (is_faint & (x.roughness < WHITE_ROUGHNESS))).cpu()
    oddities = (flat != (flat.float().mean(0) > 0.75)).sum(1)
    usual = oddities == oddities.min()
    x = Outline(*(field[usual] for field in x))
    count = len(x.level)

    kept = spread_out(torch.arange(count), EXAMPLES_PER_CLASS)
    distances = rms_distances(x.shape, x.shape[kept])
    scatters = []
    # Data mostly comes a recording at a time, so its halves stand in for unstated conditions.
    in_order = [make_folds(torch.zeros(count).long(), blocks=each) for each in (BLOCKS, 2)]
    for fold in [*in_order, *(make_folds(each[usual]) for each in ties)]:
        # A signal with no example outside its own fold says nothing about scatter.
        nearest = across_folds(distances, fold, fold[kept]).amin(1).nan_to_num(posinf=0)
        scatters.append(nearest.quantile(1 - TAIL, interpolation="higher"))
    reach = (scatters[0].square() + SHAPE_MARGIN_DB**2).sqrt()
    reach = reach.maximum(SCATTER_MARGIN * torch.stack(scatters).max())

    quietest = x.level.quantile(TAIL, 0, interpolation="lower")
    loudest = x.level.quantile(1 - TAIL, 0, interpolation="higher")
    smoothest = x.roughness.quantile(TAIL, 0, interpolation="lower") / ROUGHNESS_MARGIN
    limits = reach, quietest, loudest, smoothest.clamp_max(WHITE_ROUGHNESS)
    return Examples(
        x.level[kept], x.shape[kept], *(each.expand(len(kept), *each.shape) for each in limits)
    )


def _far_apart(points: Tensor, most: int) -> Tensor:
    """Indices of at most `most` points, each the farthest from those chosen before it."""
    if len(points) <= most:
        return torch.arange(len(points))
    points = points.flatten(1)
    gaps, chosen = points.new_full((len(points),), torch.inf), []
    for _ in range(most):
        chosen.append(gaps.argmax(0, keepdim=True))
        gaps = gaps.minimum((points - points[chosen[-1]]).square().sum(1))
    return torch.cat(chosen).unique()
