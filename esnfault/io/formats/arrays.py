"""Columns from a tree of named arrays and single values, as in NPZ, MAT and HDF5 files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from esnfault.io import units
from esnfault.io.columns import SHORTEST_SIGNAL, Column, NoSignalError
from esnfault.io.names import letters, split_unit, stated_rate, stated_rpm
from esnfault.limits import MAX_CHANNELS
from esnfault.text import some

Place = tuple[str, ...]

_UNIT_KEYS = ("unit", "units", "unitstring", "yunit", "yunits")
_NAME_KEYS = ("channels", "channelnames", "names", "columns")


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, np.ndarray]]:
    """The plain arrays in nested mappings, structs, records and cell arrays."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from leaves(item, (*place, name))
        return
    array = np.asarray(value)
    if array.dtype.names:
        yield from leaves({name: array[name] for name in array.dtype.names}, place)
    elif array.dtype != object:
        yield place, array.squeeze()
    elif isinstance(value, np.ndarray):  # anything else is an object that holds no samples
        items = list(array.flat)
        if all(np.asarray(item).dtype.kind in "SU" and np.size(item) == 1 for item in items):
            yield place, np.array([np.asarray(item).item() for item in items]).squeeze()
            return
        for number, item in enumerate(items, 1):
            yield from leaves(item, place if len(items) == 1 else (*place, str(number)))


class Notes:
    """The single values and texts of a file, each of which applies to the arrays nearest to it."""

    def __init__(self, items: list[tuple[Place, np.ndarray]], signals: list[Place]) -> None:
        self.found: dict[tuple[str, Place], list[Any]] = defaultdict(list)
        with_signal = {place[:depth] for place in signals for depth in range(len(place) + 1)}
        for place, array in items:
            for kind, value in self._meanings(place[-1] if place else "", array):
                # A note on one array says nothing of others; one in a struct of settings does.
                holder = place[:-1]
                self.found[kind, holder].append(value)
                while holder and holder not in with_signal:
                    holder = holder[:-1]
                    self.found[kind, holder].append(value)

    @staticmethod
    def _meanings(name: str, array: np.ndarray) -> Iterator[tuple[str, Any]]:
        if array.dtype.kind in "SU" and array.ndim <= 1:
            texts = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
            for kind, keys in (("units", _UNIT_KEYS), ("names", _NAME_KEYS)):
                if letters(name) in keys:
                    yield kind, tuple(str(text).strip() for text in texts.flat)
        if array.size == 1 and array.dtype.kind in "iufSU":
            try:
                number = float(array.item())
            except ValueError:
                return
            meanings: dict[str, Callable[[str, float], float | None]]
            meanings = {"rate": stated_rate, "rpm": stated_rpm}
            for kind, meaning in meanings.items():
                if value := meaning(name, number):
                    yield kind, value

    def nearest(self, kind: str, place: Place) -> Any:
        """None if there is no such note, or if the nearest ones disagree."""
        for depth in range(len(place), -1, -1):
            if values := set(self.found.get((kind, place[:depth]), ())):
                return values.pop() if len(values) == 1 else None
        return None


def _columns(place: Place, array: np.ndarray, notes: Notes) -> Iterator[Column]:
    rate, rpm = notes.nearest("rate", place), notes.nearest("rpm", place)
    matrix = np.atleast_2d(array.T if len(array) >= array.shape[-1] else array)
    stated_units = list(notes.nearest("units", place) or ())
    if len(stated_units) != len(matrix):
        stated_units = (stated_units if len(stated_units) == 1 else [None]) * len(matrix)
    if array.ndim == 1:
        titles, parent = place[-1:] or ("",), "/".join(place[:-1])
    else:
        titles, parent = notes.nearest("names", place) or (), "/".join(place)
    for row, values in enumerate(matrix):
        name, unit = split_unit(titles[row] if len(titles) == len(matrix) else "")
        unit = unit or units.stated(stated_units[row])
        yield Column(name, values, unit, rate, rpm, parent, matrix=matrix, row=row)


def columns_of(found: Iterable[tuple[Place, np.ndarray]]) -> list[Column]:
    """Vectors are channels; so are the rows or columns of a matrix, whose longer side is time."""
    items = list(found)
    notes = Notes(items, [place for place, array in items if array.size >= SHORTEST_SIGNAL])
    columns: list[Column] = []
    unusable = []
    for place, array in items:
        name = "/".join(place) or "its array"
        if array.size < 2 or array.dtype.kind not in "biufc":
            continue
        if array.dtype.kind == "c":
            unusable.append(f"{name} is complex, like a spectrum")
        elif array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
            unusable.append(
                f"{name} has shape {array.shape}, not time by at most {MAX_CHANNELS} channels"
            )
        else:
            columns += _columns(place, array, notes)
    if unusable and (not columns or all(letters(c.name).startswith("freq") for c in columns)):
        raise NoSignalError(f"holds no time signal: {some(unusable)}")
    return columns
