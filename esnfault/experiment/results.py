"""The files of a run's folder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from esnfault.errors import EsnfaultError, require
from esnfault.files import HEX, remove_parts, write_text
from esnfault.models.storage import FILE_NAME
from esnfault.ownership import is_own, require_own

Record = dict[str, Any]

FORMAT_VERSION = 1
JOB = "job.json"  # written first: the model beside it is this run's, even without a result
RESULT = "result.json"  # written last: a run that has it is complete
FAILURE = "failure.json"
REPORT = "report.html"
PREDICTIONS = "predictions.csv"  # a row for each test window
VERDICTS = "verdicts.csv"  # a row for each test recording
METRICS, CHECKPOINT = "metrics.csv", "checkpoint.pt"  # a network's
REFIT = "refit"  # the folder for the logs of the fit on all the data
JOURNALS = f"search-{HEX * 16}.jsonl"
# What describes the model, in the order in which it is removed before another takes its place.
DESCRIPTIONS = {RESULT: "record", REPORT: "run.html", PREDICTIONS: PREDICTIONS, VERDICTS: VERDICTS}
# These say how and where a job runs, not what it computes.
INCIDENTAL = ("out", "overwrite", "validate", "device", "threads", "cache", "compare", "place")


def essence(config: Record) -> str:
    """What two jobs must agree on to be the same job."""
    return json.dumps({k: v for k, v in config.items() if k not in INCIDENTAL}, sort_keys=True)


def is_record(path: Path) -> bool:
    return is_own(path, "record")


def write_record(path: Path, record: Record) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n")


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise EsnfaultError(f"{path}: damaged or unreadable ({error})") from None
    require(is_record(path), f"{path}: was not written by esnfault")
    require(
        record["format_version"] == FORMAT_VERSION,
        f"{path}: has format version {record['format_version']}, and this esnfault reads "
        f"{FORMAT_VERSION}: upgrade esnfault",
    )
    return record


def finished(config: Record, folder: Path, data_hash: Callable[[Record], str]) -> Record | None:
    """This very job's result, if `folder` has it. Any other job's result is refused."""
    if not is_record(folder / RESULT):
        return None
    result = read_record(folder / RESULT)
    require(
        essence(result["config"]) == essence(config) and result["data_hash"] == data_hash(config),
        f"{folder}: holds an earlier run with other settings or data: choose another out=DIR",
    )
    return result


def require_free(folder: Path, overwrite: bool, in_sweep: bool) -> None:
    """Refuse a folder in which a run would replace anything but an unfinished run's files."""
    model = folder / FILE_NAME
    # Version 0.1.0 wrote no job.json in a sweep.
    is_unfinished = is_record(folder / JOB) or (in_sweep and is_own(model, "model of 0.1.0"))
    require(
        overwrite or not (is_record(folder / RESULT) or (is_own(model, "model") > is_unfinished)),
        f"{folder}: holds an earlier run: choose another out=DIR, or add overwrite=true",
    )
    kinds = DESCRIPTIONS | {FILE_NAME: "model", JOB: "record", FAILURE: "record"}
    require_own({folder / name: kind for name, kind in kinds.items()}, overwrite)


def tidy(folder: Path) -> None:
    """Remove what only served to resume a run that is now complete."""
    for journal in folder.glob(JOURNALS):
        journal.unlink()
    if is_record(folder / FAILURE):
        (folder / FAILURE).unlink()
    remove_parts(folder / REFIT)
