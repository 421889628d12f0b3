"""Columns from a tree of named arrays and single values, as in NPZ, MAT and HDF5 files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from esnfault.io import units
from esnfault.io.columns import SHORTEST_SIGNAL, Column, NoSignalError
from esnfault.io.formats.notes import Leaf, Notes, Place
from esnfault.io.names import is_anonymous, letters, split_unit
from esnfault.io.roles import names_a_time
from esnfault.limits import MAX_CHANNELS
from esnfault.text import some


class Nth(str):
    """The number of a struct in an array of them, as a part of a place."""


def leaves(value: Any, place: Place = ()) -> Iterator[Leaf]:
    """The plain arrays in nested mappings, structs, records and cell arrays."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from leaves(item, (*place, name))
        return
    array = np.asarray(value)
    if array.dtype.names and array.size > 1 and array.dtype[0] == np.dtype(object):
        for number, struct in enumerate(array.reshape(-1, 1), 1):
            yield from leaves(struct, (*place, Nth(number)))
    elif array.dtype.names:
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


def _title(place: Place, notes: Notes, counts: Counter[Place]) -> tuple[str, Place, str]:
    """A vector's name, parent and alias. A struct with one signal is a channel of what holds it."""
    holder, name = place[:-1], "".join(place[-1:])
    label, last = notes.own("label", holder), (holder or ("",))[-1]
    if counts[holder] != 1 or not (isinstance(last, Nth) or (label and is_anonymous(name))):
        return name, holder, ""
    if not last.isdecimal():
        return (label, holder, "/".join(place)) if holder else (name, holder, "")
    if names_a_time(name):
        return name, holder[:-1], ""
    return (label, holder[:-1], last) if label else ("", (*holder[:-1], name), "")


def _columns(
    place: Place, array: np.ndarray, notes: Notes, counts: Counter[Place]
) -> Iterator[Column]:
    rate, rpm = notes.nearest("rate", place), notes.nearest("rpm", place)
    matrix = np.atleast_2d(array.T if len(array) >= array.shape[-1] else array)
    stated_units = list(notes.nearest("units", place) or ())
    if len(stated_units) != len(matrix):
        stated_units = (stated_units if len(stated_units) == 1 else [None]) * len(matrix)
    titles, holder, alias = notes.nearest("names", place) or (), place, ""
    if array.ndim == 1:
        title, holder, alias = _title(place, notes, counts)
        titles = (title,)
    parent = "/".join(holder)
    for row, values in enumerate(matrix):
        name, unit = split_unit(titles[row] if len(titles) == len(matrix) else "")
        if not unit and names_a_time(name) and not notes.own("units", place):
            unit = "".join(notes.nearest("axis", place) or ())
        unit = unit or units.stated(stated_units[row])
        yield Column(name, values, unit, rate, rpm, parent, alias=alias, matrix=matrix, row=row)


def columns_of(found: Iterable[Leaf]) -> list[Column]:
    """Vectors are channels; so are the rows or columns of a matrix, whose longer side is time."""
    items = list(found)
    notes = Notes(items, [place for place, array in items if array.size >= SHORTEST_SIGNAL])
    items = [(p, array) for p, array in items if array.size > 1 and array.dtype.kind in "biufc"]
    counts = Counter(place[:-1] for place, _ in items if place and not names_a_time(place[-1]))
    columns: list[Column] = []
    unusable = []
    for place, array in items:
        name = "/".join(place) or "its array"
        if array.dtype.kind == "c":
            unusable.append(f"{name} is complex, like a spectrum")
        elif notes.is_spectrum(place):
            unusable.append(f"{name} is a spectrum")
        elif array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
            unusable.append(
                f"{name} has shape {array.shape}, not time by at most {MAX_CHANNELS} channels"
            )
        else:
            columns += _columns(place, array, notes, counts)
    if unusable and (not columns or all(letters(c.name).startswith("freq") for c in columns)):
        raise NoSignalError(f"holds no time signal: {some(unusable)}")
    return columns
