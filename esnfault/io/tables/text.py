"""Text files: their encoding, and how their lines divide into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import chardet

from esnfault.errors import EsnfaultError, require
from esnfault.io.tables.cells import is_number, width_of

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030"]
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


def open_text(path: Path, sample_bytes: int = 2**13) -> TextIO:
    """Open a file in the encoding that its first bytes are in."""
    with path.open("rb") as file:
        sample = file.read(sample_bytes) + file.readline(sample_bytes)
    if b"\0" not in sample[:64]:
        # Among a table's digits and paths, chardet loses the few words that show the encoding.
        words = () if sample.isascii() else dict.fromkeys(re.split(rb"[\0-/:-?]", sample))
        sample = b" ".join(word for word in words if not word.isascii())
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    require(encoding, "is not text in UTF-8, UTF-16, Windows-1252 or GBK; save it as UTF-8")
    return path.open(encoding=encoding, errors="replace")


def split(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line. Without a delimiter, spaces divide them."""
    if delimiter is None:
        return re.findall(r'"[^"]*"|\S+(?: [\[(]\S*[\])])?', line) if line else []
    if '"' in line:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.split(delimiter)


def _is_one_column(lines: Sequence[str], rows: Sequence[str]) -> bool:
    """Whether lines such as "12,5" hold one number with a decimal comma, or two whole numbers."""
    if any(re.match(r"-0,|.*,0\d", row) or "," not in row for row in rows):
        return True
    titles = [line for line in lines if re.match(r"\W*[^\W\d]", line)]
    if titles:
        return len(split(titles[-1], ",")) == 1
    firsts = [int(row.partition(",")[0]) for row in rows]
    if firsts == list(range(firsts[0], firsts[0] + len(firsts))):
        return False
    raise EsnfaultError(
        f"{rows[0]!r} could be one number or two; add a first line that names the columns"
    )


def find_delimiter(lines: Sequence[str]) -> str | None:
    """What divides the cells in the last of these lines, which lie below any header."""
    rows = [line.strip(" \n") for line in lines[-60:] if re.search(r"\d", line)] or lines
    bare = [re.sub(r'"[^"]*"', "0", row) for row in rows[len(rows) // 2 :]]
    for delimiter in "\t;|":
        if 2 * sum(delimiter in row for row in bare) > len(bare):
            return delimiter
    if 2 * sum("," in row for row in bare) <= len(bare):
        # Time stamps, labels and titles hold spaces too; only those between numbers divide.
        is_spaced = sum(sum(map(is_number, row.split()[-40:])) > 1 for row in bare)
        is_stamped = sum(":" in row and " " in row for row in bare)
        return None if 2 * max(is_spaced, is_stamped) > len(bare) else ";"
    if all(_DECIMAL_COMMA.fullmatch(row) for row in bare):
        numbers = [line.strip() for line in lines if _DECIMAL_COMMA.fullmatch(line.strip())]
        return ";" if numbers and _is_one_column(lines, numbers) else ","
    is_spaced = all(_DECIMAL_COMMA.fullmatch(cell) for row in bare for cell in row.split())
    return None if is_spaced else ","


def _is_cut(last: list[str], above: list[list[str]]) -> bool:
    """Whether it has fewer cells than the rows above, or fewer digits than each ends in."""
    width = width_of(last)
    if width < min(map(width_of, above)):
        return True
    end, *ends = (re.sub(r"\d", "0", row[width_of(row) - 1].strip()) for row in (last, *above))
    if re.fullmatch(r"[-+.]+|[-+]?[0.,]+[eE][-+]?", end):
        return True
    end, *ends = (cell.lstrip("-+").lstrip("0").replace("+", "-") for cell in (end, *ends))
    return len(above) > 8 and len(set(ends)) == 1 and end != ends[0] and ends[0].startswith(end)


def without_cut_line(pieces: Iterable[str], delimiter: str | None) -> Iterator[str]:
    """The pieces of a text, less a last line that a logger did not finish."""
    before = ""
    for text in pieces:
        if not text.endswith("\n"):
            whole, end, last = text.rstrip("\0").rpartition("\n")
            lines = (before + whole).rsplit("\n", 33)[1:]
            above = [row for line in lines if any(map(is_number, row := split(line, delimiter)))]
            is_cut = above and _is_cut(split(last, delimiter), above)
            text = whole + end + ("" if is_cut else last)
        yield (before := text)
