"""Lines from a serial port: `ax:1.0,ay:0.8`, often behind the terminal's own time stamp."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.names import split_unit, stated_rate, stated_rpm
from esnfault.io.tables.cells import time_of_day
from esnfault.io.tables.header import fact_in
from esnfault.io.tables.table import STAMP, Table
from esnfault.io.tables.text import find_delimiter

Shape = tuple[str, ...]  # the texts around a line's values

_TIME = r"\[?(?:[\d/.-]{6,10}[ T])?\d\d?:\d\d:\d\d(?:[.:]\d+)?\]?"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = re.compile(rf"(^{_TIME}|^{_NUMBER}(?=[\s,;])|(?<=[:=])\s*(?:{_TIME}|{_NUMBER}))")
_BEHIND_STAMP = re.compile(rf"^({_TIME})(?: *-?> *|:? +)", re.MULTILINE)
_ZONE_OR_WORD = re.compile(r"[-+][01]\d:?[03]0\b|[^-+.\d]")
_SEPARATORS = " \t,;|>:="


def stamp_divider(lines: list[str]) -> tuple[str | None, Callable[[str], str]]:
    """The delimiter, and a function that puts it behind time stamps that stand apart."""
    last = lines[-30:]
    rests = [line[found.end() :] for line in last if (found := _BEHIND_STAMP.match(line))]
    rests = [rest for rest in rests if not _ZONE_OR_WORD.match(rest)]
    if 2 * len(rests) <= len(last):
        return find_delimiter(lines), str
    delimiter = find_delimiter([_BEHIND_STAMP.sub("", line) for line in lines])
    return delimiter, partial(_BEHIND_STAMP.sub, rf"\1{delimiter or ' '}")


def _parts(line: str) -> tuple[Shape, list[str]]:
    parts = _VALUE.split(line.strip())
    return tuple(text.strip(_SEPARATORS).removeprefix("->") for text in parts[::2]), parts[1::2]


def _is_labelled(shape: Shape) -> bool:
    return any(shape[:-1]) and not any(re.match(r"[-+]?\d", text) for text in shape)


def _titles(shape: Shape, values: list[str]) -> Iterator[tuple[str, str | None]]:
    """The text between two values is the first one's unit, if any, and the second one's name."""
    name = shape[0]
    for place, (value, text) in enumerate(zip(values, shape[1:], strict=True), 1):
        first, *rest = re.split(r"[\s,;|]+", text.strip(), maxsplit=1)
        has_unit = name and units.is_unit(first) and (rest or place == len(values))
        title, unit = split_unit(name.strip(_SEPARATORS + '{"'))
        yield STAMP if ":" in value else (title, first if has_unit else unit)
        name = "".join(rest) if has_unit else text


def _rows(pieces: Iterable[str], cycle: list[Shape]) -> Iterator[np.ndarray]:
    """A sample takes one line of each shape. Other lines are the device's messages."""
    labels = {text for shape in cycle for text in shape} - {""}
    line, due, row, has_begun = 0, 0, list[float | None](), False
    for piece in pieces:
        rows = []
        for text in piece.removesuffix("\n").split("\n"):
            line += 1
            shape, values = _parts(text)
            if shape != cycle[due]:
                is_garbled = any(f"{label}:" in text or f"{label}=" in text for label in labels)
                require(
                    not (has_begun and (is_garbled or shape in cycle)),
                    f"line {line}: {text[:60]!r} is not like the lines before it",
                )
                continue
            row += [time_of_day(value) if ":" in value else float(value) for value in values]
            due, has_begun = (due + 1) % len(cycle), True
            if not due:
                rows.append(row)
                row = []
        yield np.array(rows, float).reshape(-1, sum(len(shape) - 1 for shape in cycle))


def labelled_values(
    lines: list[str], rest: Iterator[str]
) -> tuple[Table, Iterator[np.ndarray]] | None:
    """The table and its numbers, if most lines hold `name:value` pairs."""
    if not re.search(r"[^\W\d][^:=]{0,9}[:=]", "".join(lines[-4:])):
        return None
    parts = [_parts(line) for line in lines if line.strip()]
    counts = Counter(shape for shape, _ in parts[len(parts) // 2 :])
    most = max(*counts.values(), 4)
    examples = {s: values for s, values in parts if 2 * counts[s] > most and _is_labelled(s)}
    if 2 * sum(counts[shape] for shape in examples) <= counts.total():
        return None
    titles = [title for shape, values in examples.items() for title in _titles(shape, values)]
    start = next(at for at, line in enumerate(lines) if _parts(line)[0] in examples)
    above = [[line] for line in lines[:start]]
    facts = fact_in(above, stated_rate), fact_in(above, stated_rpm)
    table = Table(start, list(range(len(titles))), [], [], len(titles), (), titles, *facts)
    return table, _rows(_finished(chain(["".join(lines)], rest)), list(examples))


def _finished(pieces: Iterable[str]) -> Iterator[str]:
    """A device ends each line, so one with no end was cut off."""
    return (piece[: piece.rfind("\n") + 1] for piece in pieces)
