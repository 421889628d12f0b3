"""What every format's reader hands over."""

from dataclasses import dataclass

import numpy as np

from esnfault.errors import EsnfaultError, require
from esnfault.limits import MAX_VALUES

HEAD = 2**17  # roles and rates are judged on this many samples, whole or streamed
SHORTEST_SIGNAL = 64  # beside a longer array, a shorter one is a note such as a calibration
OVERLOAD = np.float64(
    1e20
)  # nothing measures so much: instruments mark overloads with 9.9e37 or so


class NoSignalError(EsnfaultError):
    """The file is sound, but is not a recording."""


@dataclass(eq=False)
class Column:
    """One series of numbers in a file, or one block of it."""

    name: str  # empty where the file gives none
    values: np.ndarray
    unit: str | None = None
    rate: float | None = None
    rpm: float | None = None
    parent: str = ""  # the sheet, struct, group or matrix that holds it
    length: int | None = None  # over all blocks, where a file's columns can differ in it
    usual_rate: float | None = None  # known from elsewhere, so the user may overrule it
    rounding: float = 0  # relative; how far off `rate` may be, if it comes from a rounded step
    alias: str = ""  # its place in the file, where `name` comes from a label beside it
    fault: str | None = None  # why it must not be used
    is_audio: bool = False
    matrix: np.ndarray | None = None  # `values` is `matrix[row]`, which saves a copy
    row: int = 0

    @property
    def size(self) -> int:
        return len(self.values) if self.length is None else self.length

    @property
    def full_name(self) -> str:
        return f"{self.parent}/{self.name}" if self.parent and self.name else self.name


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.round(values)))


def check_size(values: int) -> None:
    require(
        values <= MAX_VALUES,
        f"holds {values:,} numbers, and at most {MAX_VALUES:,} are read at once; split it up",
    )


def check_complete(found: int, promised: int) -> None:
    require(
        found >= promised,
        f"is cut short: its header promises {promised:,} points, but only {found:,} follow",
    )
