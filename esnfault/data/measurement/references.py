"""The recordings that a measurement is compared with."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from esnfault.data.measurement import shaft, spectra
from esnfault.data.measurement.profile import Profile
from esnfault.functional.held_out import spread_out
from esnfault.nn.stage import Stage

MOST_REFERENCES = 48


class Others(NamedTuple):
    """One row for each recording to compare with."""

    floors: np.ndarray  # (n, channels, bands)
    resonances: np.ndarray
    levels: np.ndarray  # (n, channels), NaN if it is too short to have floors
    textures: np.ndarray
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
                spectra.resonances(each.floors),
                *spectra.level_and_texture(each.floors),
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

    def only(self, is_kept: np.ndarray) -> Others | None:
        if is_kept.all():
            return self
        return Others(*(column[is_kept] for column in self)) if is_kept.any() else None


def chosen(count: int, most: int = MOST_REFERENCES) -> np.ndarray:
    """The positions of those among `count` recordings that serve as references."""
    return spread_out(torch.arange(count), most).numpy()


class References(Stage):
    """A bounded choice of a model's training recordings. It is saved with the model."""

    def __init__(self) -> None:
        super().__init__()
        self.register_fitted(*Others._fields)

    def others(self) -> Others | None:
        columns = [self.get_buffer(name).float().numpy() for name in Others._fields]
        return Others(*columns) if len(columns[0]) else None

    def learn(self, profiles: Sequence[Profile]) -> Self:
        """Take in recordings, beside any learnt before. Up to half the room goes to the new."""
        if not profiles:
            return self
        old = self.others()
        room = MOST_REFERENCES - min(len(old.floors), MOST_REFERENCES // 2) if old else None
        others = Others.of([profiles[at] for at in chosen(len(profiles), room or MOST_REFERENCES)])
        if old:
            kept = chosen(len(old.floors), MOST_REFERENCES - len(others.floors))
            others = Others(
                *(np.concatenate([a[kept], b]) for a, b in zip(old, others, strict=True))
            )
        for name, column in others._asdict().items():
            values = torch.from_numpy(column)
            setattr(
                self,
                name,
                values.half() if name in ("floors", "resonances", "patterns") else values,
            )
        return self
