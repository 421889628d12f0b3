"""CSV, TSV and any other text with a row for each sample."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from esnfault.errors import require
from esnfault.io.columns import Column, check_size
from esnfault.io.tables import serial
from esnfault.io.tables.cells import seconds
from esnfault.io.tables.table import FIRST_ROWS, Table, find_table
from esnfault.io.tables.text import open_text, split, without_cut_line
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
        if not len(values) or cells % len(values) or cells > len(values) * table.width:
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


def _pieces(file: TextIO) -> Iterator[str]:
    while text := file.read(_PIECE) + _line(file):
        yield text


def _table(lines: list[str], rest: Iterator[str]) -> tuple[Table, Iterator[np.ndarray]]:
    """The table, and its numbers a piece at a time."""
    if labelled := serial.labelled_values(lines, rest):
        return labelled
    delimiter, divided = serial.stamp_divider(lines)
    pieces = without_cut_line(map(divided, itertools.chain(["".join(lines)], rest)), delimiter)
    lines = next(pieces).split("\n")
    table = find_table([split(line, delimiter) for line in lines[:FIRST_ROWS]])

    def numbers() -> Iterator[np.ndarray]:
        line = table.start + 1
        for text in itertools.chain(["\n".join(lines[table.start :])], pieces):
            yield _parse(text, delimiter, table, line)
            line += text.count("\n")

    return table, numbers()


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with open_text(path) as file:
        table, pieces = _table(_first_lines(file), _pieces(file))
        held, rows = [], 0
        for piece in itertools.chain(pieces, [None]):
            if piece is not None:
                held.append(piece)
                rows += len(piece)
                check_size(rows * len(table.places))
            if rows and (piece is None or (frames and rows >= frames)):
                matrix = np.concatenate(held).T
                held, rows = [], 0
                yield table.columns(matrix)
