"""One recording of a data set, and the checks that every list of them passes."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from esnfault.errors import EsnfaultError, require
from esnfault.io.tables.cells import number, plain
from esnfault.limits import MAX_CLASSES
from esnfault.text import name_key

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
    hours: float | None = None  # when it starts, from any origin that the data set shares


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
    """For each text, the commonest of those that are the same name, or else the plainest."""
    counts = Counter(texts)
    usual: dict[str, str] = {}
    for text in sorted(counts, key=lambda t: (-counts[t], not t[-1].isalnum(), t != t.lower(), t)):
        usual.setdefault(name_key(text), text)
    return {text: usual[name_key(text)] for text in counts}


def as_name(text: str, mark: str | None = None) -> str:
    """A label, load, condition or group as it is shown. `mark` is the decimal mark, if known."""
    visible = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]", "", text)
    name = unicodedata.normalize("NFC", " ".join(visible.split()))
    if mark is None:  # 007 and 1.10 may be names
        return re.sub(r"^(-?\d+)[.,]0$", r"\1", name)
    value = number(name, mark)
    is_decimal = value is not None and re.fullmatch(
        r"[-+\d.,' ]{1,15}|[-+\d.,]+[eE][-+]\d\d?", name
    )
    return plain(value) if is_decimal else name


def settled(source: Path, entries: list[Entry]) -> list[Entry]:
    """Sorted, with one spelling for each label, load, condition and group."""
    spellings = {
        field: usual_spellings([text for entry in entries if (text := getattr(entry, field))])
        for field in ("label", "load", "condition", "group")
    }
    classes = len(set(spellings["label"].values()))
    require(classes <= MAX_CLASSES, f"{source}: has {classes:,} classes; the most is {MAX_CLASSES}")

    def respelled(entry: Entry) -> Entry:
        fields: dict[str, Any] = {
            field: usual[text]
            for field, usual in spellings.items()
            if (text := getattr(entry, field))
        }
        return replace(entry, **fields)

    return sorted(map(respelled, entries), key=lambda e: (e.path.parts, e.channel or ""))
