"""The UCR archive's tables: a series a row, its label first."""

import os
import re
from pathlib import Path

import numpy as np

from esnfault.data.catalog.entry import as_name, children, usual_spellings
from esnfault.errors import EsnfaultError, require
from esnfault.io.columns import check_size
from esnfault.io.names import letters
from esnfault.io.reading import blaming
from esnfault.io.tables.cells import decimal_mark, is_number, number
from esnfault.io.tables.text import find_delimiter, open_text, split
from esnfault.text import some

_NAME = re.compile(r"(.*)_(TRAIN|TEST)\.(tsv|txt|csv)", re.IGNORECASE)


def is_ucr(path: Path) -> bool:
    """Whether the path is a table named as the archive names them, or a folder with one."""
    names = (each.name for each in (children(path) if path.is_dir() else [path]))
    return any((found := _NAME.fullmatch(name)) and found[2].isupper() for name in names)


def _pair(source: Path) -> tuple[Path, Path]:
    require(source.exists(), f"{source}: no such file or folder")
    folder = source if source.is_dir() else source.parent
    sets: dict[tuple[str, str], dict[str, Path]] = {}
    for path in children(folder):
        if found := _NAME.fullmatch(path.name):
            sets.setdefault((found[1], found[3].lower()), {})[found[2].upper()] = path
    pairs = {
        key: (files["TRAIN"], files["TEST"])
        for key, files in sets.items()
        if len(files) == 2 and (source == folder or source in files.values())
    }
    require(pairs, f"{source}: needs both NAME_TRAIN.tsv and NAME_TEST.tsv (or .txt or .csv)")
    names = sorted({name for name, _ in pairs})
    require(len(names) == 1, f"{source}: holds {some(names)}; name one's _TRAIN file")
    return next(iter(pairs.values()))


def _is_series(cells: list[str]) -> bool:
    """Mostly numbers, so that a first series with a spoilt cell does not pass for a title."""
    is_header = letters("".join(cells[:1])) in ("label", "class", "target", "y")
    counts = [cell.strip() for cell in cells[:5]] == list("01234")
    values = [cell for cell in cells[1:20] if cell.strip() and cell.strip().lower() != "nan"]
    is_numeric = 2 * sum(map(is_number, values)) > len(values)
    return len(cells) > 2 and is_numeric and not is_header and not counts


def _all_at_once(rows: list[list[str]], delimiter: str | None) -> list[np.ndarray] | None:
    """None unless the rows, each a label and the rest of its line, are regular."""
    rests = [row[-1] for row in rows if len(row) == 2 and not row[-1].isspace() and row[-1]]
    if len(rests) < len(rows):
        return None
    try:
        return list(np.loadtxt(rests, delimiter=delimiter, comments=None, ndmin=2))
    except ValueError:
        return None


def _cell_by_cell(line: int, cells: list[str], mark: str | None) -> np.ndarray:
    values = [number(cell, mark) for cell in cells]
    if None in values:
        raise EsnfaultError(f"line {line}: {cells[values.index(None)][:40]!r} is not a number")
    return np.array(values)


def _unpadded(line: int, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        values = values[: np.flatnonzero(~np.isnan(values)).max(initial=-1) + 1]
        require(np.isfinite(values).all(), f"line {line}: has NaN or infinity inside its series")
    require(values.size, f"line {line}: has a label but no values")
    return values


def _label(line: int, cell: str) -> str:
    label = as_name(cell.strip('"'), decimal_mark([cell]) or ".")
    require(label, f"line {line}: has no label")
    return label


def _read(path: Path) -> tuple[list[np.ndarray], list[str]]:
    with blaming(path):
        check_size(path.stat().st_size // 8)
        with open_text(path) as file:
            rows = {n: line for n, line in enumerate(file, 1) if line.lstrip(" \t,;\n\x1a")[:1]}
        rows = {n: line for n, line in rows.items() if not line.startswith("#")}
        delimiter = find_delimiter([line[:400] for line in list(rows.values())[-8:]])
        start = next((n for n, line in rows.items() if _is_series(split(line, delimiter))), None)
        if start is None:
            raise EsnfaultError("holds no rows of a label followed by numbers")
        rows = {n: line for n, line in rows.items() if n >= start}
        mark = decimal_mark(split(rows[start], delimiter)[1:])
        heads = [line.lstrip(" ").split(delimiter, 1) for line in rows.values()]
        labels = [_label(n, head[0]) for n, head in zip(rows, heads, strict=True)]
        series = None if mark == "," else _all_at_once(heads, delimiter)
        if series is None:
            series = [_cell_by_cell(n, split(row, delimiter)[1:], mark) for n, row in rows.items()]
        return [_unpadded(n, values) for n, values in zip(rows, series, strict=True)], labels


def read_ucr(
    path: str | os.PathLike[str],
) -> tuple[list[np.ndarray], list[str], list[np.ndarray], list[str]]:
    """The training series and labels, then the test ones, from a set's folder or either file."""
    (train, train_labels), (test, test_labels) = map(_read, _pair(Path(path).expanduser()))
    usual = usual_spellings(train_labels + test_labels)
    return train, [usual[y] for y in train_labels], test, [usual[y] for y in test_labels]
