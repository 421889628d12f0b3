"""A table that lists recordings and their labels."""

import math
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from esnfault.data.catalog.entry import SPLITS, Entry, as_name, report
from esnfault.data.catalog.sheet import read_manifest
from esnfault.data.catalog.timeline import Timeline, loose_hours
from esnfault.errors import EsnfaultError, require
from esnfault.io import unit_factor
from esnfault.io.formats import format_of
from esnfault.io.tables.cells import AMBIGUOUS, number
from esnfault.io.units import is_unit
from esnfault.limits import MAX_CYLINDERS
from esnfault.text import fold

_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null")


class _Locator:
    """Finds files as Windows and macOS would: with either slash, and in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listing = cache(self._listing)

    @staticmethod
    def _listing(folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in folder.iterdir() if folder.is_dir() else ():
            found.setdefault(fold(path.name), []).append(path)
        return found

    def __call__(self, text: str) -> Path:
        require(text, "the path is empty")
        relative = Path(text.replace("\\", "/"))
        path = self.folder / relative
        try:
            if not path.exists():
                path = self.folder
                for part in relative.parts:
                    alike = self.listing(path).get(fold(part), [])
                    path = alike[0] if len(alike) == 1 else path / part
            require(path.is_file(), f"{text}: {'is a folder' if path.is_dir() else 'no such file'}")
            require(format_of(path), f"{text}: is not in a known format")
        except OSError as error:
            raise EsnfaultError(f"{text[:200]}: {error.strerror}") from error
        return path


def _label(text: str) -> str:
    require(as_name(text), "the label is empty")
    return as_name(text)


def _cylinders(text: str) -> int:
    count = number(text)
    require(
        count in range(1, MAX_CYLINDERS + 1),
        f"cylinders must be a whole number from 1 to {MAX_CYLINDERS}, not {text!r}",
    )
    return int(count or 0)


def _is_large(text: str) -> bool:
    """Whether it is written like 25,600 or 1.500, which as a rate or speed is in the thousands."""
    return bool(re.fullmatch(r"[1-9]\d?[.,]\d{3}", text))


def _amount(field: str, target: str, column_unit: str | None, text: str) -> float:
    parts = re.fullmatch(r"(.*?\d) ?([^\W\d].*|1/min)", text)
    digits, unit = parts.groups() if parts and is_unit(parts[2]) else (text, column_unit)
    factor = 60.0 if (target, fold(unit or "")) == ("rpm", "hz") else unit_factor(unit, target)
    if factor == 1 and AMBIGUOUS.fullmatch(digits):
        whole = re.sub("[.,]", "", digits)
        require(_is_large(digits), f"{field} {text!r} is ambiguous; write {whole} or {digits[:-4]}")
        digits = whole
    value = number(digits) or math.nan
    require(0 < value < math.inf, f"{field} must be a number above 0, not {text!r}")
    return round(value * factor, 9)


def _split(text: str) -> str:
    require(fold(text) in SPLITS, f"split must be train, val or test, not {text!r}")
    return SPLITS[fold(text)]


def manifest_entries(manifest: Path, labelled: bool) -> list[Entry]:
    records, units, mark = read_manifest(manifest, labelled)
    require(records, f"{manifest}: lists no recordings")
    timeline = Timeline(
        [record.get("hours", "") for _, record in records], units.get("hours"), mark
    )
    parsers: dict[str, Callable[[str], Any]] = {
        "path": _Locator(manifest.parent),
        "label": _label,
        "sample_rate": partial(_amount, "sample_rate", "Hz", units.get("sample_rate")),
        "rpm": partial(_amount, "rpm", "rpm", units.get("rpm")),
        "split": _split,
        "cylinders": _cylinders,
        "hours": timeline.hours,
        **dict.fromkeys(("channel", "tacho"), lambda text: re.sub(r"^(\d+)\.0$", r"\1", text)),
        **dict.fromkeys(("load", "condition", "group"), partial(as_name, mark=mark)),
    }
    times = loose_hours([record for _, record in records], units.get("time"), mark)
    entries: list[Entry] = []
    problems: list[str] = []
    first_lines: dict[tuple[str, str], int] = {}
    for (line, record), hours in zip(records, times, strict=True):
        fields: dict[str, Any] = {"label": "", "hours": None if "hours" in record else hours}
        before = len(problems)
        if record.get("extra"):
            problems.append(f"line {line}: has more cells than the header; is a comma unquoted?")
        for field, text in record.items():
            is_filled = text if field == "label" else text.lower() not in _BLANKS
            try:
                if field in parsers and (is_filled or field in ("path", "label" * labelled)):
                    fields[field] = parsers[field](text)
            except EsnfaultError as error:
                problems.append(f"line {line}: {error}")
        if len(problems) == before:
            entries.append(entry := Entry(**fields))
            key = os.path.normpath(entry.path), fold(entry.channel or "")
            if first_lines.setdefault(key, line) != line:
                problems.append(f"line {line}: {record['path']} is on line {first_lines[key]} too")
    report(manifest, problems)
    return entries
