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
from esnfault.nn import novelty
from esnfault.nn.context import Context
from esnfault.nn.novelty import Novelty
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training
from esnfault.text import name_key

REASONS = (
    *novelty.REASONS,
    "No engine cycles were found: the engine or its tacho is not running.",
    "It is clipped, which hides impacts: record it again with less gain.",
)
NO_CYCLES, CLIPPED = range(len(novelty.REASONS), len(REASONS))
MIN_CONFIDENCE = 0.8
# The timeline votes over steps of at least this long, so that one odd window is not an event.
STEP_SECONDS = 1.0
STEP_WINDOWS = 5
# Anything but health that holds this many steps, with this share of their votes, is not outvoted.
LASTING_STEPS = 3
LASTING_SHARE = 0.8
# Nor are shorter spells that add up to as many steps, and to this share of the recording.
RECURRING_SHARE = 0.1

Verdict = dict[str, Any]


class Evidence(NamedTuple):
    """What a model makes of each of n windows, on the CPU."""

    logits: Tensor  # (n, classes)
    reasons: Tensor  # (n,): 0 where the window is familiar, else a position in `REASONS`
    starts: Tensor  # (n,), in the recording
    ends: Tensor

    def of(self, index: Any) -> Evidence:
        return Evidence(*(values[index] for values in self))


class Judge(nn.Module):
    """Knows a model's classes and what its training data was like, and gives every verdict.

    Args:
        classes: in the order of the model's outputs.
        healthy: the label that means no fault, or None.
    """

    is_detector: ClassVar[bool] = False
    clipping: Tensor

    def __init__(
        self, classes: list[Any], healthy: Any, min_confidence: float = MIN_CONFIDENCE
    ) -> None:
        super().__init__()
        self.classes, self.healthy = classes, healthy
        self.min_confidence = checks.share("min_confidence", min_confidence)
        self.novelty = Novelty()
        self.register_buffer("clipping", torch.zeros(()))

    def settings(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "healthy": self.healthy,
            "min_confidence": self.min_confidence,
        }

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

    def learn(self, x: Batch, labels: Tensor, context: Context) -> Self:
        """Take in training data, beside any learnt before."""
        if isinstance(x, Signals):
            self.novelty.partial_fit(x, labels, Training(context))
        if len(clipped := context.clipped[~np.isnan(context.clipped)]):
            self.clipping = self.clipping.clamp_min(np.quantile(clipped, 1 - novelty.TAIL))
        return self

    def weigh(self, x: Batch, logits: Tensor, context: Context) -> Evidence:
        """The model's logits for some windows, with the reason to doubt each."""
        reasons = torch.zeros(len(x), dtype=torch.long)
        if isinstance(x, Signals):
            reasons = self._unfamiliar(x)
        is_clipped = context.clipped > max(SLIGHT_CLIPPING, 2 * float(self.clipping))
        reasons[torch.from_numpy(is_clipped) & (reasons != novelty.DEAD)] = CLIPPED
        starts = torch.tensor(context.time)
        return Evidence(logits, reasons, starts, starts + torch.tensor(context.duration))

    def vote(self, windows: Evidence) -> Verdict:
        """The verdict on windows taken together: the class with most votes, or `unknown`."""
        unfamiliar = windows.reasons[windows.reasons > 0]
        is_unknown = 2 * len(unfamiliar) > len(windows.reasons)
        logits = windows.logits if is_unknown else windows.logits[windows.reasons == 0]
        probabilities = logits.softmax(1).mean(0)
        votes = logits.argmax(1).bincount(minlength=len(self.classes))
        # Probabilities are below one vote, so they only break ties.
        winner = int((votes + probabilities / 2).argmax())
        share = len(unfamiliar) / len(logits)
        return {
            "verdict": UNKNOWN if is_unknown else self.classes[winner],
            "confidence": share if is_unknown else float(probabilities[winner]),
            "reason": REASONS[int(unfamiliar.mode().values)] if is_unknown else None,
            "nearest_class": self.classes[winner],
            "probabilities": dict(zip(map(str, self.classes), probabilities.tolist(), strict=True)),
            "candidates": [self.classes[winner]],
            **self._measures(logits),
        }

    def verdict(
        self, blocks: Iterable[Evidence], in_seconds: bool, findings: Sequence[Finding] = ()
    ) -> Verdict:
        """The verdict on one recording, from the evidence of each of its blocks in turn, and from
        what was found wrong with the measurement."""
        windows = Evidence(*map(torch.cat, zip(*blocks, strict=True)))
        duration = float((windows.ends - windows.starts).mean())
        step = max(round(STEP_SECONDS / duration) if in_seconds else 0, STEP_WINDOWS)
        step = 1 if in_seconds and duration > STEP_SECONDS / 2 else step
        stretches = self._stretches(windows, step)
        verdict = self.vote(windows)
        if not verdict["reason"] and self.healthy_class in (verdict["verdict"], None):
            verdict = self._unless_it_changes(verdict, windows, stretches, step)
        is_healthy = verdict["verdict"] == self.healthy_class
        if decisive := [each.text for each in findings if each.withholds(is_healthy)]:
            verdict |= {"verdict": UNKNOWN, "reason": decisive[0]}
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
                for stretch in stretches
            ],
        }

    def _unfamiliar(self, x: Signals) -> Tensor:
        return self.novelty.assess(x)[1].cpu()

    def _measures(self, logits: Tensor) -> Verdict:
        return {}

    def _stretches(self, windows: Evidence, step: int) -> list[slice]:
        """Runs of windows over which the steps' verdict stays the same."""
        count = len(windows.reasons)
        edges = [*range(0, max(count - step, 0) + 1, step), count]
        steps = itertools.starmap(slice, itertools.pairwise(edges))
        runs = itertools.groupby(steps, lambda each: self.vote(windows.of(each))["verdict"])
        return [slice(run[0].start, run[-1].stop) for run in (list(run) for _, run in runs)]

    def _unless_it_changes(
        self, usual: Verdict, windows: Evidence, stretches: list[slice], step: int
    ) -> Verdict:
        """A fault, or else an unknown stretch, that lasts or keeps coming back is not outvoted."""
        is_unknown = windows.reasons > 0
        # Faults count together, so that two of them taking turns do not hide each other.
        is_other = windows.logits.argmax(1) != self.classes.index(usual["verdict"])
        for is_trouble in (is_other & ~is_unknown, is_unknown):
            if spells := _lasting(is_trouble, stretches, LASTING_STEPS * step):
                found = self.vote(windows.of(spells))
                if self.healthy_class is None and not found["reason"]:
                    return found | {
                        "verdict": UNKNOWN,
                        "reason": f"It holds both {usual['verdict']} and {found['verdict']}, and "
                        "no class is known to be the healthy one: train with data.healthy.",
                    }
                return found
        return usual

    def _votes(self, windows: Evidence) -> dict[str, int]:
        """Each window votes for one class, or if it is unfamiliar for `unknown`."""
        is_familiar = windows.reasons == 0
        counts = windows.logits[is_familiar].argmax(1).bincount(minlength=len(self.classes))
        votes = dict(zip(map(str, self.classes), counts.tolist(), strict=True))
        if not is_familiar.all():
            votes[UNKNOWN] = votes.get(UNKNOWN, 0) + int((~is_familiar).sum())
        return votes


