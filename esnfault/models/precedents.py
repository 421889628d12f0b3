"""How far a model can be trusted on a window, from recordings held out of its training data."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.calibration import balanced_order
from esnfault.functional.discriminant import is_present
from esnfault.nn.context import Context, positions_of
from esnfault.nn.kernel_readout import by_view
from esnfault.nn.signals import Batch
from esnfault.nn.stage import Stage
from esnfault.nn.trials import NEW_CONDITION, NEW_MACHINE, SAME_CONDITION, HeldOut, Origins

DOUBTS = (
    "The evidence does not single out one class.",
    "It is unlike every recording of its nearest class: it may be a fault, or a machine, that the "
    "model was not trained on.",
    "Its speed lies outside those that the model was trained on.",
    "The next likeliest class was never recorded near this speed, so it cannot be ruled out.",
    "It comes from a new machine, and the training data cannot show how the model does on one.",
)
UNDECIDED, UNLIKE, OUTSIDE, UNEVEN, OTHER_MACHINE = range(len(DOUBTS))

MOST_RECORDINGS, MOST_WINDOWS = 256, 1024
# This share of held-out recordings lies within the usual distance. Distances are logarithms.
USUAL_SHARE = 0.9
# Trust starts to fall this far beyond each level's usual distance, and is gone after `FADE` more.
# Each level is estimated from fewer examples than the one before: often from one pair of machines.
GRACES, FADE = (0.0, 0.1, 0.5), 0.4
# A speed within this share of a trained one is not new.
SAME_SPEED = 0.04
# Trust halves this many spans of the trained speeds outside them. A single speed spans this much.
HALVING_SPANS, LEAST_SPAN = 2.0, 0.07
# It also halves where the next class's speeds are this much further off than the likeliest one's.
HALVING_LEAD = 0.2
# The weight of log(sharpness)^2 in its loss: a standard normal prior on that logarithm.
STIFFNESS = 0.5
# Where nothing lowers the trust this far, a doubt is put down to the evidence itself.
NOTICEABLE = 0.9
LEAST_LOG_PROBABILITY = -10.0


class Precedents(Stage):
    """The training recordings as the readout sees them, and how held-out ones fared.

    Each level of being new, a recording, a speed or a machine, has a usual distance to the nearest
    other recording of the same class, and a sharpness that calibrates a whole recording's logits.
    """

    means: Tensor  # (views, recordings, width)
    labels: Tensor
    speeds: Tensor  # (m, 2): a class, and the logarithm of a speed that it was trained at
    typical: Tensor  # (views, 1): what each view's distances are measured against
    usual: Tensor  # (levels,): NaN where nothing could be held out at that level
    sharpness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted(*Precedents.__annotations__)

    def learn(self, x: Batch, labels: Tensor, context: Context, held_out: HeldOut | None) -> Self:
        """Keep these recordings. The first ones also set the usual distances and sharpnesses."""
        pairs = np.c_[labels, np.log(context.rpm).round(2)][context.rpm > 0]
        if len(pairs):
            self.speeds = torch.cat([self.speeds, torch.tensor(pairs).to(self.speeds)]).unique(
                dim=0
            )
        if not isinstance(x, Tensor) or (held_out is None and not self.means.numel()):
            return self
        origins, views = Origins.of(context, labels), by_view(x).float()
        members = positions_of(context.recording * (int(labels.max()) + 1) + labels.numpy())
        firsts = torch.tensor([each[0] for each in members])
        kept = balanced_order(labels[firsts], self.generator(0))[:MOST_RECORDINGS]
        means = torch.stack([views[:, torch.from_numpy(members[at])].mean(1) for at in kept], 1)
        if held_out is not None:
            self._measure(views, means, origins, firsts[kept])
            self.sharpness = _sharpnesses(held_out, origins).to(self.usual)
        labels = torch.cat([self.labels.cpu().long(), labels[firsts[kept]]])
        kept = balanced_order(labels, self.generator(0))[: 2 * MOST_RECORDINGS]
        self.means = torch.cat([self.means, means], 1)[:, kept]
        self.labels = labels[kept].to(means.device)
        return self

    def trust(
        self, x: Batch, logits: Tensor, rpm: np.ndarray, is_new: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """A factor for each window's logits, and the position in `DOUBTS` of what lowers it most.

        `is_new` is 1 for a window of a new machine, 0 for a trained one, and NaN if none is named.
        """
        guesses, is_named_new = logits.argmax(1), torch.from_numpy(is_new == 1)
        trusts = torch.ones(len(DOUBTS), len(guesses), dtype=torch.float64)
        sharpness, gaps = torch.ones(()), torch.full((len(guesses),), torch.nan)
        if len(self.speeds):
            gaps, trusts[OUTSIDE], trusts[UNEVEN] = self._by_speed(
                logits, torch.from_numpy(np.log(rpm))
            )
        has_machines = len(self.usual) and not self.usual[NEW_MACHINE].isnan()
        if not has_machines:
            trusts[OTHER_MACHINE] = ~is_named_new
        if isinstance(x, Tensor) and len(self.usual):
            is_other = guesses.to(x.device)[:, None] != self.labels
            distances = (
                (_distances(by_view(x).float(), self.means, is_other) - self.typical)
                .nanmean(0)
                .cpu()
            )
            # What is stated sets the least level. What is not may explain a long distance.
            least = (NEW_CONDITION * (gaps > SAME_SPEED)).masked_fill(is_named_new, NEW_MACHINE)
            most = NEW_CONDITION * ~(gaps <= SAME_SPEED)
            most = most.masked_fill(torch.from_numpy(is_new != 0) & bool(has_machines), NEW_MACHINE)
            limits = self.usual.cpu().nan_to_num(-torch.inf).cummax(0).values + torch.tensor(GRACES)
            excess = (distances - limits[most]).nan_to_num(posinf=0)
            trusts[UNLIKE] -= (excess / FADE).clamp(0, 1)
            shown = (distances[:, None] > limits).sum(1).minimum(most)
            sharpness = self.sharpness.cpu()[least.maximum(shown)]
        trusts[UNDECIDED] = NOTICEABLE
        return sharpness * trusts[UNDECIDED + 1 :].prod(0), trusts.argmin(0)

    def _by_speed(self, logits: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gap to the nearest trained speed, and the factors for `OUTSIDE` and `UNEVEN`."""
        labels, speeds = self.speeds.cpu().double().T
        lows, highs = (
            speeds.new_full(logits.shape[1:], torch.nan).scatter_reduce(
                0, labels.long(), speeds, end, include_self=False
            )
            for end in ("amin", "amax")
        )
        outside = (speed - speed.clamp(speeds.min(), speeds.max())).abs().nan_to_num()
        spans = outside / (speeds.max() - speeds.min() + LEAST_SPAN)
        # The likeliest class may lead the next only because that lacks this speed.
        by_class = (lows - speed[:, None]).maximum(speed[:, None] - highs).clamp_min(0)
        rivals = by_class.gather(1, logits.topk(min(2, logits.shape[1])).indices)
        lead = (rivals[:, -1] - rivals[:, 0]).clamp_min(0).nan_to_num()
        gaps = (speed[:, None] - speeds).abs().amin(1)
        return gaps, 1 / (1 + (spans / HALVING_SPANS) ** 2), 1 / (1 + (lead / HALVING_LEAD) ** 2)

    def _measure(self, views: Tensor, means: Tensor, origins: Origins, firsts: Tensor) -> None:
        rows = balanced_order(origins.labels, self.generator(0))[:MOST_WINDOWS]
        own, kept, levels = origins.part(rows), origins.part(firsts), []
        is_barred = (own.labels[:, None] != kept.labels) | (
            own.recordings[:, None] == kept.recordings
        )
        for name in ("recordings", "speeds", "machines"):
            is_held = is_barred | (getattr(own, name)[:, None] == getattr(kept, name))
            distances = _distances(views[:, rows], means, is_held.to(means.device))
            levels.append(distances.where(distances.isfinite(), torch.nan))
        self.typical = levels[0].nanmedian(1, keepdim=True).values
        distances = (torch.stack(levels) - self.typical).nanmean(1)
        members = positions_of(own.recordings.numpy())
        medians = [distances[:, torch.from_numpy(at)].nanmedian(1).values for at in members]
        self.usual = torch.stack(medians).nanquantile(USUAL_SHARE, 0)


