"""From what a model makes of each window to a verdict on a recording, and its timeline."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from esnfault import checks
from esnfault.data.labels import UNKNOWN, checked_classes, healthy_class
from esnfault.data.quality import SLIGHT_CLIPPING, Finding
from esnfault.errors import require
from esnfault.models.precedents import DOUBTS, Precedents, pooled
from esnfault.models.spells import against_the_rest, lasting_spell
from esnfault.nn import novelty
from esnfault.nn.context import Context
from esnfault.nn.novelty import Novelty
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training
from esnfault.nn.trials import HeldOut
from esnfault.text import name_key

REASONS = (
    *novelty.REASONS,
    "No engine cycles were found: the engine or its tacho is not running.",
    "It is clipped, which hides impacts: record it again with less gain.",
)
NO_CYCLES, CLIPPED = range(len(novelty.REASONS), len(REASONS))
MIN_CONFIDENCE = 0.8
# The classes that are not ruled out hold this much of the probability.
CANDIDATES_SHARE = 0.95
# Calling a fault healthy is the worst error, so that verdict needs this many times the odds.
HEALTHY_ODDS = 2
# The timeline moves in steps of a second, or without a sample rate of this many windows.
STEP_WINDOWS = 5
# A shorter stretch of unfamiliar windows, such as a start or a knock, is outvoted.
UNFAMILIAR_SECONDS = 3

Verdict = dict[str, Any]


class Evidence(NamedTuple):
    """What a model makes of each of n windows, on the CPU."""

    logits: Tensor  # (n, classes)
    reasons: Tensor  # (n,): 0 where the window is familiar, else a position in `REASONS`
    trusts: Tensor  # (n,): the factor that its logits get in a verdict
    doubts: Tensor  # (n,): what lowers that factor most, as a position in `DOUBTS`
    starts: Tensor  # (n,), in the recording
    ends: Tensor

    def of(self, index: Any) -> Evidence:
        return Evidence(*(values[index] for values in self))


class Judge(nn.Module):
    """Knows a model's classes and what its training data was like, and gives every verdict.

    Args:
        classes: in the order of the model's outputs.
        healthy: the label that means no fault, or None.
        min_confidence: the probability that a class needs to be the verdict.
        machines: the names of those that the training data came from.
    """

    is_detector: ClassVar[bool] = False
    clipping: Tensor

    def __init__(
        self,
        classes: list[Any],
        healthy: Any,
        min_confidence: float = MIN_CONFIDENCE,
        machines: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.classes, self.healthy = classes, healthy
        self.min_confidence = checks.share("min_confidence", min_confidence)
        self.machines = list(machines)
        self.novelty, self.precedents = Novelty(), Precedents()
        self.register_buffer("clipping", torch.zeros(()))

    def settings(self) -> dict[str, Any]:
        names = ("classes", "healthy", "min_confidence", "machines")
        return {name: getattr(self, name) for name in names}

    @property
    def healthy_class(self) -> Any:
        """The one of `classes` that means no fault, or None."""
        return self.healthy if self.healthy in self.classes else None

    def expected(self, labels: np.ndarray) -> np.ndarray:
        """The verdict that is right for each label."""
        return labels

    def numbers(self, labels: np.ndarray) -> Tensor:
        """The model's output that is right for each label."""
        distinct, inverse = np.unique(self.expected(labels), return_inverse=True)
        return torch.tensor([self.classes.index(label) for label in distinct.tolist()])[inverse]

    def own_names(self, labels: Iterable[str]) -> dict[str, Any]:
        """Files give labels as text. Each gets the spelling and type that the model knows it by."""
        known = {name_key(each): each for each in (*self.classes, self.healthy) if each is not None}
        distinct = sorted(set(labels))
        if self.healthy is not None and (usual := healthy_class(distinct)) is not None:
            known.setdefault(name_key(usual), self.healthy)
        return {label: known.get(name_key(label), label) for label in distinct}

    def admit(self, labels: list[Any]) -> None:
        """Add those of these labels that are new to the classes."""
        classes = self.classes + [label for label in labels if label not in self.classes]
        require(
            len({isinstance(label, str) for label in classes}) == 1,
            f"the model's classes are like {classes[0]!r}, but the new labels like {classes[-1]!r}",
        )
        self.classes = checked_classes(classes, self.classes)
        self.healthy = healthy_class(classes) if self.healthy is None else self.healthy

    def learn(
        self, x: Batch, features: Batch, labels: Tensor, context: Context, held_out: HeldOut | None
    ) -> Self:
        """Take in more training data. `features` are what the model's last stage sees of it."""
        self.machines = sorted({*self.machines, *context.machine.tolist()} - {""})
        self.precedents.learn(features, labels, context, held_out)
        if isinstance(x, Signals):
            self.novelty.partial_fit(x, labels, Training(context))
        if len(clipped := context.clipped[~np.isnan(context.clipped)]):
            self.clipping = self.clipping.clamp_min(np.quantile(clipped, 1 - novelty.TAIL))
        return self

    def weigh(self, x: Batch, features: Batch, logits: Tensor, context: Context) -> Evidence:
        """The model's logits for some windows, with the reason to doubt each."""
        reasons = torch.zeros(len(x), dtype=torch.long)
        if isinstance(x, Signals):
            reasons = self._unfamiliar(x)
        is_clipped = context.clipped > max(SLIGHT_CLIPPING, 2 * float(self.clipping))
        reasons[torch.from_numpy(is_clipped) & (reasons != novelty.DEAD)] = CLIPPED
        is_new = np.where(context.machine == "", np.nan, ~np.isin(context.machine, self.machines))
        is_new = is_new if self.machines else np.full(len(x), np.nan)
        trust = self.precedents.trust(features, logits, context.rpm, is_new)
        starts = torch.tensor(context.time)
        return Evidence(logits, reasons, *trust, starts, starts + torch.tensor(context.duration))

    def vote(self, windows: Evidence, choices: float = 1) -> Verdict:
        """The verdict on windows taken together: the likeliest class if it is likely enough.

        Windows that were picked as the worst of several `choices` need that many times the odds.
        """
        unfamiliar = windows.reasons[windows.reasons > 0]
        share, reason = len(unfamiliar) / len(windows.reasons), None
        if share > 0.5:
            reason = REASONS[int(unfamiliar.mode().values)]
        elif share:
            windows = windows.of(windows.reasons == 0)
        logits = self._pooled(windows.logits)
        probabilities = (logits * self._trust(windows)).softmax(0)
        order = logits.argsort(descending=True, stable=True)
        ranked, best = [self.classes[at] for at in order.tolist()], float(probabilities[order[0]])
        candidates = ranked if reason else ranked[:1]
        if not reason and best < self._least_confidence(ranked[0], choices):
            reason = DOUBTS[int(windows.doubts.mode().values)]
            count = int((probabilities[order].cumsum(0) < CANDIDATES_SHARE).sum()) + 1
            candidates = ranked[: max(count, 2)]
        return {
            "verdict": UNKNOWN if reason else ranked[0],
            "confidence": share if reason else best,
            "reason": reason,
            "nearest_class": ranked[0],
            "probabilities": dict(zip(map(str, self.classes), probabilities.tolist(), strict=True)),
            "candidates": candidates,
            **self._measures(logits),
        }

    def verdict(
        self, blocks: Iterable[Evidence], in_seconds: bool, findings: Sequence[Finding] = ()
    ) -> Verdict:
        """The verdict on one recording, from the evidence of each of its blocks in turn, and from
        what was found wrong with the measurement."""
        windows = Evidence(*map(torch.cat, zip(*blocks, strict=True)))
        duration = float((windows.ends - windows.starts).mean())
        step = 1 / duration if in_seconds else STEP_WINDOWS
        verdict = self._unless_it_changes(self.vote(windows), windows, step)
        is_healthy = verdict["verdict"] == self.healthy_class
        if decisive := [each.text for each in findings if each.withholds(is_healthy)]:
            verdict |= _withheld(decisive[0], self.classes, windows)
        return verdict | {
            "warnings": [each.text for each in findings],
            "windows": len(windows.reasons),
            "votes": self._votes(windows),
            "unfamiliar_windows": int(windows.reasons.count_nonzero()),
            "time_unit": "s" if in_seconds else "samples",
            "timeline": [
                {
                    "start": float(windows.starts[stretch.start]),
                    "end": float(windows.ends[stretch.stop - 1]),
                    **self.vote(windows.of(stretch)),
                }
                for stretch in self._stretches(windows, max(round(step), 1))
            ],
        }

    def _unfamiliar(self, x: Signals) -> Tensor:
        return self.novelty.assess(x)[1].cpu()

    def _pooled(self, logits: Tensor) -> Tensor:
        return pooled(logits)

    def _trust(self, windows: Evidence) -> Tensor | float:
        return windows.trusts.median()

    def _least_confidence(self, label: Any, choices: float) -> float:
        odds = choices * (HEALTHY_ODDS if label == self.healthy_class else 1)
        return odds * self.min_confidence / (1 + (odds - 1) * self.min_confidence)

    def _measures(self, logits: Tensor) -> Verdict:
        return {}

    def _stretches(self, windows: Evidence, step: int) -> list[slice]:
        """Runs of windows over which the steps' likeliest class stays the same."""
        count = len(windows.reasons)
        edges = [*range(0, max(count - step, 0) + 1, step), count]
        steps = itertools.starmap(slice, itertools.pairwise(edges))

        def likeliest(part: slice) -> int:
            is_unfamiliar = 2 * windows.reasons[part].count_nonzero() > part.stop - part.start
            return -1 if is_unfamiliar else int(self._pooled(windows.logits[part]).argmax())

        runs = itertools.groupby(steps, likeliest)
        return [slice(run[0].start, run[-1].stop) for run in (list(run) for _, run in runs)]

    def _unless_it_changes(self, usual: Verdict, windows: Evidence, step: float) -> Verdict:
        """A lasting fault, or else a lasting unfamiliar stretch, is not outvoted by health."""
        is_familiar = windows.reasons == 0
        if len(self.classes) == 1 or 2 * is_familiar.sum() < len(is_familiar):
            return usual
        rest = usual["nearest_class"] if self.healthy_class is None else self.healthy_class
        # Faults count together, so that two of them taking turns do not hide each other.
        trouble = -self._lead(rest, windows)
        oddity = torch.where(is_familiar, -torch.inf, torch.inf)
        if usual["nearest_class"] != rest:
            if not (usual["reason"] and len(lasting_spell(-trouble, step))):
                return usual
        elif len(spell := lasting_spell(oddity, step, UNFAMILIAR_SECONDS)):
            usual = self.vote(windows.of(spell))
        if not len(spell := lasting_spell(against_the_rest(trouble), step)):
            return usual
        found = self.vote(windows.of(spell), len(trouble) / len(spell))
        own = lasting_spell(self._lead(found["nearest_class"], windows), step)
        if found["reason"] and len(own) and found["nearest_class"] != rest:
            found = self.vote(windows.of(own), len(trouble) / len(own))
        if self.healthy_class is None and not found["reason"]:
            reason = (
                f"It holds both {rest} and {found['verdict']}, and no class is known to be the "
                "healthy one: train with data.healthy."
            )
            return found | _withheld(reason, [found["verdict"], rest], windows)
        return found

    def _lead(self, label: Any, windows: Evidence) -> Tensor:
        """How far each familiar window puts this class ahead of the best other one."""
        at = self.classes.index(label)
        others = windows.logits.index_fill(1, torch.tensor(at), -torch.inf).amax(1)
        return (windows.logits[:, at] - others) * (windows.reasons == 0)

    def _votes(self, windows: Evidence) -> dict[str, int]:
        """Each window votes for one class, or if it is unfamiliar for `unknown`."""
        is_familiar = windows.reasons == 0
        counts = windows.logits[is_familiar].argmax(1).bincount(minlength=len(self.classes))
        votes = dict(zip(map(str, self.classes), counts.tolist(), strict=True))
        if not is_familiar.all():
            votes[UNKNOWN] = votes.get(UNKNOWN, 0) + int((~is_familiar).sum())
        return votes


def _withheld(reason: str, candidates: list[Any], windows: Evidence) -> Verdict:
    share = float((windows.reasons > 0).double().mean())
    return {"verdict": UNKNOWN, "confidence": share, "reason": reason, "candidates": [*candidates]}
