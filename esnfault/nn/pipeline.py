"""Stages in a row, run a chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from inspect import Parameter, signature
from itertools import takewhile
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.segments import as_signal, per_item
from esnfault.nn.context import Context
from esnfault.nn.plain import Plain
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage, Training
from esnfault.progress import progress

Known = dict[str, Tensor]
"""Fields of a batch's context, by name, on the CPU."""


class Pipeline(nn.Module):
    """A whole model: signals or features in, logits out.

    Data streams through the stages in chunks sized for each, so a large intermediate such as the
    bispectrum's image never exists for the whole set.

    Signals are `Signals`, or an (n, channels, time) tensor. Any torch module may stand among the
    stages; `fit` leaves its weights as they are.
    """

    anchor: Tensor

    def __init__(self, stages: Iterable[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_as_stages(stages))
        # Follows `.to(device)` even when no stage has any state.
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    def __iter__(self) -> Iterator[Stage]:
        return cast(Iterator[Stage], iter(self.stages))

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def part(self, start: int | None, stop: int | None) -> Pipeline:
        """A pipeline that shares some of these stages."""
        part = Pipeline(list(self)[start:stop])
        part.anchor = self.anchor
        return part

    def with_settings(self, changes: dict[str, Any]) -> Pipeline:
        """An unfitted copy on the same device, with some settings changed."""
        return Pipeline(stage.with_settings(changes) for stage in self).to(self.device)

    def fit(self, x: Batch, labels: Tensor | None = None, training: Training | None = None) -> Self:
        self._fit_stages(x, labels, training)
        return self

    def fit_transform(
        self, x: Batch, labels: Tensor | None = None, training: Training | None = None
    ) -> Batch:
        x, done = self._fit_stages(x, labels, training)
        return self.part(done, None)._prepare(x, training)

    def _fit_stages(
        self, x: Batch, labels: Tensor | None, training: Training | None
    ) -> tuple[Batch, int]:
        """Fit each stage. Returns the data as far as it got, and the stages it has been through."""
        x, done = _as_batch(x), 0
        labels = None if labels is None else torch.as_tensor(labels)
        for position, stage in enumerate(self):
            if stage.learns():
                x, done = self.part(done, position)._prepare(x, training).to(self.device), position
                if isinstance(x, Signals) and not stage.reads_signals:
                    x = x.padded()
                # A stage that computes its output in order to fit can hand it on.
                if shortcut := getattr(stage, "fit_transform", None):
                    x, done = shortcut(x, labels, training), position + 1
                else:
                    stage.fit(x, labels, training)
        return x, done

    def _prepare(self, x: Batch, training: Training | None) -> Batch:
        training = training or Training()
        makes_features = isinstance(x, Signals) and not all(stage.writes_signals for stage in self)
        if makes_features and training.cache:
            return training.cache(self, x, training.context)
        return self.transform(x, training.context)

    def forward(self, x: Tensor, lengths: Tensor | None = None, **context: Tensor) -> Tensor:
        """One padded batch through every stage at once, with any fields of its context by name."""
        return _through(self, x, lengths, context)

    @torch.no_grad()
    def transform(self, x: Batch, context: Context | None = None) -> Batch:
        """A set of any size through every stage."""
        x, stages, known = _as_batch(x), list(self), self.read_from(context)
        if not stages:
            return x
        writers = len(list(takewhile(lambda stage: stage.writes_signals, stages[:-1])))
        if isinstance(x, Signals) and isinstance(plain := stages[writers], Plain):
            signals = Signals.of(self.part(None, writers).transform(x, context))
            rest = self.part(writers + 1, None)
            return rest.transform(plain.on_signals(signals, self.device), context)
        if len(x) == 1 and not stages[-1].writes_signals:
            # Sorting, chunking and the progress bar would be a fifth of one window's time.
            item, lengths = _padded(x)
            return _through(stages, item.to(self.device), lengths, known)
        if isinstance(x, Tensor):
            return self._collect(_stream([x], stages, known, self.device), torch.arange(len(x)))
        if stages[-1].writes_signals:
            return self._rewrite(x, known)
        # Items of like length share a chunk, so little is spent on padding.
        order = x.lengths.argsort(stable=True)
        readers, known = writers + stages[writers].reads_signals, _part(known, order)
        features = (output for output, _ in self._read(x[order], stages[:readers], known))
        return self._collect(_stream(features, stages[readers:], known, self.device), order)

    def logits(self, x: Batch, context: Context | None = None) -> Tensor:
        """`transform`, for a pipeline that ends in a classifier."""
        logits = self.transform(x, context)
        assert isinstance(logits, Tensor)
        return logits

    def read_from(self, context: Context | None) -> Known:
        """The fields of the context that these stages read."""
        names = sorted({name for stage in self for name in stage.reads_context})
        return {} if context is None else context.tensors(names)

    def describe(self) -> list[dict[str, Any]]:
        """The stages' names and settings, as JSON values."""
        return [{"stage": type(stage).__name__, "settings": stage.settings()} for stage in self]

    def diagnostics(self) -> dict[str, Any]:
        return {name: value for stage in self for name, value in stage.diagnostics().items()}

    def _read(
        self, x: Signals, stages: Iterable[Stage], known: Known
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for chunk, own in _with_context(x.chunks(self.device), known):
            yield (
                _through(stages, chunk.padded().to(self.device), chunk.lengths, own),
                chunk.lengths,
            )

    def _rewrite(self, x: Signals, known: Known) -> Signals:
        pieces = []
        for output, lengths in self._read(x, self, known):
            times = torch.arange(output.shape[-1], device=self.device)
            by_channel = output.transpose(0, 1)
            is_padded = lengths.min() < len(times)
            is_real = times < per_item(lengths, output[:, 0])
            pieces.append(by_channel[:, is_real] if is_padded else by_channel.flatten(1))
        return Signals.join(pieces, x.lengths)

    def _collect(self, chunks: Iterator[Tensor], order: Tensor) -> Tensor:
        order, done, whole = order.to(self.device), 0, self.anchor
        with progress(type(list(self)[-1]).__name__, total=len(order)) as bar:
            for chunk in chunks:
                if not done:
                    whole = chunk.new_empty(len(order), *chunk.shape[1:])
                whole[order[done : done + len(chunk)]] = chunk
                done += len(chunk)
                bar.update(len(chunk))
        return whole


def _name_the_context(forward: Any) -> None:
    """`torch.export` writes broken shape checks for inputs that only `**context` declares."""
    *named, _ = (declared := signature(forward)).parameters.values()
    context = (Parameter(f.name, Parameter.KEYWORD_ONLY, default=None) for f in fields(Context))
    forward.__signature__ = declared.replace(parameters=[*named, *context])


_name_the_context(Pipeline.forward)


def _as_stages(modules: Iterable[nn.Module]) -> Iterator[Stage]:
    for module in modules:
        if isinstance(module, Pipeline):
            yield from module
        else:
            yield module if isinstance(module, Stage) else Plain(module)


def _as_batch(x: Any) -> Batch:
    return x if isinstance(x, Signals | Tensor) else as_signal(x)


def _through(stages: Iterable[Stage], x: Tensor, lengths: Tensor | None, known: Known) -> Tensor:
    for stage in stages:
        if lengths is not None and isinstance(stage, Plain):
            output = stage.on_signals(replace(Signals.of(x), lengths=lengths), x.device)
            x, lengths = _padded(output)
            continue
        own = {name: known[name] for name in stage.reads_context if name in known}
        x = stage(x, lengths, **own) if stage.reads_signals else stage(x, **own)
        lengths = lengths if stage.writes_signals else None
    return x


def _padded(x: Batch) -> tuple[Tensor, Tensor | None]:
    return (x, None) if isinstance(x, Tensor) else (x.padded(), x.lengths)


def _part(known: Known, index: Tensor | slice) -> Known:
    return {name: values[index] for name, values in known.items()}


def _with_context[Chunk: Batch](
    chunks: Iterable[Chunk], known: Known
) -> Iterator[tuple[Chunk, Known]]:
    done = 0
    for chunk in chunks:
        yield chunk, _part(known, slice(done, done + len(chunk)))
        done += len(chunk)


def _stream(
    chunks: Iterable[Tensor], stages: Sequence[Stage], known: Known, device: torch.device
) -> Iterator[Tensor]:
    def outputs(stage: Stage, inputs: Iterable[Tensor]) -> Iterator[Tensor]:
        for chunk, own in _with_context(_resized(inputs, stage, device), known):
            yield _through([stage], chunk, None, own)

    for stage in stages:
        chunks = outputs(stage, chunks)
    return iter(chunks)


def _resized(chunks: Iterable[Tensor], stage: Stage, device: torch.device) -> Iterator[Tensor]:
    """The same items, split or merged into chunks of about the size that suits `stage`."""
    held: list[Tensor] = []
    for chunk in chunks:
        size = items_per_chunk(stage.footprint(chunk), device)
        for piece in chunk.split(size):
            held.append(piece.to(device))
            if 2 * sum(map(len, held)) > size:
                yield held[0] if len(held) == 1 else torch.cat(held)
                held = []
    if held:
        yield torch.cat(held)
