"""CSV, TSV and TXT."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from esnfault.errors import require
from esnfault.io.columns import Column, check_size
from esnfault.io.tables.cells import seconds
from esnfault.io.tables.table import FIRST_ROWS, Table, find_table
from esnfault.io.tables.text import find_delimiter, open_text, split
from esnfault.limits import MAX_LINE

_PIECE = 2**18  # characters parsed at once; one odd line slows only its own piece


def _line(file: TextIO) -> str:
    line = file.readline(MAX_LINE + 1)
    require(
        len(line) <= MAX_LINE, f"has a line of over {MAX_LINE:,} characters; use a row a sample"
    )
    return line


def _seconds(cell: str) -> float:
    value = seconds(cell)
    if value is None:
        raise ValueError(cell)
    return value


def quick_parse(text: str, delimiter: str | None, table: Table) -> np.ndarray | None:
    """The numbers of regular lines as (rows, places); None if any line needs a closer look."""
    if table.footer:
        return None
    if "," in table.marks:
        if delimiter == "," or "." in text:
            return None
        text = text.replace(",", ".")
    places = None if len(table.places) == table.width else table.places
    try:
        with warnings.catch_warnings(action="ignore"):  # of a piece that is all blank lines
            values = np.loadtxt(
                text.split("\n"),
                delimiter=delimiter,
                usecols=places,
                comments=None,
                quotechar='"',
                ndmin=2,
                converters=dict.fromkeys(table.clocks, _seconds),
            )
    except ValueError:
        return None
    if places:  # NumPy then lets rows of any width pass
        cells = text.count(delimiter) + len(values) if delimiter else len(text.split())
        if cells != len(values) * table.width:
            return None
    return values if values.shape[1] == len(table.places) else None


def _parse(text: str, delimiter: str | None, table: Table, first_line: int) -> np.ndarray:
    values = quick_parse(text, delimiter, table)
    if values is None:
        return table.parse((split(line, delimiter) for line in text.split("\n")), first_line)
    return values


def _first_lines(file: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < FIRST_ROWS and size < 4 * MAX_LINE and (line := _line(file)):
        lines.append(line)
        size += len(line)
    return lines


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with open_text(path) as file:
        lines = _first_lines(file)
        delimiter = find_delimiter(lines)
        table = find_table([split(line.rstrip("\n"), delimiter) for line in lines])
        text, line = "".join(lines[table.start :]), table.start + 1
        pieces, rows = [], 0
        while text:
            pieces.append(_parse(text, delimiter, table, line))
            line += text.count("\n")
            rows += len(pieces[-1])
            check_size(rows * len(table.places))
            text = file.read(_PIECE) + _line(file)
            if rows and (not text or (frames and rows >= frames)):
                matrix = np.concatenate(pieces).T
                pieces, rows = [], 0
                yield table.columns(matrix)
