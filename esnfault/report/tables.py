"""A comparison as plain text, Markdown, LaTeX and CSV."""

import re
import textwrap

from esnfault.experiment.comparison import Table
from esnfault.experiment.evaluation import OUTCOMES
from esnfault.report.grids import Grid, grids_of, swept_value, title_of
from esnfault.text import aligned, csv_text, printable

LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}
MEANS = ("macro_f1", "missed_fault_rate", "fit_seconds", "predict_seconds", "model_bytes")


def as_text(tables: list[Table]) -> str:
    return "\n".join(
        f"\n{printable(grid.title)}\n{aligned([grid.header, *grid.rows])}\n"
        f"{textwrap.fill(printable(grid.caption), 100)}\n"
        for grid in grids_of(tables)
    )


def as_markdown(tables: list[Table]) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word is never markup, and model names are full of them.
        return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))

    def one(grid: Grid) -> str:
        rows = [grid.header, ["---"] * len(grid.header), *grid.rows]
        lines = "\n".join(f"| {' | '.join(map(escaped, row))} |" for row in rows)
        return f"### {escaped(grid.title)}\n\n{lines}\n\n{escaped(grid.caption)}\n"

    return "\n".join(map(one, grids_of(tables)))


def as_latex(tables: list[Table]) -> str:
    def escaped(text: str) -> str:
        return "".join(LATEX.get(char, char) for char in printable(text))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    def one(grid: Grid) -> str:
        # Long headings wrap, so that the table fits a page.
        header = " & ".join(
            r"\shortstack{"
            + r"\\".join(map(escaped, textwrap.wrap(cell, 9, break_long_words=False)))
            + "}"
            for cell in grid.header
        )
        lines = [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{escaped(grid.title)}. {escaped(grid.caption)}}}\smallskip",
            # With graphicx loaded, a table that is wider than the text shrinks to it.
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
            r"\hline\noalign{\smallskip}",
            header + r" \\",
            r"\hline",
            *map(line, grid.rows),
            r"\hline",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    return "\n".join(map(one, grids_of(tables)))


def as_csv(tables: list[Table]) -> str:
    """A line a model and table. Rates run from 0 to 1, as in `result.json`."""
    lines = [
        {
            "model": row.name,
            "accuracy": row.mean("accuracy"),
            "accuracy_std": row.spread,
            **{key: row.mean(key) for key in MEANS},
            **{f"recordings_{outcome}": row.recordings(outcome) for outcome in OUTCOMES},
            "runs": len(row.runs),
            "failed": len(row.failures),
            "notes": "; ".join(row.notes),
            "reported_on_private_data": row.reported and round(row.reported / 100, 6),
            "table": number,
            "data": title_of(table),
            "swept_setting": sweep and sweep["setting"],
            "swept_value": sweep and swept_value(table),
            "data_hash": table.example.get("data_hash"),
            "split_hashes": " ".join(dict.fromkeys(run["split_hash"] for run in row.runs)),
        }
        for number, table in enumerate(tables, 1)
        for sweep in [table.place.get("sweep")]
        for row in table.rows
    ]
    return csv_text(lines)
