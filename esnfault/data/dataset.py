"""A set of windows with their context and labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from esnfault.data.measurement import Profile, dead_among, profile_of_windows
from esnfault.data.preprocessing import Preprocessing
from esnfault.data.quality import is_running
from esnfault.nn.context import Context, positions_of
from esnfault.nn.signals import Batch, Signals


@dataclass(frozen=True)
class Dataset[X: Batch = Signals]:
    signals: X  # or a user's own table of features
    context: Context
    labels: np.ndarray  # positions in `classes`; the class of an unlabelled recording is ""
    classes: list[Any]
    healthy: Any = None
    preprocessing: Preprocessing | None = None  # None for a table of features
    name: str = ""  # for people; says so where the data is simulated
    recordings: Sequence[str] = ()  # their names, by `context.recording`
    profiles: Sequence[Profile] = ()  # likewise, where whole recordings were read

    @property
    def label_names(self) -> np.ndarray:
        return np.array(self.classes)[self.labels]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: np.ndarray) -> Self:
        signals: Any = self.signals[torch.from_numpy(index)]
        return replace(
            self, signals=signals, context=self.context[index], labels=self.labels[index]
        )

    def own_profiles(self) -> list[Profile]:
        """Of the recordings that it holds. Where it has only windows, a class stands in for one."""
        if self.profiles:
            return [self.profiles[at] for at in np.unique(self.context.recording)]
        if not (isinstance(self.signals, Signals) and self.preprocessing):
            return []
        rate = self.preprocessing.sample_rate
        return [
            profile_of_windows(self.signals[torch.from_numpy(members)], rate)
            for members in positions_of(self.labels)
        ]

    def is_learnable(self) -> np.ndarray:
        """False for each window in which the machine or a sensor is off.

        A whole recording is off if it seems so both among all and within its own class, as a
        healthy machine may well be the quietest.
        """
        is_on, owners = is_running(self.signals, self.labels, self.context), self.context.recording
        if not self.profiles:
            return is_on
        suspects = np.unique(owners)[dead_among(self.own_profiles())]
        for label in np.unique(self.labels[np.isin(owners, suspects)]):
            own = np.unique(owners[self.labels == label])
            is_dead = dead_among([self.profiles[at] for at in own], 0.5) & np.isin(own, suspects)
            if not is_dead.all():
                is_on &= ~np.isin(owners, own[is_dead])
        return is_on

    def content_hash(self: Dataset) -> str:
        x = self.signals
        return digest(x.samples, x.starts, x.lengths, self.labels, *vars(self.context).values())


def digest(*arrays: np.ndarray | torch.Tensor) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        values = array.cpu().numpy() if isinstance(array, torch.Tensor) else array
        hashed.update(str(values.shape).encode())
        hashed.update(np.ascontiguousarray(values).data)
    return hashed.hexdigest()[:16]
