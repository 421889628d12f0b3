"""Telling a manifest from a folder of classes."""

import os
from pathlib import Path

from esnfault.data.catalog.entry import Entry, children, settled
from esnfault.data.catalog.folders import folder_entries
from esnfault.data.catalog.manifest import manifest_entries
from esnfault.data.catalog.sheet import TABLE_SUFFIXES, is_manifest
from esnfault.errors import require
from esnfault.io.names import fold, listed


def _manifest_in(folder: Path) -> Path | None:
    tables = [p for p in children(folder) if p.suffix.lower() in TABLE_SUFFIXES and p.is_file()]
    found = [p for p in tables if fold(p.stem) == "manifest"] or list(filter(is_manifest, tables))
    names = listed([path.name for path in found])
    require(len(found) <= 1, f"{folder}: holds several manifests ({names}); name the one to use")
    return found[0] if found else None


def find_entries(path: str | os.PathLike[str]) -> list[Entry]:
    """The recordings in a manifest, in a folder with a manifest, or in one folder per class."""
    source = Path(path).expanduser()
    require(os.path.exists(source), f"{source}: no such file or folder")  # noqa: PTH110
    manifest = _manifest_in(source) if source.is_dir() else source
    return settled(source, manifest_entries(manifest) if manifest else folder_entries(source))
