"""The recordings that a measurement is compared with."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from esnfault.data.measurement import shaft
from esnfault.data.measurement.profile import Profile
from esnfault.functional.held_out import spread_out
from esnfault.nn.stage import Stage

MOST_REFERENCES = 48
# Among recordings that nobody has vouched for, this share must agree with a reading.
QUORUM = 0.25


class Others(NamedTuple):
    """One row for each recording to compare with."""

    floors: np.ndarray  # (n, channels, bands)
    patterns: np.ndarray  # (n, 2 x orders): its lines, or zeros unless they bear its speed out
    is_contradicted: np.ndarray  # (n,): its lines do not fit its stated speed
    sample_rates: np.ndarray  # (n,), NaN if not known
    swings: np.ndarray  # (n, channels), from lowest to highest value
    clipped: np.ndarray  # (n, channels), as a share of its samples
    dropped: np.ndarray

    @classmethod
    def of(cls, profiles: Sequence[Profile]) -> Self:
        rows = [
            (
                each.floors,
                shaft.pattern(each.lines),
                shaft.rival_ratio(each.lines) is not None,
                each.sample_rate or np.nan,
                [channel.high - channel.low for channel in each.channels],
                [channel.clipped / each.length for channel in each.channels],
                [channel.dropped / each.length for channel in each.channels],
            )
            for each in profiles
        ]
        return cls(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))

    def only(self, index: np.ndarray) -> Others:
        return Others(*(column[index] for column in self))


def chosen(count: int, most: int = MOST_REFERENCES) -> np.ndarray:
    """The positions of those among `count` recordings that serve as references."""
    return spread_out(torch.arange(count), most).numpy()


def agreed(values: np.ndarray, quorum: float) -> np.ndarray:
    """The highest value that this share of the others reaches. They lie along the last axis."""
    return np.sort(values)[..., -1 - int(quorum * (values.shape[-1] - 1))]


class References(Stage):
    """A bounded choice of a model's training recordings. It is saved with the model."""

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted(*Others._fields)

    def others(self) -> Others | None:
        columns = [self.get_buffer(name).numpy().astype(np.float32) for name in Others._fields]
        return Others(*columns) if len(columns[0]) else None

    def learn(self, profiles: Sequence[Profile]) -> Self:
        """Take in recordings, beside any learnt before. Up to half the room goes to the new."""
        if not profiles:
            return self
        old = self.others()
        room = MOST_REFERENCES - min(len(old.floors), MOST_REFERENCES // 2) if old else None
        others = Others.of([profiles[at] for at in chosen(len(profiles), room or MOST_REFERENCES)])
        if old:
            old = old.only(chosen(len(old.floors), MOST_REFERENCES - len(others.floors)))
            others = Others(*map(np.concatenate, zip(old, others, strict=True)))
        for name, column in others._asdict().items():
            values = torch.from_numpy(column)
            setattr(self, name, values.half() if name in ("floors", "patterns") else values)
        return self
