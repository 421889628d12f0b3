"""What is known of each window beside its samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from esnfault.errors import require

_TEXTS = ("machine", "condition", "load", "side")
_NUMBERS = (
    "rpm",
    "acceleration",
    "nominal_rpm",
    "cylinders",
    "sample_rate",
    "hours",
    "time",
    "duration",
    "clipped",
)


@dataclass(frozen=True)
class Context:
    """One value a window. What is not known is empty text or NaN.

    A recording's windows stand together, in order of time.
    """

    recording: np.ndarray  # the number of the file, or of the manifest's row
    original: np.ndarray  # a number that whole copies of one recording share
    group: np.ndarray  # a number that recordings share if they must be held out together
    overlaps: np.ndarray  # the recording shares samples with another, and is no whole copy of it
    machine: np.ndarray  # the manifest's name for the group
    condition: np.ndarray  # the name of the speed and load
    load: np.ndarray
    side: np.ndarray  # train, val or test, where the data declares it
    rpm: np.ndarray  # during this window
    acceleration: np.ndarray  # its rise, in r/min a second
    nominal_rpm: np.ndarray  # stated for the whole recording
    cylinders: np.ndarray
    sample_rate: np.ndarray  # of this window's samples, also after resampling to crank angle
    hours: np.ndarray  # at which the recording starts
    time: np.ndarray  # at which the window starts in its recording: in s, or else in samples
    duration: np.ndarray  # in the unit of `time`
    clipped: np.ndarray  # the share of its samples that the recorder clipped

    @classmethod
    def of(cls, count: int, **known: Any) -> Self:
        """From one value for all windows, or one for each. By default each is its own recording."""
        given = {name: np.asarray(each) for name, each in known.items() if each is not None}
        for name, values in given.items():
            require(
                values.shape in ((), (count,)),
                f"{name} needs one value, or {count}, not an array of shape {values.shape}",
            )
            kind = str if name in _TEXTS else float if name in _NUMBERS else values.dtype
            values = values.astype(kind, copy=False)
            given[name] = values if values.ndim else np.full(count, values)
        recording = given.get("recording", np.arange(count))
        blanks = {
            **dict.fromkeys(("recording", "original", "group"), recording),
            **dict.fromkeys(_TEXTS, np.full(count, "")),
            **dict.fromkeys(_NUMBERS, np.full(count, np.nan)),
            "overlaps": np.zeros(count, bool),
        }
        return cls(**blanks | given)

    def __len__(self) -> int:
        return len(self.recording)

    def __getitem__(self, index: np.ndarray | Tensor | slice) -> Self:
        index = index.cpu().numpy() if isinstance(index, Tensor) else index
        return type(self)(*(values[index] for values in vars(self).values()))

    def tensors(self, names: Iterable[str]) -> dict[str, Tensor]:
        """Some of the numeric fields, on the CPU, as a stage's `forward` takes them."""
        return {name: torch.tensor(getattr(self, name)) for name in names}


def positions_of(keys: np.ndarray) -> list[np.ndarray]:
    """For each whole number among `keys`, the positions that have it."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def numbered(values: np.ndarray) -> np.ndarray:
    """A number from 0 for each value, equal where the values are."""
    return np.unique(values, return_inverse=True)[1]
