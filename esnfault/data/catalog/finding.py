"""Telling a manifest from a folder of recordings."""

import os
from pathlib import Path

from esnfault.data.catalog.entry import Entry, children, settled
from esnfault.data.catalog.folders import folder_entries, unlabelled_entries
from esnfault.data.catalog.manifest import manifest_entries
from esnfault.data.catalog.sheet import TABLE_SUFFIXES, is_manifest
from esnfault.errors import require
from esnfault.text import fold, some


def manifest_in(folder: Path) -> Path | None:
    tables = [p for p in children(folder) if p.suffix.lower() in TABLE_SUFFIXES and p.is_file()]
    found = [p for p in tables if fold(p.stem) == "manifest"] or list(filter(is_manifest, tables))
    names = some(path.name for path in found)
    require(len(found) <= 1, f"{folder}: holds several manifests ({names}); name the one to use")
    return found[0] if found else None


def find_entries(path: str | os.PathLike[str], labelled: bool = True) -> list[Entry]:
    """The recordings in a manifest, in a folder with a manifest, or in one folder per class.

    Unless they must be `labelled`, the manifest needs no labels, the folder may be flat, and the
    path may be one recording. A missing label is "".
    """
    source = Path(path).expanduser()
    require(os.path.exists(source), f"{source}: no such file or folder")  # noqa: PTH110
    if not source.is_dir():
        if labelled or fold(source.stem) == "manifest" or is_manifest(source, labelled):
            return settled(source, manifest_entries(source, labelled))
        return [Entry(source, "")]
    if manifest := manifest_in(source):
        return settled(source, manifest_entries(manifest, labelled))
    return settled(source, (folder_entries if labelled else unlabelled_entries)(source))
