"""What every step of a model has in common."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.segments import as_signal
from esnfault.nn.context import Context, numbered
from esnfault.nn.signals import Signals


@dataclass(frozen=True)
class Training:
    """What a stage may need beside its data and labels. Most need none of it."""

    context: Context | None = None
    validation: Tensor | None = None  # one bool an item: judge epochs on these, learn from the rest
    trainer: dict[str, Any] = field(default_factory=dict)  # options for Lightning's Trainer
    folder: Path | None = None  # for logs and checkpoints; None writes nothing
    is_aside: bool = False  # a trial or a refit, which the user's loggers and monitors do not see
    cache: Callable[..., Any] | None = None  # stands in for `pipeline.transform(signals, context)`

    def of(self, mask: Tensor) -> Self:
        """For a part of the items, none of which is set aside for validation."""
        context = None if self.context is None else self.context[mask]
        return replace(self, context=context, validation=None)

    def ties(self, count: int) -> tuple[Tensor, Tensor]:
        """Each item's group and condition, as numbers: all 0 if nothing tells items apart."""
        context = Context.of(count) if self.context is None else self.context
        groups, conditions = numbered(context.group), numbered(context.condition)
        # Items that each have a group of their own may still come from one recording.
        return torch.from_numpy(groups * (groups.max() + 1 < count)), torch.from_numpy(conditions)


class Stage(nn.Module):
    """A module whose constructor takes JSON values and keeps each under its own name.

    Fitted state lives in buffers, which are empty until `fit` or `load_state_dict` sizes them.
    If the stage reads signals, its `fit` gets them as `Signals`, whatever the caller gave.
    """

    reads_signals: ClassVar[bool] = False  # forward takes (n, channels, time) and lengths
    writes_signals: ClassVar[bool] = False  # and returns the same shape
    reads_context: ClassVar[tuple[str, ...]] = ()  # fields of `Context`; forward takes each by name
    needs_validation: ClassVar[bool] = False
    optional_as: ClassVar[str | None] = None  # the name under which an ablation may leave it out

    def __init__(self) -> None:
        super().__init__()
        self._size_limits: dict[str, tuple[int, int]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() & {"fit", "fit_transform", "partial_fit"}:
            setattr(cls, name, _taking_arrays(vars(cls)[name]))

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    @classmethod
    def learns(cls) -> bool:
        return cls.fit is not Stage.fit

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.defaults()}

    def with_settings(self, changes: dict[str, Any]) -> Self:
        """An unfitted copy, with those of `changes` that this stage has."""
        kept = self.settings()
        return type(self)(**{name: changes.get(name, value) for name, value in kept.items()})

    def for_refit(self) -> Self:
        """The unfitted stage to train on more data, once this one has been scored."""
        return self.with_settings({})

    def fit(self, x: Any, labels: Tensor | None = None, training: Training | None = None) -> Self:
        """Learn from the whole training set; `labels` are class numbers from 0."""
        return self

    def footprint(self, x: Tensor) -> int:
        """The elements that one item of the batch `x` takes up in `forward`, to size chunks by."""
        return x.shape[1:].numel()

    def diagnostics(self) -> dict[str, Any]:
        """JSON values about the last `fit`, for the run's result."""
        return {}

    def register_fitted(self, *names: str) -> None:
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def register_size(self, name: str, low: int, high: int) -> None:
        """A fitted whole number that shapes depend on, and 0 until then.

        It is saved like a buffer, but kept as an `int`: a graph cannot read a buffer's value.
        """
        setattr(self, name, 0)
        self._size_limits[name] = low, high
        # Follows `.to(device)`, so that the whole state is on one device.
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    def require_fitted(self, state: Tensor | int) -> None:
        is_fitted = state.numel() if isinstance(state, Tensor) else state
        require(is_fitted, f"{type(self).__name__} is not fitted: call fit first")

    def matching(self, x: Any, fitted: Tensor) -> Tensor:
        """`x` as a table with a column for each row of `fitted`, and with its precision."""
        self.require_fitted(fitted)
        table, name = as_table(x), type(self).__name__
        width = table.shape[1]
        require(width == len(fitted), f"{name} was fitted on {len(fitted)} features, not {width}")
        return table.to(fitted.dtype)

    def generator(self, seed: int) -> torch.Generator:
        """A CPU generator, so that a seed means the same on every device; one stream a stage."""
        return torch.Generator().manual_seed(zlib.crc32(f"{type(self).__name__} {seed}".encode()))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        for name in self._size_limits:
            state[prefix + name] = torch.tensor(
                getattr(self, name), device=self.get_buffer("_anchor").device
            )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        _, _, missing, *_ = args
        for name, limits in self._size_limits.items():
            if (size := state.pop(prefix + name, None)) is None:
                missing.append(prefix + name)
            else:
                setattr(self, name, size.item() and checks.whole(name, size.item(), *limits))
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state:
                setattr(self, name, torch.empty_like(state[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state, prefix, *args)


def _taking_arrays(learn: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(learn)
    def converting(self: Stage, x: Any, *args: Any, **kwargs: Any) -> Any:
        return learn(self, Signals.of(x) if self.reads_signals else x, *args, **kwargs)

    return converting


def as_table(x: Any) -> Tensor:
    """An (n, ...) array or tensor as (n, features) floats."""
    table = x if isinstance(x, Tensor) else as_signal(x)
    require(table.ndim >= 2, f"features have the shape (n, ...), not {tuple(table.shape)}")
    return (table if table.is_floating_point() else table.float()).flatten(1)
