"""Gathering the runs under a folder into tables, one for each data set and split."""

import json
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from esnfault.errors import require
from esnfault.experiment import results

Record = dict[str, Any]
UNFINISHED = "the job did not finish"
NEEDED = (
    "resumed",
    "accuracy",
    "confusion",
    "classes",
    "fit_seconds",
    "data_hash",
    "split_hash",
    "training",
)


@dataclass
class Row:
    """One model with one set of settings, over seeds."""

    name: str
    runs: list[Record] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    reported: float | None = None  # in a paper, on its private data

    def mean(self, key: str) -> float | None:
        values = [run[key] for run in self.runs if run[key] is not None]
        return statistics.fmean(values) if values else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of the accuracy."""
        return (
            statistics.stdev(run["accuracy"] for run in self.runs) if len(self.runs) > 1 else None
        )

    @property
    def notes(self) -> list[str]:
        counts = {
            "failed": len(self.failures) - self.failures.count(UNFINISHED),
            "unfinished": self.failures.count(UNFINISHED),
            "resumed, so its fit time is too low": sum(run["resumed"] for run in self.runs),
            "the detector, as only healthy data was trained on": sum(
                run.get("is_detector", 0) for run in self.runs
            ),
            "predicts one class": sum(map(predicts_one_class, self.runs)),
            "still improving": sum(run["training"].get("still_improving", 0) for run in self.runs),
        }
        total = len(self.runs) + len(self.failures)
        return [
            note if count == total else f"{note} ({count} of {total})"
            for note, count in counts.items()
            if count
        ]


@dataclass
class Table:
    """Rows that were scored on the same test sets."""

    rows: list[Row]
    example: Record  # one of the runs, to describe the data and the split by
    distinction: str  # the data and split settings that set it apart from the other tables

    @property
    def place(self) -> Record:
        return _place(self.example)


def predicts_one_class(run: Record) -> bool:
    called = sum(map(any, zip(*run["confusion"], strict=True)))
    return called == 1 and sum(map(any, run["confusion"])) > 1


def collect_tables(folder: Path) -> list[Table]:
    require(folder.is_dir(), f"{folder}: no such folder")
    records = _records(folder)
    require(records, f"{folder}: holds no runs: no {results.RESULT} was found under it")
    done = [record for record in records if "error" not in record]
    # A failed run has no hashes. It goes with the runs that were given the same data and split.
    key_for = {_protocol(record): _test_sets(record) for record in done}
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in done:
        groups[_test_sets(record)].append(record)
    for record in records:
        if "error" in record:
            groups[key_for.get(_protocol(record), _protocol(record))].append(record)
    settings = [
        _flat({name: group[0]["config"][name] for name in ("data", "split")})
        for group in groups.values()
    ]
    return [
        Table(_rows(group), group[0], " ".join(_differences(own, settings)))
        for group, own in zip(groups.values(), settings, strict=True)
    ]


def _records(folder: Path) -> list[Record]:
    """Each run's result, or else its failure, or else the plan of a job that has not finished."""
    found: dict[Path, Path] = {}
    for name in (results.JOB, results.FAILURE, results.RESULT):
        found |= {path.parent: path for path in folder.rglob(name)}
    records = []
    for parent in sorted(
        found, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(12), str(path))
    ):
        record = results.read_record(found[parent])
        if found[parent].name == results.RESULT:
            lacking = [key for key in NEEDED if key not in record]
            require(not lacking, f"{found[parent]}: damaged: it has no {', '.join(lacking)}")
        else:
            record.setdefault("error", UNFINISHED)
        records.append(record)
    return records


def _place(record: Record) -> Record:
    return record["config"].get("place") or {}


def _protocol(record: Record) -> str:
    config, place = record["config"], _place(record)
    split = config["split"] | ({"seed": None} if place.get("redrawn") else {})
    return json.dumps([config["data"], split, place.get("sweep")], sort_keys=True)


def _test_sets(record: Record) -> str:
    """Equal for runs that may share a column. An experiment that redraws does so for every row."""
    splits = _protocol(record) if _place(record).get("redrawn") else record["split_hash"]
    return json.dumps([record["data_hash"], splits, _place(record).get("sweep")])


def _rows(records: list[Record]) -> list[Row]:
    by_name: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda each: _place(each).get("order", 0)):
        name = _place(record).get("row") or record["config"]["model"]["name"]
        by_name[name].append(record)
    rows: dict[str, Row] = {}
    for name, alike in by_name.items():
        settings = [
            _flat({group: each["config"][group] for group in ("model", "search", "trainer")})
            | {"data.healthy": each["config"]["data"]["healthy"]}
            for each in alike
        ]
        for record, own in zip(alike, settings, strict=True):
            label = " ".join([name, *_differences(own, settings)])
            row = rows.setdefault(label, Row(label, reported=_place(record).get("reported")))
            if "error" in record:
                row.failures.append(record["error"])
            # A repeat of a seed is no new evidence, and would shrink the spread.
            elif all(run["seed"] != record["seed"] for run in row.runs):
                row.runs.append(record)
    return list(rows.values())


def _differences(own: Record, among: list[Record]) -> list[str]:
    """As overrides, those of these flat settings that are not the same everywhere."""
    keys = dict.fromkeys(key for each in among for key in each)
    return [
        f"{key.removeprefix('model.').removesuffix('.name')}={own.get(key)}"
        for key in keys
        if len({repr(each.get(key)) for each in among}) > 1
    ]


def _flat(settings: Record, prefix: str = "") -> Record:
    flat: Record = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