class DetectorJudge(Judge):
    """The judge of a model that has learnt from healthy recordings alone."""

    is_detector = True

    @property
    def healthy_class(self) -> Any:
        return self.classes[0]

    def expected(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels == self.healthy, *self.classes)

    def admit(self, labels: list[Any]) -> None:
        require(
            labels == [self.healthy],
            f"a detector learns from more {self.healthy} data only; with faults, train again",
        )

    def _unfamiliar(self, x: Signals) -> Tensor:
        # A running machine unlike the healthy ones is just what a detector looks for.
        reasons = super()._unfamiliar(x)
        return reasons * ((reasons == novelty.DEAD) | (reasons == novelty.QUIET))

    def _measures(self, logits: Tensor) -> Verdict:
        return {"score": float((logits[:, 1] - logits[:, 0]).median())}


JUDGES = {kind.__name__: kind for kind in (Judge, DetectorJudge)}


def _lasting(is_trouble: Tensor, stretches: list[slice], least: int) -> list[int]:
    """The windows of the longest spell of trouble, or of all spells if only together they count."""
    spells: list[range] = []
    for stretch in stretches:
        if is_trouble[stretch].double().mean() >= LASTING_SHARE:
            goes_on = spells and spells[-1].stop == stretch.start
            spells.append(range((spells.pop() if goes_on else stretch).start, stretch.stop))
    if len(longest := max(spells, key=len, default=range(0))) >= least:
        return list(longest)
    together = list(itertools.chain(*spells))
    return together if len(together) >= max(least, RECURRING_SHARE * len(is_trouble)) else []
