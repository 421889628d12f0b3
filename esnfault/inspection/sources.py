"""Telling what kind of thing a path is, and listing its recordings."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from esnfault.data.catalog import Entry, cwru_entries, find_entries, read_ucr
from esnfault.data.catalog.entry import children, files_under
from esnfault.data.catalog.sheet import TABLE_SUFFIXES, is_manifest
from esnfault.errors import require
from esnfault.io import SUFFIXES, Recording, read_blocks
from esnfault.io.formats import cwru
from esnfault.io.reading import dead_columns

_UCR_TABLE = re.compile(r".*_(TRAIN|TEST)\.(tsv|txt|csv)")


@dataclass(frozen=True)
class Source:
    """A recording that has not been read yet. Its label is empty if it has none."""

    name: str
    entry: Entry
    blocks: Callable[[], Iterator[Recording]]
    is_file: bool = True


def find_sources(
    path: Path, channel: str | None, sample_rate: float | None
) -> tuple[str, list[Source]]:
    """What `path` is, in words, and its recordings."""
    require(path.exists(), f"{path}: no such file or folder")
    near = children(path) if path.is_dir() else [path]
    if any(_UCR_TABLE.fullmatch(each.name) for each in near):
        return "a set in the UCR archive's format", _ucr_rows(path)
    kind, entries = _entries(path, near, sample_rate)
    folder = path if path.is_dir() else path.parent
    sources = []
    for listed in entries:
        entry = replace(listed, channel=channel or listed.channel)
        shown = entry.path.relative_to(folder) if entry.path.is_relative_to(folder) else entry.path
        blocks = partial(
            read_blocks, entry.path, entry.channel, entry.sample_rate, tacho=entry.tacho
        )
        sources.append(Source(str(shown), entry, blocks))
    return kind, sources


def constant_columns(source: Source) -> list[str]:
    """The columns that could be sensors but start out constant. `read` leaves dead ones out."""
    if not source.is_file or source.entry.channel:
        return []
    return dead_columns(source.entry.path)


def _entries(path: Path, near: list[Path], sample_rate: float | None) -> tuple[str, list[Entry]]:
    tables = [each for each in near if each.suffix.lower() in TABLE_SUFFIXES and each.is_file()]
    if any(each.stem.lower() == "manifest" or is_manifest(each) for each in tables):
        return "a data set with a manifest", find_entries(path)
    if not path.is_dir():
        return "one recording", [Entry(path, "", sample_rate)]
    files = [each for each in files_under(path) if each.suffix.lower() in SUFFIXES]
    matlab_names = {each.stem for each in files if each.suffix.lower() == ".mat"}
    if matlab_names and matlab_names <= set(map(str, cwru.EXPERIMENTS)):
        return "CWRU bearing data", cwru_entries(path)
    if files and all(each.parent == path for each in files):
        return "a folder of recordings without labels", [Entry(each, "") for each in files]
    return "a data set with one folder per class", find_entries(path)


def _ucr_rows(path: Path) -> list[Source]:
    train, train_labels, test, test_labels = read_ucr(path)
    return [
        Source(
            f"{split} row {number}",
            Entry(path, label, split=split),
            partial(iter, [Recording(row[None], None, ("1",), (None,))]),
            is_file=False,
        )
        for split, rows, labels in (("train", train, train_labels), ("test", test, test_labels))
        for number, (row, label) in enumerate(zip(rows, labels, strict=True), 1)
    ]
