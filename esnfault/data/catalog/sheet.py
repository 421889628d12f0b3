"""The rows of a manifest, under the names of its columns."""

import csv
import difflib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from esnfault.errors import EsnfaultError, require
from esnfault.io import SUFFIXES
from esnfault.io.names import RATE_NAMES, letters, split_unit
from esnfault.io.reading import blaming
from esnfault.io.tables.header import is_units_row
from esnfault.io.tables.text import open_text
from esnfault.limits import MAX_MANIFEST_BYTES

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

Rows = list[tuple[int, list[str]]]  # with their line numbers


class Sheet(NamedTuple):
    records: list[tuple[int, dict[str, str]]]  # each row's line number and fields
    units: dict[str, str | None]  # of the fields
    decimal_mark: str


# Each field's own name comes first, and wins where a manifest has several of these.
_TITLES = {
    "path": ("path", "filepath", "file", "filename"),
    "label": ("label", "class", "fault"),
    "sample_rate": ("samplerate",),
    "channel": ("channel", "channels"),
    "rpm": ("rpm", "speedrpm", "enginespeed"),
    "load": ("load",),
    "condition": ("condition",),
    "group": ("group", "groups", "groupid"),
    "split": ("split", "set", "subset", "partition", "traintest"),
    "tacho": ("tacho",),
}
_HEADER_ROWS = 50


def _tables(path: Path) -> Iterator[tuple[Rows, str]]:
    """Each sheet, or each way to divide the lines, with the decimal mark that goes with it."""
    require(
        path.suffix.lower() in TABLE_SUFFIXES,
        "is not a data set; give a manifest (CSV, TSV or XLSX) or a folder of class folders",
    )
    require(
        path.stat().st_size <= MAX_MANIFEST_BYTES,
        f"is too large for a manifest, at over {MAX_MANIFEST_BYTES:,} bytes",
    )
    if path.suffix.lower() == ".xlsx":
        from esnfault.io.formats.xlsx import as_text, sheets

        for _, rows in sheets(path, fill_merged=True):
            yield list(enumerate(map(as_text, rows), 1)), "."
        return
    with open_text(path, MAX_MANIFEST_BYTES) as file:
        text = file.read()
    for delimiter in ",;\t|":
        if delimiter in text:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            yield [(reader.line_num, row) for row in reader], "," if delimiter == ";" else "."


def _key(title: str) -> str:
    name, unit = split_unit(title)
    key = letters(name)
    if key == "speed" and unit:
        return key + letters(unit)
    return "samplerate" if RATE_NAMES.fullmatch(key) else key


def _places(header: list[str]) -> dict[str, int]:
    keys = [_key(title) for title in header]
    found = {field: [key for key in titles if key in keys] for field, titles in _TITLES.items()}
    return {field: keys.index(titles[0]) for field, titles in found.items() if titles}


def _check_header(line: int, header: list[str], places: dict[str, int]) -> None:
    keys = [_key(title) for title in header]
    absent = [titles[0] for field, titles in _TITLES.items() if field not in places]
    for place, (title, key) in enumerate(zip(header, keys, strict=True)):
        if place in places.values():
            require(keys.count(key) == 1, f"line {line}: there are two {title!r} columns")
        # A misspelt group or split column would be passed over, and the test set would leak.
        elif meant := difflib.get_close_matches(key, absent, 1, 0.8):
            raise EsnfaultError(
                f"line {line}: is the column {title!r} meant to be {meant[0]}? Call it that, or "
                "something less like it"
            )


def _names_a_recording(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _sheet(rows: Rows, at: int, mark: str) -> Sheet:
    line, header = rows[at]
    places = _places(header)
    _check_header(line, header, places)
    units = {field: split_unit(header[place])[1] for field, place in places.items()}
    records = []
    for line, row in rows[at + 1 :]:
        record = {field: "".join(row[place : place + 1]) for field, place in places.items()}
        if _names_a_recording(record["path"]) and not record["path"].startswith("# "):
            record["extra"] = "".join(row[len(header) :])
        elif line == rows[at + 1][0] and is_units_row(row):
            units = {field: record[field] or unit for field, unit in units.items()}
            continue
        elif row == header or row[0].startswith("#"):
            continue
        records.append((line, record))
    return Sheet(records, units, mark)


def read_manifest(path: Path) -> Sheet:
    with blaming(path):
        bare, first_row = None, ""
        for table, mark in _tables(path):
            rows = [(line, [cell.strip() for cell in row]) for line, row in table]
            rows = [(line, row) for line, row in rows if any(row)]
            for at, (_, row) in enumerate(rows[:_HEADER_ROWS]):
                if {"path", "label"} <= set(_places(row)):
                    return _sheet(rows, at, mark)
            first_row = first_row or ", ".join(rows[0][1] if rows else [])[:80]
            if rows and all(
                _names_a_recording(row[0]) and any(row[1:2]) and not any(row[2:]) for _, row in rows
            ):
                bare = _sheet([(0, ["path", "label"]), *rows], 0, mark)
        if bare is None:
            found = f"; its first row is: {first_row}" if first_row else ""
            raise EsnfaultError(f"a manifest needs a header with the columns path and label{found}")
        return bare


def is_manifest(path: Path) -> bool:
    """Whether a table under some other name lists recordings and their labels."""
    try:
        if path.suffix.lower() != ".xlsx":
            with blaming(path), open_text(path) as file:
                start = file.read(2**13).lower()
            if not any(suffix in start for suffix in SUFFIXES):
                return False
        return any(_names_a_recording(record["path"]) for _, record in read_manifest(path).records)
    except EsnfaultError:
        return False
