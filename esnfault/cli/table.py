"""`esnfault table`: the table and report from the runs under a folder."""

import argparse
from pathlib import Path

from esnfault.experiment.comparison import collect_tables
from esnfault.report.comparison import write_comparison
from esnfault.report.tables import as_text
from esnfault.text import printable


def show_table(folder: Path) -> None:
    tables = collect_tables(folder)
    page = write_comparison(tables, folder)
    print(as_text(tables))
    print(printable(f"Tables: {folder / 'table'}.csv, .md and .tex"))
    print(printable(f"Report: {page}"))


def run(arguments: argparse.Namespace) -> int:
    show_table(arguments.folder)
    return 0
