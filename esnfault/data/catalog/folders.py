"""One folder per class, alone or inside train, val and test folders."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from esnfault.data.catalog.entry import SPLITS, Entry, children, files_under, report
from esnfault.data.catalog.sheet import TABLE_SUFFIXES
from esnfault.errors import EsnfaultError, require
from esnfault.io import SUFFIXES, read_blocks
from esnfault.io.columns import SHORTEST_SIGNAL, NoSignalError
from esnfault.io.names import fold

_NOTES = re.compile(r"read_?me|notes?|licen[cs]e|info|description|metadata|manifest|labels")
_UNREADABLE = (".mp3", ".m4a", ".ogg", ".aac", ".aif", ".aiff", ".wma", ".xls", ".dat", ".pkl")


def _is_stray(path: Path, usual_suffix: str) -> bool:
    """Whether it is someone's notes. A damaged recording is not, so that it gets reported."""
    suffix, is_called_notes = path.suffix.lower(), bool(_NOTES.match(fold(path.stem)))
    if suffix not in TABLE_SUFFIXES or (suffix == usual_suffix and not is_called_notes):
        return False
    try:
        return next(read_blocks(path, frames=SHORTEST_SIGNAL)).samples.shape[1] < SHORTEST_SIGNAL
    except NoSignalError:
        return True
    except EsnfaultError:
        return is_called_notes or (path.is_file() and path.stat().st_size < 1024)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def _class_folders(root: Path) -> dict[Path, str | None]:
    """Each with its split."""
    folders = _subfolders(root)
    parts = [folder for folder in folders if fold(folder.name) in SPLITS]
    if not any(SPLITS[fold(part.name)] == "train" for part in parts):
        return dict.fromkeys(folders)
    for folder in folders:
        is_known = folder in parts and _subfolders(folder)
        require(
            is_known or not any(path.suffix.lower() in SUFFIXES for path in files_under(folder)),
            f"{folder}: beside a train folder, recordings belong in train/CLASS, val/CLASS or "
            "test/CLASS",
        )
    return {folder: SPLITS[fold(part.name)] for part in parts for folder in _subfolders(part)}


def folder_entries(root: Path) -> list[Entry]:
    splits = _class_folders(root)
    files = {folder: list(files_under(folder)) for folder in splits}
    known = {f: [p for p in paths if p.suffix.lower() in SUFFIXES] for f, paths in files.items()}
    sizes: Counter[str] = Counter()
    for paths in known.values():
        for path in filter(Path.is_file, paths):
            sizes[path.suffix.lower()] += path.stat().st_size
    usual_suffix = max(sizes, key=sizes.__getitem__, default="")
    entries, problems = [], []
    for folder, split in splits.items():
        label = unicodedata.normalize("NFC", " ".join(folder.name.split()))
        recordings = [path for path in known[folder] if not _is_stray(path, usual_suffix)]
        entries += [Entry(path, label, split=split) for path in recordings]
        # A folder of pictures or reports is no class, but an empty one is a class gone missing.
        is_class = not files[folder] or any(p.suffix.lower() in _UNREADABLE for p in files[folder])
        if not recordings and (is_class or known[folder]):
            problems.append(f"the folder {folder.name} holds no recording in a known format")
    require(
        entries,
        f"{root}: holds neither a manifest.csv with the columns path and label, nor one folder of "
        f"recordings per class ({' '.join(SUFFIXES)})",
    )
    report(root, problems)
    return entries
