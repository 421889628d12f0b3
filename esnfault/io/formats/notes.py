"""The single values and texts of a file, each of which applies to the arrays nearest to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from esnfault.io import units
from esnfault.io.names import is_anonymous, letters, measured_by, stated_rate, stated_rpm
from esnfault.io.roles import names_a_time

Place = tuple[str, ...]
Leaf = tuple[Place, np.ndarray]

_KINDS = {
    "units": re.compile(r"y?units?|unitstring"),
    "axis": re.compile(r"(wf)?(x|time)units?(string)?"),  # the unit of a step
    "names": re.compile(r"channels|channelnames|names|columns"),
    "label": re.compile(r"(channel)?name|label|title"),
}
_AMOUNT = re.compile(r"\s*([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?) ?(\S*)\s*")


def _texts(array: np.ndarray) -> tuple[str, ...]:
    texts = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    return tuple(str(text).strip() for text in texts.flat)


def _amount(array: np.ndarray) -> tuple[float, str | None] | None:
    """A single number, and its unit where it is written as "25.6 kHz"."""
    if array.size == 1 and array.dtype.kind in "iuf":
        return float(array.item()), None
    found = array.size == 1 and array.dtype.kind in "SU" and _AMOUNT.fullmatch(_texts(array)[0])
    if found and (not found[2] or units.is_unit(found[2])):
        return float(found[1]), found[2] or None
    return None


def _text_notes(items: list[Leaf]) -> Iterator[tuple[str, Place, tuple[str, ...]]]:
    """Each text that means something, with its kind and what it is attached to."""
    places = {place for place, _ in items}
    converted = {place[:-3] for place in places if place[-2:-1] == ("unit_transformation",)}
    for place, array in items:
        if array.dtype.kind not in "SU" or array.ndim > 1 or not array.size or not place:
            continue
        holder, name = place[:-1], place[-1]
        owner = re.fullmatch(r"(.+?)[_ ]?[uU]nits?", name)
        if owner and (*holder, owner[1]) in places:
            holder, name = (*holder, owner[1]), "units"
        elif place[-2:] == ("quantity", "label"):
            holder = place[:-2]
            name = "xunit" if holder[-1:] == ("x_values",) else "units"
            if name == "units" and holder in converted:  # the values are in another unit
                continue
        for kind, pattern in _KINDS.items():
            if pattern.fullmatch(letters(name)):
                yield "names" if kind == "label" and array.size > 1 else kind, holder, _texts(array)


class Notes:
    """`signals` are the places of the arrays that are long enough to be a recording."""

    def __init__(self, items: list[Leaf], signals: Iterable[Place]) -> None:
        self.arrays = {place for place, array in items if array.dtype.kind not in "SU"} | {*signals}
        self.found: dict[tuple[str, Place], list[Any]] = defaultdict(list)
        for kind, holder, texts in _text_notes(items):
            self.found[kind, holder].append(texts)
        for place, array in items:
            if place and (amount := _amount(array)):
                self._add_number(place, *amount)
        # A note on one array says nothing of others; one in a struct of settings does.
        owners = self.arrays | {p[:-1] for p in self.arrays if p and is_anonymous(p[-1])}
        with_signal = {place[:depth] for place in signals for depth in range(len(place) + 1)}
        for (kind, holder), values in [(key, list(values)) for key, values in self.found.items()]:
            while holder and holder not in with_signal and holder not in owners and kind != "label":
                holder = holder[:-1]
                self.found[kind, holder] += values

    def _add_number(self, place: Place, value: float, unit: str | None) -> None:
        name = place[-1]
        if is_anonymous(name) and len(place) > 1:  # a struct of a value and its unit
            place = place[:-1]
            name = self.own("label", place) or place[-1]
        holder, measures = place[:-1], measured_by(name)
        unit = unit or units.stated(self.own("units", place))
        if not (measures or unit or "[" in name or "(" in name):
            return
        if not unit and measures == "time":
            unit = units.stated("".join(self.nearest("axis", holder) or ()))
        if not unit and measures and units.quantity(self.own("units", holder)) == measures:
            if holder not in self.arrays:
                unit = self.found.pop(("units", holder))[0][0]
            elif names_a_time(holder[-1]):
                unit = self.own("units", holder)
        for kind, meaning in (("rate", stated_rate), ("rpm", stated_rpm)):
            if found := meaning(name, value, unit):
                self.found[kind, holder].append(found)

    def own(self, kind: str, place: Place) -> str:
        """The text that is attached to this very place."""
        return "".join(next(iter(self.found.get((kind, place), ())), ())[:1])

    def nearest(self, kind: str, place: Place) -> Any:
        """None if there is no such note, or if the nearest ones disagree."""
        for depth in range(len(place), -1, -1):
            if values := set(self.found.get((kind, place[:depth]), ())):
                return values.pop() if len(values) == 1 else None
        return None

    def is_spectrum(self, place: Place) -> bool:
        return units.quantity("".join(self.nearest("axis", place) or ())) == "frequency"
