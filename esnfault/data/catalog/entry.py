"""One recording of a data set, and the checks that every list of them passes."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from esnfault.errors import EsnfaultError, require
from esnfault.io.names import fold
from esnfault.limits import MAX_CLASSES

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_MOST_PROBLEMS = 50


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str
    sample_rate: float | None = None
    channel: str | None = None
    rpm: float | None = None
    load: str | None = None
    condition: str | None = None
    group: str | None = None
    split: str | None = None  # "train", "val" or "test"
    tacho: str | None = None
    cylinders: int | None = None
    hours: float | None = (
        None  # when it starts, from any origin that its machine's recordings share
    )


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that a system or an editor left behind."""
    return name.startswith((".", "~$", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE"))


def children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise EsnfaultError(f"{folder}: cannot be listed: {error.strerror}") from error


def files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Links are followed, but not round in a circle."""
    real = os.path.realpath(folder)
    for path in [] if real in above else children(folder):
        yield from files_under(path, (*above, real)) if path.is_dir() else [path]


def report(source: Path, problems: list[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    require(len(problems) != 1, f"{source}: {''.join(problems[:1])}")
    lines = [f"{source}: {len(problems)} problems", *problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"and {len(problems) - _MOST_PROBLEMS} more")
    require(not problems, "\n  ".join(lines))


def usual_spellings(texts: list[str]) -> dict[str, str]:
    """For each text, the commonest of those that differ from it only in case or spaces."""
    counts = Counter(texts)
    usual: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text != text.lower(), text)):
        usual.setdefault(fold(text), text)
    return {text: usual[fold(text)] for text in counts}


def settled(source: Path, entries: list[Entry]) -> list[Entry]:
    """Sorted, with one spelling for each label, load, condition and group."""
    spellings = {
        field: usual_spellings([text for entry in entries if (text := getattr(entry, field))])
        for field in ("label", "load", "condition", "group")
    }
    classes = len(set(spellings["label"].values()))
    require(classes <= MAX_CLASSES, f"{source}: has {classes:,} classes; the most is {MAX_CLASSES}")

    def respelled(entry: Entry) -> Entry:
        fields: dict[str, Any] = {f: usual.get(getattr(entry, f)) for f, usual in spellings.items()}
        return replace(entry, **fields)

    return sorted(map(respelled, entries), key=lambda e: (e.path.parts, e.channel or ""))
