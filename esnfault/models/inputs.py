"""Users' arrays, tensors and lists, checked and turned into what a pipeline takes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_array, column_or_1d
from torch import Tensor

from esnfault import checks, limits
from esnfault.data.preprocessing import Preprocessing
from esnfault.data.quality import clipped_samples
from esnfault.errors import EsnfaultError, WrongTypeError, require
from esnfault.functional.held_out import spread_out
from esnfault.io import Recording
from esnfault.nn.context import Context, numbered
from esnfault.nn.signals import Batch, Signals

SHAPES = "(n, time), (n, channels, time) or a list of cycles"
ANY_SHAPE = {
    "ensure_2d": False,
    "allow_nd": True,
    "ensure_all_finite": False,
    "ensure_min_samples": 0,
    "ensure_min_features": 0,
}
RESHAPE = "Reshape your data: one item is x[None]"


def as_batch(x: Any, input: str) -> Batch:
    if not isinstance(x, list | tuple | np.ndarray | Tensor):
        x = _as_tensor(x, torch.float64)
    require(isinstance(x, list | tuple) or x.ndim > 0, f"x must be {SHAPES}")
    require(len(x), "x is empty")
    shape = tuple(getattr(x, "shape", ()))
    require(
        shape[1:] != (0,), f"x has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
    )
    if input == "features":
        table = _as_tensor(x, torch.float64)
        require(table.ndim == 2, f"x must be (n, features), not {tuple(table.shape)}. {RESHAPE}")
        _require_finite(table.T, torch.arange(len(table)))
        return table
    is_ragged = isinstance(x, list | tuple) or (x.ndim == 1 and x.dtype == object)
    signals = _from_cycles(x) if is_ragged else _from_array(_as_tensor(x, torch.float32))
    longest = int(signals.lengths.max())
    require(signals.channels and signals.lengths.min(), "x holds an item with no samples")
    require(
        signals.channels <= limits.MAX_CHANNELS,
        f"x has {signals.channels} channels, above the limit of {limits.MAX_CHANNELS}: "
        "time is the last axis",
    )
    require(
        longest <= limits.MAX_WINDOW,
        f"x holds an item of {longest} samples, above the limit of {limits.MAX_WINDOW}: cut it up",
    )
    _require_finite(signals.samples, signals.starts)
    return signals


def as_labels(y: Any, count: int) -> np.ndarray:
    require(y is not None, "fitting requires y to be passed, but the target y is None")
    labels = as_array(y)
    labels = column_or_1d(labels, warn=True) if labels.shape == (count, 1) else labels
    require(labels.shape == (count,), f"y must hold {count} labels, not shape {labels.shape}")
    if labels.dtype == object:
        kinds = {isinstance(label, str) for label in labels}
        require(
            len(kinds) == 1 and None not in labels, "y has missing labels, or text among numbers"
        )
        labels = np.array(labels.tolist())
    require(labels.dtype.kind in "Ubiuf", f"labels must be text or numbers, not {labels.dtype}")
    require(labels.dtype.kind != "f" or np.isfinite(labels).all(), "y has missing labels (NaN)")
    is_fractional = labels.dtype.kind == "f" and (labels % 1).any()
    require(
        not (is_fractional and len(np.unique(labels)) > max(count / 2, 20)),
        "y holds continuous measurements, not classes: nearly every value is different",
    )
    return labels


def as_context(
    count: int,
    groups: Any = None,
    conditions: Any = None,
    rpm: Any = None,
    cylinders: Any = None,
    sample_rate: float | None = None,
) -> Context:
    """Each item is a recording of its own, unless `groups` joins some."""
    for name, values in (("groups", groups), ("conditions", conditions)):
        require(
            values is None or as_array(values).shape == (count,), f"{name} needs {count} values"
        )
    speeds = _amounts("rpm", rpm, checks.rpm)
    return Context.of(
        count,
        recording=None if groups is None else numbered(as_array(groups).astype(str)),
        condition=None if conditions is None else as_array(conditions),
        rpm=speeds,
        nominal_rpm=speeds,
        cylinders=_amounts("cylinders", cylinders, checks.cylinders),
        sample_rate=sample_rate,
    )


def _amounts(name: str, given: Any, check: Callable[[str, Any], Any]) -> np.ndarray | None:
    """One number or several, of which some may be NaN for not known."""
    if given is None:
        return None
    try:
        values = as_array(given).astype(float)
    except TypeError, ValueError:
        raise EsnfaultError(f"{name} must be a number, or one for each item") from None
    for value in np.unique(values[~np.isnan(values)]).tolist():
        check(name, value)
    return values


def clipped_shares(x: Batch, most: int | None = None) -> np.ndarray:
    """The share of each item's samples that is clipped; NaN for all but `most` of the items."""
    shares = np.full(len(x), np.nan)
    if isinstance(x, Signals):
        samples, starts, lengths = (each.cpu().numpy() for each in (x.samples, x.starts, x.lengths))
        for at in spread_out(torch.arange(len(x)), most or len(x)).tolist():
            item = samples[:, starts[at] : starts[at] + lengths[at]]
            shares[at] = clipped_samples(item).any(0).mean()
    return shares


