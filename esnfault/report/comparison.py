"""A comparison's files: the table in three formats, and one HTML page."""

from pathlib import Path
from typing import Any

import numpy as np

from esnfault.experiment import results
from esnfault.experiment.comparison import Table, mean_ranks
from esnfault.files import write_text
from esnfault.ownership import is_own, require_own
from esnfault.report import plots
from esnfault.report.grids import grids_of, sweeps_in, title_of
from esnfault.report.page import write_page
from esnfault.report.tables import as_csv, as_latex, as_markdown
from esnfault.text import csv_text

MARKUPS = {"table.csv": as_csv, "table.md": as_markdown, "table.tex": as_latex}
RANKS = "ranks.csv"


def comparison_files(folder: Path, with_ranks: bool) -> dict[Path, str]:
    """The files of a comparison and the kind of each, with the page first."""
    # A folder that is itself a run keeps that run's own report.
    is_run = any(results.is_record(folder / name) for name in (results.RESULT, results.JOB))
    page = folder / ("table.html" if is_run else results.REPORT)
    names = [*MARKUPS, *[RANKS] * with_ranks]
    return {page: "comparison.html"} | {folder / name: name for name in names}


def write_comparison(tables: list[Table], folder: Path, overwrite: bool) -> Path:
    """Write the tables, the ranks and the page into `folder`, and return the page's path."""
    ranks = mean_ranks(tables)
    page, *_ = files = comparison_files(folder, bool(ranks))
    require_own(files, overwrite)
    for name, markup in MARKUPS.items():
        write_text(folder / name, markup(tables))
    if ranks:
        write_text(folder / RANKS, csv_text([each._asdict() for each in ranks]))
    elif is_own(folder / RANKS, RANKS):
        (folder / RANKS).unlink()
    plain = [
        table for table in tables if not table.place.get("sweep") and "error" not in table.example
    ]
    rows = [row for table in tables for row in table.rows]
    write_page(
        page,
        "comparison.html",
        grids=grids_of(tables),
        failures=list(dict.fromkeys((row.name, error) for row in rows for error in row.failures)),
        sections=[_section(table) for table in plain],
        sweeps=[plots.sweep_figure(each) for each in sweeps_in(tables)],
    )
    return page


def _section(table: Table) -> dict[str, Any]:
    rows = [row for row in table.rows if row.runs]
    histories = {row.name: row.runs[0]["training"].get("history") for row in rows}
    histories = {name: history for name, history in histories.items() if history}
    return {
        "title": title_of(table),
        "cost": plots.cost_figure(rows),
        "learning": plots.learning_figure(histories) if histories else None,
        "confusions": [
            plots.confusion_figure(
                np.sum([run["confusion"] for run in row.runs], 0), row.runs[0]["classes"], row.name
            )
            for row in rows
        ],
    }
