"""A comparison's files: the table in three formats, and one HTML page."""

from pathlib import Path
from typing import Any

import numpy as np

from esnfault.experiment import results
from esnfault.experiment.comparison import Table
from esnfault.files import write_text
from esnfault.report import plots
from esnfault.report.grids import grids_of, sweeps_in, title_of
from esnfault.report.page import write_page
from esnfault.report.tables import as_csv, as_latex, as_markdown


def write_comparison(tables: list[Table], folder: Path) -> Path:
    """Write table.csv, .md and .tex and the page into `folder`, and return the page's path."""
    for suffix, markup in (("csv", as_csv), ("md", as_markdown), ("tex", as_latex)):
        write_text(folder / f"table.{suffix}", markup(tables))
    # A folder that is itself a run keeps that run's own report.
    page = folder / ("table.html" if (folder / results.RESULT).exists() else results.REPORT)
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
