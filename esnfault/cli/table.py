"""`esnfault table`: the table and report from the runs under a folder."""

import argparse
from pathlib import Path

from esnfault.experiment.comparison import collect_tables, mean_ranks
from esnfault.report.comparison import RANKS, write_comparison
from esnfault.report.tables import as_text
from esnfault.text import printable


def show_table(folder: Path, overwrite: bool) -> None:
    tables = collect_tables(folder)
    page = write_comparison(tables, folder, overwrite)
    print(as_text(tables))
    print(printable(f"Tables: {folder / 'table'}.csv, .md and .tex"))
    if mean_ranks(tables):
        print(printable(f"Ranks:  {folder / RANKS}"))
    print(printable(f"Report: {page}"))


def run(arguments: argparse.Namespace) -> int:
    show_table(arguments.folder, bool(arguments.overwrite))
    return 0
