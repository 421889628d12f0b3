"""Excel workbooks. Each sheet with a table of numbers is a candidate."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from esnfault.errors import require
from esnfault.io.columns import Column, NoSignalError
from esnfault.io.tables.cells import plain
from esnfault.io.tables.table import FIRST_ROWS, Table, find_table
from esnfault.limits import MAX_WORKBOOK_BYTES


def _rows(book: CalamineWorkbook, name: str, fill_merged: bool) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=fill_merged)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if fill_merged else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def sheets(path: Path, fill_merged: bool = False) -> Iterator[tuple[str, list[list[Any]]]]:
    """The name and rows of each visible sheet. A cell merged down may be repeated in its rows."""
    with zipfile.ZipFile(path) as archive:
        size = sum(item.file_size for item in archive.infolist())
    require(size <= MAX_WORKBOOK_BYTES, f"unpacks to over {MAX_WORKBOOK_BYTES:,} bytes; use CSV")
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            yield sheet.name, _rows(book, sheet.name, fill_merged)


def as_text(row: list[Any]) -> list[str]:
    return [plain(cell) for cell in row]


def _numbers(rows: list[list[Any]], table: Table) -> np.ndarray:
    cells = np.array(rows, dtype=object)[:, table.places]
    if set(map(type, cells.flat)) <= {float, int}:
        return cells.astype(float)
    return table.parse(map(as_text, rows), table.start + 1)


def load(path: Path) -> list[Column]:
    columns = []
    for name, rows in sheets(path):
        try:
            table = find_table([as_text(row) for row in rows[:FIRST_ROWS]])
        except NoSignalError:
            continue
        columns += table.columns(_numbers(rows[table.start :], table).T, name)
    return columns
