"""One line of the results, and its target."""

from dataclasses import dataclass
from typing import Any, Self

from benchmarks.timing import Timing


@dataclass(frozen=True)
class Point:
    """A row's place in the scaling plots."""

    subject: str
    task: str
    cycles: int
    samples: int


@dataclass(frozen=True)
class Row:
    """A target bounds the ratio where there is one, else the amount, else the seconds.

    A row with no figure was skipped or failed, and its note says why.
    """

    name: str
    ours: Timing | None = None
    other: Timing | None = None
    ratio: float | None = None
    amount: float | None = None
    unit: str = ""  # of the amount
    peak_mb: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""
    point: Point | None = None

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        kinds = {"ours": Timing, "other": Timing, "point": Point}
        nested = {key: kind(**values[key]) for key, kind in kinds.items() if values[key]}
        return cls(**values | nested)

    @property
    def figure(self) -> tuple[float, str] | None:
        """What this package took, with its unit."""
        if self.amount is not None:
            return self.amount, self.unit
        return (self.ours.median, "s") if self.ours else None

    @property
    def met(self) -> bool | None:
        if self.figure is None:
            return None
        judged = self.figure[0] if self.ratio is None else self.ratio
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most


def speed_up(
    name: str, ours: Timing, other: Timing, at_least: float | None = None, note: str = ""
) -> Row:
    """How many times faster ours is."""
    return Row(name, ours, other, other.median / ours.median, at_least=at_least, note=note)


def cost(
    name: str, ours: Timing, other: Timing, at_most: float | None = None, note: str = ""
) -> Row:
    """How many times longer ours takes."""
    return Row(name, ours, other, ours.median / other.median, at_most=at_most, note=note)


def memory(name: str, megabytes: float | None, at_most: float, note: str = "") -> Row:
    if megabytes is None:
        return Row(name, note="skipped: a process's peak memory is read on Linux only")
    return Row(name, amount=megabytes, unit="MB", at_most=at_most, note=note)
