"""MATLAB's tables and timetables, whose contents lie in a store of objects beside the variables.

The store is a list of cells. The first is an index, of 32-bit words: a version, the number of
names, eight offsets of regions, and then the names. The regions list the classes, the properties
of objects that save themselves, the objects, and the properties of all other objects.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from esnfault.io.formats.arrays import leaves
from esnfault.io.formats.notes import Leaf

OBJECT = "_ObjectMetadata"  # the field in which SciPy gives an object
_REFERENCE = 0xDD000000  # starts an array that stands for an object; its number is last but one
_IN_A_CELL = 1  # the kind of property whose value is a cell's number
_TIMES = {"duration": "millis", "datetime": "data"}  # the property with the milliseconds


def _starts_a_reference(value: Any) -> bool:
    is_words = isinstance(value, np.ndarray) and value.dtype == np.uint32
    return is_words and value.size >= 5 and value.flat[0] == _REFERENCE


def _is_reference(value: Any) -> bool:
    """Whether it stands for one object, and not for an array of them."""
    return _starts_a_reference(value) and value.size == 6


def _fields(struct: Any) -> dict[str, Any]:
    if isinstance(struct, dict):
        return struct
    return {name: struct[name].item() for name in struct.dtype.names}


def _texts(cells: np.ndarray) -> list[str]:
    return ["".join(map(str, np.ravel(cell))) if np.size(cell) else "" for cell in cells.flat]


def _property_lists(words: list[int]) -> Iterator[list[tuple[int, ...]]]:
    """For each object its properties' names, kinds and values, padded to an even count of words."""
    at = 0
    while at < len(words):
        end = at + 1 + 3 * words[at]
        yield list(itertools.batched(words[at + 1 : end], 3, strict=True))
        at = end + end % 2


class _Store:
    def __init__(self, cells: Sequence[Any]) -> None:
        self.cells = cells
        index = cells[0].tobytes()
        words = np.frombuffer(index, "<u4", len(index) // 4).tolist()
        self.names = ["", *index[40 : words[2]].decode(errors="replace").split("\0")]
        regions = [words[start // 4 : end // 4] for start, end in itertools.pairwise(words[2:7])]
        self.classes, saved, self.objects, others = regions
        self.saved, self.others = list(_property_lists(saved)), list(_property_lists(others))

    def _object(self, reference: np.ndarray) -> tuple[str, dict[str, Any]]:
        """Its class and its properties."""
        at = 6 * int(reference.flat[4])
        kind, _, _, saved, other, _ = self.objects[at : at + 6]
        properties = {
            self.names[name]: self.cells[value + 2]
            for name, stored, value in (self.saved[saved] if saved else self.others[other])
            if stored == _IN_A_CELL
        }
        return self.names[self.classes[4 * kind + 1]], properties

    def _column(self, name: str, unit: str, values: Any) -> dict[str, Any]:
        if not _is_reference(values):
            return {name: values, f"{name} unit": unit}
        kind, properties = self._object(values)
        if _TIMES.get(kind) in properties:
            return {"time [ms]": properties[_TIMES[kind]].real}
        return {}

    def table(self, reference: np.ndarray) -> dict[str, Any]:
        """A table's columns. Objects of other classes hold no samples."""
        kind, properties = self._object(reference)
        if kind not in ("table", "timetable"):
            return self._column("", "", reference)
        for struct in {"any", "props"} & set(properties):
            properties |= _fields(properties[struct])
        found = {name.lower().replace("variable", "var"): v for name, v in properties.items()}
        if not {"varnames", "data"} <= set(found):
            return {}
        stated = itertools.chain(_texts(found.get("varunits", np.array([]))), itertools.repeat(""))
        columns: dict[str, Any] = {}
        if _is_reference(times := found.get("rowtimes")):
            columns |= self._column("", "", times)
        elif times is not None:
            columns["fs"] = _fields(times)["sampleRate"]
        for column in zip(_texts(found["varnames"]), stated, found["data"].flat, strict=False):
            columns |= self._column(*column)
        return columns


def with_tables(found: Iterable[Leaf], cells: Callable[[], Any]) -> Iterator[Leaf]:
    """The leaves, with each table's columns in its place and other objects left out."""
    store = cache(lambda: _Store(cells()))
    for place, array in found:
        if _is_reference(array):
            yield from leaves(store().table(array), tuple(part for part in place if part != OBJECT))
        elif OBJECT not in place and not _starts_a_reference(array):
            yield place, array
