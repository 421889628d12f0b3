"""A labelled set of windows, and where each came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch

from esnfault.data.preprocessing import Preprocessing
from esnfault.errors import require
from esnfault.nn.signals import Signals
from esnfault.text import some

# Measured speeds within this share of each other are one condition.
SAME_SPEED = 0.02
HEALTHY_NAMES = (
    *("normal", "healthy", "ok", "good", "baseline", "nominal", "nofault", "faultfree"),
    *("normalcondition", "正常"),
)


@dataclass(frozen=True)
class Origins:
    """One value a window. A recording's windows stand together, in order of time."""

    label: np.ndarray  # class number
    piece: np.ndarray  # number of the manifest's row or the file
    recording: np.ndarray  # number; copies of one recording share it
    group: np.ndarray  # number; recordings that must stay on one side of a split share it
    condition: np.ndarray  # text, empty where unknown
    rpm: np.ndarray  # NaN where unknown
    load: np.ndarray  # text, empty where unknown
    side: np.ndarray  # train, val or test where the data declares it, else empty
    overlaps: np.ndarray  # its file shares some samples with another, and is no whole copy of it

    @classmethod
    def of_items(cls, labels: np.ndarray, groups: Any = None, conditions: Any = None) -> Self:
        """For bare arrays, where each item is a recording unless `groups` joins some."""
        count = len(labels)
        for name, values in (("groups", groups), ("conditions", conditions)):
            require(values is None or np.shape(values) == (count,), f"{name} needs {count} values")
        blank = np.full(count, "")
        group = np.arange(count) if groups is None else numbered(np.asarray(groups).astype(str))
        condition = blank if conditions is None else np.asarray(conditions).astype(str)
        rpm, overlaps = np.full(count, np.nan), np.zeros(count, bool)
        return cls(labels, group, group, group, condition, rpm, blank, blank, overlaps)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(getattr(self, each.name)[index] for each in fields(self)))


@dataclass(frozen=True)
class Dataset:
    signals: Signals
    origins: Origins
    classes: list[str]
    preprocessing: Preprocessing
    name: str  # for people; says so where the data is simulated
    healthy: str | None = None

    @property
    def labels(self) -> torch.Tensor:
        return torch.from_numpy(self.origins.label)

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, index: np.ndarray) -> Self:
        signals = self.signals[torch.from_numpy(index)]
        return replace(self, signals=signals, origins=self.origins[index])

    def content_hash(self) -> str:
        return digest(self.signals.samples, self.signals.starts, self.signals.lengths, self.labels)


def digest(*arrays: np.ndarray | torch.Tensor) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        values = array.cpu().numpy() if isinstance(array, torch.Tensor) else array
        hashed.update(str(values.shape).encode())
        hashed.update(np.ascontiguousarray(values).data)
    return hashed.hexdigest()[:16]


def numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def name_key(name: object) -> str:
    """What is left of a name once case, spacing and the spelling of a number are ignored."""
    text = " ".join(str(name).split()).casefold()
    try:
        return repr(float(text))
    except ValueError:
        return text.replace(" ", "")


def find_class(name: object, classes: Sequence[Any], setting: str) -> Any:
    matches = [each for each in classes if str(each) == str(name)] or [
        each for each in classes if name_key(each) == name_key(name)
    ]
    require(matches, f"{setting}={name} is not one of the classes: {some(classes, 30)}")
    return matches[0]


def healthy_class(classes: Sequence[Any], named: object = None) -> Any:
    """The class that the user named, else the one with a usual name, else None."""
    if named is not None:
        return find_class(named, classes, "healthy")
    return next(iter(_named_as_healthy(classes)), None)


def require_one_healthy(classes: Sequence[Any]) -> None:
    names = _named_as_healthy(classes)
    require(
        len(names) < 2,
        f"the classes {some(names)} all sound healthy: give them one label, or if they do differ, "
        "name the healthy one with data.healthy",
    )


def _named_as_healthy(classes: Sequence[Any]) -> list[Any]:
    plain = {name_key(each).replace("_", "").replace("-", ""): each for each in classes}
    return [plain[name] for name in HEALTHY_NAMES if name in plain]
