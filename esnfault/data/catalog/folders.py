"""One folder per class, alone or inside train, val and test folders."""

import re
from collections import Counter
from pathlib import Path

from esnfault.data.catalog.entry import SPLITS, Entry, as_name, children, files_under, report
from esnfault.data.catalog.sheet import TABLE_SUFFIXES
from esnfault.errors import EsnfaultError, require
from esnfault.io import SUFFIXES
from esnfault.io.formats import format_of
from esnfault.io.reading import holds_signal
from esnfault.text import fold

_NOTES = re.compile(r"read_?me|notes?|licen[cs]e|info|description|metadata|manifest|labels")
# Backups, and documents and code that may hold rows of numbers.
_NEVER = re.compile(
    r"\.(bak|old|orig|tmp|part|crdownload|.*~|md|rst|json|ya?ml|toml|ini|cfg|xml|html?|svg|e?ps|pdf"
    r"|png|jpe?g|tex|docx|pptx|py|ipynb|m|r|sh|bat|c|h|ino)|.*~"
)
_UNREADABLE = (".mp3", ".m4a", ".ogg", ".aac", ".aif", ".aiff", ".wma", ".xls", ".dat", ".pkl")


def _suffix(path: Path) -> str:
    """The end of a name such as 2019.06.03.08.15.00 is none."""
    return "" if path.suffix[1:].isdecimal() else path.suffix.lower()


def _is_candidate(path: Path) -> bool:
    if _suffix(path) in SUFFIXES:
        return True
    try:
        is_excluded = _NEVER.fullmatch(path.suffix.lower() or path.name)
        return not is_excluded and path.is_file() and format_of(path) is not None
    except OSError:
        return False


def _is_recording(path: Path, usual_suffix: str) -> bool:
    """Someone's notes are not. A damaged recording is, so that it gets reported."""
    suffix, is_called_notes = _suffix(path), bool(_NOTES.match(fold(path.stem)))
    is_table, is_usual = suffix in TABLE_SUFFIXES, suffix == usual_suffix and not is_called_notes
    if suffix in SUFFIXES and (is_usual or not is_table):
        return True
    if suffix == ".log" and not is_usual:
        return False
    try:
        return (not is_table and format_of(path) != "delimited") or holds_signal(path)
    except EsnfaultError:
        is_large = not path.is_file() or path.stat().st_size >= 1024
        return is_large and (is_usual or (is_table and not is_called_notes))


def recordings_among(files: list[Path]) -> list[Path]:
    """The files without the notes, pictures and reports that lie between them."""
    candidates = list(filter(_is_candidate, files))
    sizes: Counter[str] = Counter()
    for path in filter(Path.is_file, candidates):
        sizes[_suffix(path)] += path.stat().st_size
    usual_suffix = max(sizes, key=sizes.__getitem__, default="")
    return [path for path in candidates if _is_recording(path, usual_suffix)]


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
            is_known or not recordings_among(list(files_under(folder))),
            f"{folder}: beside a train folder, recordings belong in train/CLASS, val/CLASS or "
            "test/CLASS",
        )
    return {folder: SPLITS[fold(part.name)] for part in parts for folder in _subfolders(part)}


def folder_entries(root: Path) -> list[Entry]:
    splits = _class_folders(root)
    files = {folder: list(files_under(folder)) for folder in splits}
    found = set(recordings_among([path for paths in files.values() for path in paths]))
    entries, problems = [], []
    for folder, paths in files.items():
        label, split = as_name(folder.name) or folder.name, splits[folder]
        entries += [Entry(path, label, split=split) for path in paths if path in found]
        # A folder of pictures or reports is no class, but an empty one is a class gone missing.
        is_class = not paths or any(_suffix(path) in SUFFIXES + _UNREADABLE for path in paths)
        if is_class and found.isdisjoint(paths):
            problems.append(f"the folder {folder.name} holds no recording in a known format")
    require(
        entries,
        f"{root}: holds neither a manifest.csv with the columns path and label, nor one folder of "
        f"recordings per class ({' '.join(SUFFIXES)})",
    )
    report(root, problems)
    return entries


def unlabelled_entries(root: Path) -> list[Entry]:
    paths = recordings_among(list(files_under(root)))
    require(paths, f"{root}: holds no recording in a known format ({' '.join(SUFFIXES)})")
    return [Entry(path, "") for path in paths]
