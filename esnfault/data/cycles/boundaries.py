"""The boundaries of a stream's windows, found block by block."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from esnfault import limits
from esnfault.errors import EsnfaultError, require

# A stretch of this many cycles' length without a mark is no cycle: the engine or its tacho stopped.
LOST_CYCLES = 4

Search = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
"""From (rows, time) clues and the marks before them, if any, to their marks."""


class Marks(NamedTuple):
    """The boundaries that one block adds, in samples from the recording's start."""

    positions: np.ndarray
    is_lost: np.ndarray  # the window that ends here is not a cycle; it only fills a gap


def even_marks(sizes: Iterable[float], period: float) -> Iterator[Marks]:
    seen, made = 0.0, 0
    for size in sizes:
        seen += size
        count = int((seen + 1) / period) + 1
        yield Marks(np.arange(made, count) * period, np.zeros(count - made, bool))
        made = count


def found_marks(
    clues: Iterable[np.ndarray], search: Search, usual: float | None
) -> Iterator[Marks]:
    """Marks by `search`, each search going on from the last mark. Lost windows fill any gap.

    Given the `usual` length of a cycle, a block that defeats the search is a gap, not an error.
    """
    held, held_from, previous = None, 0, None
    last, period = None, usual or np.inf
    for clue in clues:
        held = clue if held is None else np.hstack([held, clue])
        try:
            found = search(held, previous)
        except EsnfaultError:
            if usual is None:
                raise
            found = np.empty(0)
        edges, is_lost = np.array([last or 0.0]), np.empty(0, bool)
        if len(found) > 1:
            period = min(np.median(np.diff(found)), LOST_CYCLES * (usual or np.inf))
            require(
                LOST_CYCLES * period <= limits.MAX_WINDOW,
                f"a cycle of {period:.0f} samples is too long: check the tacho or the speed",
            )
            marks = held_from + found
            if last is None and marks[0] <= LOST_CYCLES * period:
                edges, is_resumed = marks, False
            else:
                is_resumed = previous is None
                edges = np.r_[edges, marks[marks >= edges[0] + period] if is_resumed else marks[1:]]
            is_lost = np.diff(edges) > LOST_CYCLES * period
            is_lost[:1] |= is_resumed
            previous = marks[-2:] if len(edges) > 1 and not is_lost[-1] else None
        elif previous is not None:
            previous = previous + held_from
        end = held_from + held.shape[1]
        if end - edges[-1] > LOST_CYCLES * period:
            edges, is_lost, previous = np.r_[edges, end - period], np.r_[is_lost, True], None
        if len(edges) == 1:
            yield Marks(np.empty(0), is_lost)
        else:
            yield _filled(edges, is_lost, period, is_first=last is None)
            last = edges[-1]
        done = int(edges[-1]) - held_from
        held, held_from = held[:, done:], held_from + done
        previous = None if previous is None else previous - held_from


def _filled(edges: np.ndarray, is_lost: np.ndarray, period: float, is_first: bool) -> Marks:
    """Each lost stretch divided into windows of about `period`."""
    counts = np.where(is_lost, (np.diff(edges) // period).clip(1), 1).astype(int)
    positions = np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], edges)
    start = 0 if is_first else 1
    return Marks(positions[start:], np.r_[False, is_lost.repeat(counts)][start:])
