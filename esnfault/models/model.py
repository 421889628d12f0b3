"""A fitted model: how it cuts recordings, the pipeline that scores windows, and its judge."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from esnfault.data.dataset import Dataset
from esnfault.data.measurement import Profile, References, check
from esnfault.data.preprocessing import Preprocessing
from esnfault.data.quality import Finding
from esnfault.errors import concerning, require
from esnfault.io import Recording, read_blocks
from esnfault.models.history import Lesson, with_lesson
from esnfault.models.judge import NO_CYCLES, Evidence, Judge, Verdict
from esnfault.models.memory import Memory
from esnfault.nn.context import Context, positions_of
from esnfault.nn.novelty import DEAD
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training


@dataclass(frozen=True)
class Model:
    name: str
    preprocessing: Preprocessing | None  # None for a table of features
    pipeline: Pipeline
    judge: Judge
    memory: Memory
    references: References
    width: int  # channels of a signal, or columns of a table of features
    seed: int
    history: list[Lesson]
    columns: Sequence[str] = ()  # the names in the DataFrame that it was fitted on

    @property
    def input(self) -> str:
        return "features" if self.preprocessing is None else "signals"

    @property
    def classes(self) -> list[Any]:
        """In the order of the pipeline's outputs."""
        return self.judge.classes

    def to(self, device: torch.device) -> Self:
        self.pipeline.to(device)
        self.judge.to(device)
        return self

    @torch.inference_mode()
    def logits(self, x: Batch, context: Context) -> Tensor:
        return self._numbers(self.pipeline.logits(self._checked(x), context))

    @torch.inference_mode()
    def assess(self, x: Batch, context: Context) -> Evidence:
        x = self._checked(x)
        features = self.pipeline.part(None, -1).transform(x, context)
        logits = self._numbers(self.pipeline.part(-1, None).logits(features, context))
        return self.judge.weigh(x, features, logits, context)

    def diagnose(
        self,
        path: str | os.PathLike[str],
        channel: Any = None,
        sample_rate: float | None = None,
        tacho: str | None = None,
        **known: Any,
    ) -> Verdict:
        """The verdict on a file, which is read a block at a time."""
        plan = self.recording_plan()
        with concerning(Path(path)):
            tacho = tacho or plan.tacho
            blocks = read_blocks(path, channel, sample_rate, tacho=tacho, like=plan.channels)
            return {"file": os.fspath(path), **self.verdict(blocks, **known)}

    def verdict(
        self,
        blocks: Iterable[Recording],
        rpm: float | None = None,
        recalling: bool = False,
        **known: Any,
    ) -> Verdict:
        """The verdict on a recording, given as consecutive blocks and any fields of its `Context`.

        With `recalling`, `trained_on` says whether the model has learnt from it.
        """
        plan, learnt, stream = self.recording_plan(), [], iter(blocks)
        meter = plan.meter(first := next(stream), rpm)
        blocks = meter.passing(itertools.chain([first], stream))

        def evidence() -> Iterator[Evidence]:
            for cut in plan.cut(blocks, rpm):
                context = Context.of(len(cut.lengths), **known, **cut.measured)
                x = Signals.join([cut.samples], cut.lengths)
                found = self.assess(x, context)
                if recalling:
                    learnt.append((self.memory.recall(x) >= 0).any())
                is_lost = torch.from_numpy(cut.is_lost) & (found.reasons != DEAD)
                yield found._replace(reasons=found.reasons.masked_fill(is_lost, NO_CYCLES))

        found = list(evidence())
        findings = self.findings(meter.profile(), found[0])
        verdict = self.judge.verdict(found, bool(plan.sample_rate), findings)
        return verdict | {"trained_on": any(learnt)} if recalling else verdict

    def verdicts(self, data: Dataset, evidence: Evidence | None = None) -> list[Verdict]:
        """The verdict on each recording that is already cut into windows, and perhaps assessed."""
        evidence = evidence or self.assess(data.signals, data.context)
        in_seconds = bool(self.recording_plan().sample_rate)
        verdicts = []
        for positions in positions_of(data.context.recording):
            own, at = evidence.of(torch.from_numpy(positions)), data.context.recording[positions[0]]
            findings = self.findings(data.profiles[at], own) if data.profiles else []
            verdicts.append(self.judge.verdict([own], in_seconds, findings))
        return verdicts

    def findings(self, profile: Profile, windows: Evidence) -> list[Finding]:
        """What is wrong with the measurement that these windows come from."""
        window = float(windows.ends[0] - windows.starts[0]) * (profile.sample_rate or 1)
        uses_speed = any("rpm" in stage.reads_context for stage in self.pipeline)
        uses_speed |= self.recording_plan().cycles_from in ("rpm", "tacho")
        return check(profile, self.references.others(), window, uses_speed)

    def recording_plan(self) -> Preprocessing:
        require(self.preprocessing, "this model takes a table of features, not recordings")
        assert self.preprocessing is not None
        return self.preprocessing

    @torch.no_grad()
    def updated(self, data: Dataset[Any]) -> Self:
        """A model that has also learnt what is new in `data`. Only its last stage changes."""
        self.require_updatable()
        *ahead, last = self.pipeline
        learner: Any = copy.deepcopy(last)
        judge, memory = copy.deepcopy(self.judge), copy.deepcopy(self.memory)
        judge.admit(np.unique(data.label_names).tolist())
        data = replace(data, signals=self._checked(data.signals))
        labels = judge.numbers(data.label_names)
        is_new = data.is_learnable()
        is_new &= self.memory.recall(data.signals) != labels.numpy()
        if not is_new.any():
            return self
        x, labels, context = data[is_new].signals, labels[is_new], data.context[is_new]
        features = self.pipeline.part(None, -1).transform(x, context)
        learner.partial_fit(features, labels, Training(context))
        return replace(
            self,
            pipeline=Pipeline([*ahead, learner]).to(self.pipeline.device),
            judge=judge.learn(x, features, labels, context, None),
            memory=memory.learn(x, labels),
            references=copy.deepcopy(self.references).learn(data[is_new].own_profiles()),
            history=with_lesson(self.history, data[is_new]),
        ).verified(x, context)

    def require_updatable(self) -> None:
        require(
            hasattr(self.pipeline.stages[-1], "partial_fit"),
            f"{self.name} is trained by back-propagation and cannot be updated: train it again on "
            "all the data, or use a model with a closed-form readout",
        )

    def verified(self, x: Batch, context: Context) -> Self:
        """This model, if it is finite and works on the data that it has just learnt from."""
        few = torch.linspace(0, len(x) - 1, min(len(x), 4)).long()
        with torch.inference_mode():
            logits = self.pipeline.logits(x[few], context[few])
        # A NaN carries through a sum. Infinity has its uses in a stage's state.
        sums = [each.abs().sum().float() for each in self.pipeline.state_dict().values()]
        require(
            logits.isfinite().all() and not (sums and torch.stack(sums).isnan().any()),
            f"{self.name} cannot be fitted to this data: the result is not finite. "
            "Check that all recordings have one unit, and no glitches",
        )
        return self

    def _numbers(self, logits: Tensor) -> Tensor:
        logits = logits.double().cpu()
        require(
            not logits.isnan().any(),
            f"{self.name} gives no number for some windows: their values are out of its range",
        )
        return logits

    def _checked(self, x: Batch) -> Batch:
        width, kind = (
            (x.channels, "channels") if isinstance(x, Signals) else (x.shape[1], "features")
        )
        require(
            width == self.width, f"the data has {width} {kind}, but the model takes {self.width}"
        )
        return x.to(self.pipeline.device)
