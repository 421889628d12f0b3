"""Telling what kind of thing a path is, and listing its recordings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from esnfault.data.catalog import Entry, cwru_entries, find_entries, read_ucr
from esnfault.data.catalog.cwru import is_cwru
from esnfault.data.catalog.finding import manifest_in
from esnfault.data.catalog.ucr import is_ucr
from esnfault.errors import require
from esnfault.io import Recording, read_blocks
from esnfault.io.reading import dead_columns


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
    if is_ucr(path):
        return "a set in the UCR archive's format", _ucr_rows(path)
    kind, entries = _entries(path, sample_rate)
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


def _entries(path: Path, sample_rate: float | None) -> tuple[str, list[Entry]]:
    is_plain_folder = path.is_dir() and not manifest_in(path)
    if is_plain_folder and is_cwru(path):
        return "CWRU bearing data", cwru_entries(path)
    entries = find_entries(path, labelled=False)
    if entries == [Entry(path, "")]:
        return "one recording", [Entry(path, "", sample_rate)]
    if not is_plain_folder:
        return "a data set with a manifest", entries
    if all(entry.path.parent == path for entry in entries):
        return "a folder of recordings without labels", entries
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
