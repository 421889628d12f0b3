"""Users' text, such as labels and file names, made safe for where it is shown."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Context, Decimal

_FORMULA = re.compile(r"\s*(?![-+]?[\d.]+$)[-+=@]")
_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def printable(text: object) -> str:
    """One line with control characters spelled out, so that it cannot drive a display."""
    return "".join(repr(char)[1:-1] if _is_control(char) else char for char in str(text))


def _is_control(char: str) -> bool:
    return (
        unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in _REORDERING
        or char in "\u200e\u200f\u061c"
    )


def some(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Rows as columns of plain text."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * bool(_FORMULA.match(value)) + printable(value)

    text = io.StringIO()
    lines = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(cell, line) for line in lines)
    return text.getvalue()


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.3g} s"


def fold(text: str) -> str:
    """The same for spellings that differ only in case, spaces or invisible characters."""
    return re.sub(r"[\s\x00-\x1f\u200b\ufeff]", "", unicodedata.normalize("NFKC", text).casefold())


def name_key(name: object) -> str:
    """The same for two spellings of one label: `Inner race.` and `inner_race`, `5E-01` and `.5`."""
    folded = fold(str(name))
    text = folded.rstrip(".,;:!。").strip("'\"") or folded
    if re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?", text):
        return f"{Decimal(text).normalize(Context(prec=len(text))):zf}"
    return re.sub(r"(?<=[^\W\d_])(_|-(?=[^\W\d_]))", "", text)
