"""A folder of Case Western Reserve University bearing files, as published."""

import os
from pathlib import Path

from esnfault.data.catalog.entry import Entry, files_under, report, settled
from esnfault.errors import EsnfaultError, require
from esnfault.io.formats import cwru
from esnfault.io.reading import blaming
from esnfault.text import some


def _identify(path: Path) -> tuple[int, str]:
    """A file's number, from its name or else from its variables, and its drive-end channel."""
    from scipy.io import whosmat

    with blaming(path), path.open("rb") as file:
        variables = cwru.own([name for name, _, _ in whosmat(file)])
        channels = [name for name in variables if name.endswith("_DE_time")]
        named = int(path.stem) if path.stem.isdecimal() else 0
        channels = [name for name in channels if cwru.file_number(name) == named] or channels
        require(len(channels) == 1, f"needs one drive-end signal, but holds {some(variables)}")
        number = named if named in cwru.EXPERIMENTS else cwru.file_number(channels[0]) or 0
        require(number in cwru.EXPERIMENTS, "is not one of the published CWRU files")
        return number, channels[0]


def is_cwru(folder: Path) -> bool:
    """Whether the folder's MAT files all have the names of published ones."""
    names = {path.stem for path in files_under(folder) if path.suffix.lower() == ".mat"}
    return bool(names) and names <= set(map(str, cwru.EXPERIMENTS))


def cwru_entries(folder: str | os.PathLike[str]) -> list[Entry]:
    """The drive-end channel of each file, with the motor load as its condition."""
    root = Path(folder).expanduser()
    require(root.is_dir(), f"{root}: is not a folder")
    paths = [path for path in files_under(root) if path.suffix.lower() == ".mat"]
    require(paths, f"{root}: holds no CWRU files, such as 97.mat and 105.mat")
    entries: dict[int, Entry] = {}  # by number, since mirrors repeat the normal files
    problems = []
    for path in paths:
        try:
            number, channel = _identify(path)
        except EsnfaultError as error:
            problems.append(str(error))
            continue
        label, load, rate = cwru.EXPERIMENTS[number]
        entry = Entry(path, label, rate, channel, load=str(load), condition=str(load))
        entries.setdefault(number, entry)
    report(root, problems)
    return settled(root, list(entries.values()))
