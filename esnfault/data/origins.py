"""What a data set's listing says of each recording: its group, condition and side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esnfault.data.catalog import Entry
from esnfault.errors import raise_together
from esnfault.nn.context import numbered

# Measured speeds within this share of each other are one condition.
SAME_SPEED = 0.02


def listed_context(entries: Sequence[Entry]) -> dict[str, Any]:
    """Fields of `Context`, with one value an entry."""
    return {
        "machine": [entry.group or "" for entry in entries],
        "condition": _conditions(entries),
        "load": [entry.load or "" for entry in entries],
        "side": [entry.split or "" for entry in entries],
        "cylinders": [entry.cylinders or np.nan for entry in entries],
        "hours": [np.nan if entry.hours is None else entry.hours for entry in entries],
    }


def tied_groups(entries: Sequence[Entry], copies: Sequence[int]) -> np.ndarray:
    """Join recordings that share a group, a file or their content, and those joined to them."""
    from scipy.sparse import coo_array, csgraph

    first_with: dict[object, int] = {}
    links = [
        (position, first_with.setdefault(tie, position))
        for position, entry in enumerate(entries)
        for tie in (entry.path.resolve(), copies[position], entry.group)
        if tie is not None
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), (len(entries),) * 2)
    groups = numbered(csgraph.connected_components(graph, directed=False)[1])
    _check_sides(entries, groups)
    return groups


def _check_sides(entries: Sequence[Entry], groups: np.ndarray) -> None:
    first_of: dict[int, Entry] = {}
    raise_together(
        [
            f"{entry.path} is in {entry.split} and {other.path} in {other.split}, "
            "but they are the same recording or group, or overlap: put both on one side"
            for entry, group in zip(entries, groups, strict=True)
            if (other := first_of.setdefault(group, entry)).split != entry.split
        ]
    )


def _conditions(entries: Sequence[Entry]) -> list[str]:
    """The manifest's conditions, or else ones made of its speeds and loads."""
    if any(entry.condition for entry in entries):
        return [entry.condition or "" for entry in entries]
    nominal: dict[float | None, str] = {None: ""}
    lowest = 0.0
    for speed in sorted({entry.rpm for entry in entries if entry.rpm}):
        lowest = speed if speed > lowest * (1 + SAME_SPEED) else lowest
        nominal[speed] = f"{lowest:.0f}"
    return ["/".join(filter(None, (nominal[entry.rpm], entry.load))) for entry in entries]
