"""Gathering the runs under a folder into tables, one for each data set and split."""

import json
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scipy.stats import rankdata

from esnfault.errors import require
from esnfault.experiment import results
from esnfault.experiment.results import Record
from esnfault.ownership import is_own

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

    def recordings(self, outcome: str) -> float | None:
        """The mean count of test recordings with this outcome. Version 0.1.0 did not count them."""
        if not self.runs or not all("recordings" in run for run in self.runs):
            return None
        return statistics.fmean(run["recordings"][outcome] for run in self.runs)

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
    """Rows that were scored on the same test recordings."""

    rows: list[Row]
    example: Record  # one of the runs, to describe the data and the split by
    distinction: str  # the settings or version that set it apart from the other tables

    @property
    def place(self) -> Record:
        return _place(self.example)


class Rank(NamedTuple):
    model: str
    mean_rank: float
    data_sets_won: int


def mean_ranks(tables: list[Table]) -> list[Rank]:
    """The models that are in every data set's table, best first by their rank in accuracy.

    Equals share their ranks, and a model with no finished run comes last.
    """
    plain = [table for table in tables if not table.place.get("sweep")]
    sources = {
        table.place.get("data") or table.example["config"]["data"]["path"] for table in plain
    }
    if len(plain) < 2 or len(sources) < len(plain):
        return []
    scores = [{row.name: row.mean("accuracy") for row in table.rows} for table in plain]
    names = [name for name in scores[0] if all(name in each for each in scores)]
    if not names:
        return []
    errors = [
        [2 if each[name] is None else round(1 - (each[name] or 0), 12) for name in names]
        for each in scores
    ]
    means, wins = rankdata(errors, axis=1).mean(0), (rankdata(errors, "min", axis=1) == 1).sum(0)
    ranks = map(Rank, names, means.tolist(), wins.tolist(), strict=True)
    return sorted(ranks, key=lambda each: each.mean_rank)


def predicts_one_class(run: Record) -> bool:
    called = sum(map(any, zip(*run["confusion"], strict=True)))
    return called == 1 and sum(map(any, run["confusion"])) > 1


def collect_tables(folder: Path) -> list[Table]:
    require(folder.is_dir(), f"{folder}: no such folder")
    records = sorted(_records(folder), key=lambda each: _place(each).get("data_order", 0))
    require(records, f"{folder}: holds no runs: no {results.RESULT} was found under it")
    done = [record for record in records if "error" not in record]
    keys = _table_keys(done)
    groups: dict[str, list[Record]] = defaultdict(list)
    for key, record in zip(keys, done, strict=True):
        groups[key].append(record)
    # A failed run has no hashes. It goes with the runs that were given the same data and split.
    key_for = dict(zip(map(_protocol, done), keys, strict=True))
    for record in records:
        if "error" in record:
            groups[key_for.get(_protocol(record), _protocol(record))].append(record)
    settings = [_table_settings(group[0]) for group in groups.values()]
    # A setting that an earlier version lacks is not what sets its tables apart.
    settings = [
        {k: v for k, v in own.items() if all(k in each for each in settings)} for own in settings
    ]
    return [
        Table(_rows(group), group[0], " ".join(_differences(own, settings)))
        for group, own in zip(groups.values(), settings, strict=True)
    ]


def _records(folder: Path) -> list[Record]:
    """Each run's result, or else its failure, or else the plan of a job that has not finished."""
    found: dict[Path, Path] = {}
    for name in (results.JOB, results.FAILURE, results.RESULT):
        found |= {path.parent: path for path in folder.rglob(name) if _is_ours(path)}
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


def _is_ours(path: Path) -> bool:
    """Other programs use these names too. A result beside its report is ours even if damaged."""
    is_result = path.name == results.RESULT and is_own(path.with_name(results.REPORT), "run.html")
    return is_result or results.is_record(path)


def _place(record: Record) -> Record:
    return record["config"].get("place") or {}


def _protocol(record: Record) -> str:
    config, place = record["config"], _place(record)
    split = config["split"] | ({"seed": None} if place.get("redrawn") else {})
    return json.dumps(
        [config["data"], split, place.get("sweep"), place.get("data")], sort_keys=True
    )


def _test_sets(record: Record) -> str:
    """Equal for runs that may share a column. An experiment that redraws does so for every row."""
    splits = _protocol(record) if _place(record).get("redrawn") else record["split_hash"]
    return json.dumps([record["data_hash"], splits, *map(_place(record).get, ("sweep", "data"))])


def _table_keys(runs: list[Record]) -> list[str]:
    """Equal for runs on the same test sets, or on the same recordings cut as each model wants."""
    alike: dict[str, list[Record]] = defaultdict(list)
    for run in runs:
        if "recordings_hash" in run:
            is_redrawn = _place(run).get("redrawn")
            alike[f"{_protocol(run)} {is_redrawn or run['recordings_hash']}"].append(run)
    joined: dict[str, str] = {}
    for group in alike.values():
        # Where one cut has given two test sets, the recordings themselves have changed.
        if len({*map(_test_sets, group)}) == len({run["windows"] for run in group}) > 1:
            joined |= dict.fromkeys(map(_test_sets, group), _test_sets(group[0]))
    return [joined.get(key, key) for key in map(_test_sets, runs)]


def _rows(records: list[Record]) -> list[Row]:
    by_name: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda each: _place(each).get("order", 0)):
        name = _place(record).get("row") or record["config"]["model"]["name"]
        by_name[name].append(record)
    rows: dict[str, Row] = {}
    for name, alike in by_name.items():
        settings = [_row_settings(each["config"]) for each in alike]
        for record, own in zip(alike, settings, strict=True):
            label = " ".join([name, *_differences(own, settings)])
            row = rows.setdefault(label, Row(label, reported=_place(record).get("reported")))
            if "error" in record:
                row.failures.append(record["error"])
            # A repeat of a seed is no new evidence, and would shrink the spread.
            elif all(run["seed"] != record["seed"] for run in row.runs):
                row.runs.append(record)
    return list(rows.values())


def _table_settings(record: Record) -> Record:
    version = {"version": record["versions"]["esnfault"]} if "versions" in record else {}
    return _flat({group: record["config"][group] for group in ("data", "split")}) | version


def _row_settings(config: Record) -> Record:
    """What sets one row apart from another: not a seed, nor the place of a job's logs."""
    flat = _flat({group: config[group] for group in ("model", "search", "trainer")})
    return {"data.healthy": config["data"]["healthy"]} | {
        key: value
        for key, value in flat.items()
        if not key.startswith("trainer.logger")
        and not (key.endswith((".random_state", ".seed")) and value == config["seed"])
        and not (key.startswith("trainer.") and str(config["out"]) in str(value))
    }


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