def pooled(logits: Tensor) -> Tensor:
    """A recording's logits: the mean of its windows', which are no independent evidence."""
    return logits.log_softmax(1).clamp_min(LEAST_LOG_PROBABILITY).mean(0)


def _distances(views: Tensor, means: Tensor, is_barred: Tensor) -> Tensor:
    """(views, n): the logarithm of the distance to the nearest recording that is not barred.

    It is NaN where a window lacks a view, for want of a speed.
    """
    nearest = torch.cdist(views, means).masked_fill(is_barred, torch.inf).amin(2)
    return (nearest + 1e-6).log().where(is_present(views), torch.nan)


def _sharpnesses(held_out: HeldOut, origins: Origins) -> Tensor:
    """For each level. One without held-out recordings takes the next level's, or else the last."""
    own = origins.part(held_out.rows)
    cells = origins.cells()
    pieces = torch.stack([cells, origins.recordings]).unique(dim=1)[0].bincount()
    # One half of a recording says nothing about a new recording.
    is_whole = (held_out.levels != SAME_CONDITION) | (pieces[cells[held_out.rows]] > 1)
    found = {}
    for level in held_out.levels[is_whole].unique().tolist():
        (rows,) = torch.nonzero(is_whole & (held_out.levels == level), as_tuple=True)
        keys = own.recordings[rows] * (own.labels.max() + 1) + own.labels[rows]
        members = [rows[torch.from_numpy(at)] for at in positions_of(keys.numpy())]
        logits = torch.stack([pooled(held_out.logits[each]) for each in members])
        found[level] = _sharpness(logits, torch.stack([own.labels[each[0]] for each in members]))
    nearest = (
        min(found, key=lambda at: (at < level, abs(at - level)), default=-1) for level in range(3)
    )
    return torch.tensor([found.get(level, 1.0) for level in nearest])


def _sharpness(logits: Tensor, labels: Tensor) -> float:
    """The factor with the least cross-entropy, held towards 1 where recordings are few."""
    logs = torch.linspace(math.log(0.02), math.log(4), 64)
    scaled = logits.float()[..., None] * logs.exp()
    losses = F.cross_entropy(scaled, labels[:, None].expand(-1, len(logs)), reduction="none")
    return float(logs[(losses.sum(0) + STIFFNESS * logs.square()).argmin()].exp())
