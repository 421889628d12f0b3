"""The rows of a manifest, under the names of its columns."""

import csv
import difflib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from esnfault.data.catalog.timeline import HOURS
from esnfault.errors import EsnfaultError, require
from esnfault.io import SUFFIXES
from esnfault.io.names import RATE_NAMES, letters, split_unit
from esnfault.io.reading import blaming
from esnfault.io.tables.header import is_units_row
from esnfault.io.tables.text import find_delimiter, open_text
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
# These are not checked for near misses, since `cylinder` and `timer` are columns of their own.
_EXACT_TITLES = {
    "cylinders": ("cylinders",),
    "hours": ("hours", "operatinghours", "enginehours"),
    "time": ("time", "datetime"),
    "date": ("date",),
}
_HEADER_ROWS = 50
_FIRST_CHARACTERS = 2**14


def _tables(path: Path, characters: int) -> Iterator[tuple[Rows, str]]:
    """Each sheet, with its decimal mark."""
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
    with open_text(path, characters) as file:
        text = file.read(characters) + file.readline(characters)
    # Labels and notes may hold any separator, so the header decides where there is one.
    lines = text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS]
    headers = sorted(lines, key=_known_titles, reverse=True)[:1]
    delimiter = find_delimiter(headers if _known_titles(headers[0]) else lines) or ";"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    yield [(reader.line_num, row) for row in reader], "," if delimiter == ";" else "."


def _split_title(title: str) -> tuple[str, str | None]:
    timed = re.fullmatch(r"(time|hours)[\W_]+(\w+)\W*", title.lower())
    return (timed[1], timed[2]) if timed and timed[2] in HOURS else split_unit(title)


def _key(title: str) -> str:
    name, unit = _split_title(title)
    key = letters(name)
    if key == "speed" and unit:
        return key + letters(unit)
    return "samplerate" if RATE_NAMES.fullmatch(key) else key


def _places(header: list[str]) -> dict[str, int]:
    if not re.search("path|file", "".join(header), re.IGNORECASE):
        return {}
    keys = [_key(title) for title in header]
    known = _TITLES | _EXACT_TITLES
    found = {field: [key for key in titles if key in keys] for field, titles in known.items()}
    return {field: keys.index(titles[0]) for field, titles in found.items() if titles}


def _known_titles(line: str) -> int:
    places = _places(re.split(r"[,;\t|]", line[:2000]))
    return len(places) if "path" in places else 0


def _check_header(line: int, header: list[str], places: dict[str, int]) -> None:
    keys = [_key(title) for title in header]
    absent = [titles[0] for field, titles in _TITLES.items() if field not in places]
    fields = {place: field for field, place in places.items()}
    for place, (title, key) in enumerate(zip(header, keys, strict=True)):
        if place in fields:
            is_single = keys.count(key) == 1 or fields[place] in ("time", "date")
            require(is_single, f"line {line}: there are two {title!r} columns")
        # A misspelt group or split column would be passed over, and the test set would leak.
        elif meant := difflib.get_close_matches(key, absent, 1, 0.8):
            raise EsnfaultError(
                f"line {line}: is the column {title!r} meant to be {meant[0]}? Call it that, or "
                "something less like it"
            )


def _names_a_recording(folder: Path, cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) or os.path.isfile(folder / cell.replace("\\", "/"))  # noqa: PTH113


def _sheet(folder: Path, rows: Rows, at: int, mark: str) -> Sheet:
    line, header = rows[at]
    places = _places(header)
    _check_header(line, header, places)
    units = {field: _split_title(header[place])[1] for field, place in places.items()}
    records = []
    for line, row in rows[at + 1 :]:
        record = {field: "".join(row[place : place + 1]) for field, place in places.items()}
        if _names_a_recording(folder, record["path"]) and not record["path"].startswith("# "):
            record["extra"] = "".join(row[len(header) :])
        elif line == rows[at + 1][0] and is_units_row(row):
            units = {field: record[field] or unit for field, unit in units.items()}
            continue
        elif row == header or row[0].startswith(("#", "```")) or letters(row[0]) == "total":
            continue
        records.append((line, record))
    return Sheet(records, units, mark)


def read_manifest(path: Path, labelled: bool, characters: int = MAX_MANIFEST_BYTES) -> Sheet:
    needed = ["path", "label"] if labelled else ["path"]
    with blaming(path):
        bare, first_row = None, ""
        for table, mark in _tables(path, characters):
            rows = [(line, [cell.strip() for cell in row]) for line, row in table]
            rows = [(line, row) for line, row in rows if any(row)]
            found = [_places(row) for _, row in rows[:_HEADER_ROWS]]
            if headers := [places for places in found if set(needed) <= set(places)]:
                return _sheet(path.parent, rows, found.index(max(headers, key=len)), mark)
            first_row = first_row or ", ".join(rows[0][1] if rows else [])[:80]
            if rows and all(
                _names_a_recording(path.parent, row[0])
                and (any(row[1:2]) or not labelled)
                and not any(row[2:])
                for _, row in rows
            ):
                bare = _sheet(path.parent, [(0, ["path", "label"]), *rows], 0, mark)
        if bare is None:
            columns = "columns path and label" if labelled else "column path"
            start = f"; its first row is: {first_row}" if first_row else ""
            raise EsnfaultError(f"a manifest needs a header with the {columns}{start}")
        return bare


def is_manifest(path: Path, labelled: bool = True) -> bool:
    """Whether a table under some other name lists recordings."""
    try:
        records = read_manifest(path, labelled, _FIRST_CHARACTERS).records
    except EsnfaultError:
        return False
    return any(_names_a_recording(path.parent, record["path"]) for _, record in records)