def as_recording(x: Any, sample_rate: float | None, plan: Preprocessing) -> Recording:
    """A user's `Recording` with the model's channels in their order, or an array as one."""
    rate = None if sample_rate is None else checks.positive("sample_rate", sample_rate)
    if isinstance(x, Recording):
        rows = list(range(len(x.channels)))
        if set(plan.channels) <= set(x.sensors):
            rows = [x.sensors.index(name) for name in plan.channels]
        return replace(
            x,
            samples=x.samples[rows],
            sample_rate=x.sample_rate or rate,
            channels=tuple(x.channels[row] for row in rows),
            units=tuple(x.units[row] for row in rows),
        )
    samples = torch.atleast_2d(_as_tensor(x, torch.float32)).cpu()
    require(
        samples.ndim == 2 and len(samples) == len(plan.channels) and samples.numel(),
        f"a recording must be (time,) or (channels, time) with {len(plan.channels)} channels, "
        f"not {tuple(samples.shape)}",
    )
    require(samples.isfinite().all(), "the recording holds NaN or infinity")
    return Recording(samples.numpy(), rate or plan.sample_rate, plan.channels, plan.units)


def as_array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


def _as_tensor(x: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(x, Tensor):
        require(not x.is_complex(), "x must be real, not complex")
        return x.detach().to(dtype)
    kind = np.float32 if dtype == torch.float32 else np.float64
    with sklearn_errors("x must hold real numbers: "), np.errstate(over="ignore"):
        # scikit-learn's check is slow beside one window's prediction.
        if not (isinstance(x, np.ndarray) and x.dtype.kind in "fiu"):
            x = check_array(x, dtype="numeric", **ANY_SHAPE)
        return torch.from_numpy(np.require(x, kind, ["C", "W"]))


@contextmanager
def sklearn_errors(opening: str = "") -> Iterator[None]:
    """Raise what scikit-learn's checks find as our own error, in their words."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = WrongTypeError if isinstance(error, TypeError) else EsnfaultError
        raise kind(f"{opening}{error}") from None


def _from_array(x: Tensor) -> Signals:
    require(x.ndim in (2, 3), f"x must be {SHAPES}, not {tuple(x.shape)}. {RESHAPE}")
    return Signals.stack(x if x.ndim == 3 else x[:, None])


def _from_cycles(x: Any) -> Signals:
    cycles = [_as_tensor(cycle, torch.float32) for cycle in x]
    require(
        all(cycle.ndim in (1, 2) for cycle in cycles),
        "each cycle in x must be (time,) or (channels, time); for one cycle use [x]",
    )
    cycles = [cycle if cycle.ndim == 2 else cycle[None] for cycle in cycles]
    counts = sorted({len(cycle) for cycle in cycles})
    require(len(counts) == 1, f"the cycles in x differ in their number of channels: {counts[:5]}")
    return Signals.join(cycles, torch.tensor([cycle.shape[1] for cycle in cycles]))


def _require_finite(columns: Tensor, starts: Tensor) -> None:
    # Extremes carry any NaN or infinity, and take one pass with no temporary.
    if not all(map(math.isfinite, torch.aminmax(columns))):
        first = (~columns.isfinite()).any(0).nonzero()[0].cpu()
        item = int(torch.searchsorted(starts, first, right=True)) - 1
        raise EsnfaultError(f"x[{item}] holds NaN or infinity")
