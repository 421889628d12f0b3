"""A run's report.html."""

import json
from pathlib import Path
from typing import Any

from esnfault.report import plots
from esnfault.report.page import write_page
from esnfault.report.summary import headline_figures, remarks

REPRODUCING = ("seed", "data_hash", "split_hash", "device", "threads", "versions", "config")


def write_run_page(result: dict[str, Any], path: Path) -> None:
    history, signatures = result["training"].get("history"), result["signatures"]
    write_page(
        path,
        "run.html",
        result=result,
        figures=headline_figures(result),
        remarks=remarks(result),
        confusion=plots.confusion_figure(result["confusion"], result["classes"]),
        answers=plots.answers_figure(result["errors_against_answers"], result["recordings"]),
        reliability=plots.reliability_figure(result["calibration"]),
        search=result["search"] and plots.search_figure(result["search"]),
        learning=history and plots.learning_figure({result["model"]: history}),
        signatures=signatures and signatures["faults"] and plots.signature_figure(signatures),
        reproduction=json.dumps(
            {key: result[key] for key in REPRODUCING}, indent=1, ensure_ascii=False
        ),
    )
