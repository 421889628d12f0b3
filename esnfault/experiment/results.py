"""The files of a run's folder."""

import json
from pathlib import Path
from typing import Any

from esnfault.errors import EsnfaultError, require
from esnfault.files import write_text
from esnfault.text import csv_text

FORMAT_VERSION = 1
RESULT = "result.json"  # written last: a run that has it is complete
FAILURE = "failure.json"
JOB = "job.json"  # a comparison's plan for the folder
REPORT = "report.html"
PREDICTIONS = "predictions.csv"  # a row for each test window
VERDICTS = "verdicts.csv"  # a row for each test recording
# These say how and where a job runs, not what it computes.
INCIDENTAL = ("out", "overwrite", "device", "threads", "cache", "compare", "place")


def essence(config: dict[str, Any]) -> str:
    """What two jobs must agree on to be the same job."""
    return json.dumps({k: v for k, v in config.items() if k not in INCIDENTAL}, sort_keys=True)


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n")


def write_predictions(
    folder: Path, windows: list[dict[str, Any]], recordings: list[dict[str, Any]]
) -> None:
    write_text(folder / PREDICTIONS, csv_text(windows))
    write_text(folder / VERDICTS, csv_text(recordings))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise EsnfaultError(f"{path}: damaged or unreadable ({error})") from None
    is_ours = isinstance(record, dict) and "format_version" in record and "config" in record
    require(is_ours, f"{path}: was not written by esnfault")
    require(
        record["format_version"] == FORMAT_VERSION,
        f"{path}: has format version {record['format_version']}, and this esnfault reads "
        f"{FORMAT_VERSION}: upgrade esnfault",
    )
    return record
