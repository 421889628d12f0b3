"""A comparison's tables as grids of text, ready for any markup."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from esnfault.experiment.comparison import Row, Table, mean_ranks
from esnfault.experiment.evaluation import OUTCOMES
from esnfault.text import duration, some

NONE = "-"
RECORDINGS = "Recordings right / wrong / unknown"
REPORTED = "Reported on the paper's private data (%)"


class Grid(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def title_of(table: Table) -> str:
    data = table.example["config"]["data"]
    return table.place.get("data") or table.example.get("data") or str(data["path"] or data["name"])


def sweeps_in(tables: list[Table]) -> list[list[Table]]:
    """For each swept setting, its tables in order of value."""
    sweeps: dict[str, list[Table]] = defaultdict(list)
    for table in tables:
        if sweep := table.place.get("sweep"):
            data = table.example["config"]["data"]
            sweeps[
                repr((sweep["name"], data["name"], data["path"], table.place.get("data")))
            ].append(table)
    return [
        sorted(each, key=lambda table: table.place["sweep"]["order"]) for each in sweeps.values()
    ]


def swept_value(table: Table) -> str:
    value = table.place["sweep"]["value"]
    return "none" if value is None else str(value)


def grids_of(tables: list[Table]) -> list[Grid]:
    plain = [table for table in tables if not table.place.get("sweep")]
    grids = []
    for table in plain:
        grids.append(_summary(table, is_alone=len(plain) == 1))
        if table.place.get("redrawn"):
            grids.append(_by_split(table))
    if ranks := mean_ranks(tables):
        caption = (
            f"By mean accuracy on each of {len(plain)} data sets; 1 is best. Equals share their "
            "ranks, and a model with no finished run comes last."
        )
        rows = [[name, f"{rank:.2f}", str(won)] for name, rank, won in ranks]
        grids.append(Grid("Ranks", caption, ["Model", "Mean rank", "Best on"], rows))
    return grids + [_sweep(each) for each in sweeps_in(tables)]


def _percent(share: float | None) -> str:
    return NONE if share is None else f"{100 * share:.1f}"


def _reported(percentage: float | None) -> str:
    return NONE if percentage is None else f"{percentage:.2f}"


def _accuracy(row: Row) -> str:
    spread = "" if row.spread is None else f" ± {_percent(row.spread)}"
    return _percent(row.mean("accuracy")) + spread if row.runs else row.notes[0]


def _recordings(row: Row) -> str:
    counts = [row.recordings(outcome) for outcome in OUTCOMES]
    return " / ".join(f"{round(each, 1):g}" for each in counts if each is not None) or NONE


def _summary(table: Table, is_alone: bool) -> Grid:
    def mean_of(key: str, shown: Callable[[float], str]) -> Callable[[Row], str]:
        return lambda row: NONE if (value := row.mean(key)) is None else shown(value)

    columns: dict[str, Callable[[Row], str]] = {
        "Model": lambda row: row.name,
        "Accuracy (%)": _accuracy,
        RECORDINGS: _recordings,
        "Macro F1 (%)": mean_of("macro_f1", _percent),
        "Faults called normal (%)": mean_of("missed_fault_rate", _percent),
        "Fit": mean_of("fit_seconds", duration),
        "Predict": mean_of("predict_seconds", duration),
        "Size (MB)": mean_of("model_bytes", lambda size: f"{size / 1e6:.2f}"),
        "Runs": lambda row: str(len(row.runs)),
    }
    if any(row.reported is not None for row in table.rows):
        columns[REPORTED] = lambda row: _reported(row.reported)
    columns["Notes"] = lambda row: "; ".join(row.notes)
    run, caption = table.example, "No run finished."
    if "error" not in run:
        over = "redrawn splits" if table.place.get("redrawn") else "seeds"
        caption = (
            f"{_windows(table)} {run['split']['sentence']} Mean ± standard deviation over {over}."
        )
        if not is_alone and not table.place.get("data"):
            caption += (
                f" Data {run['data_hash'][:8]}, split {run['split_hash'][:8]}: "
                "not comparable with the other tables, whose data, split or version differs."
            )
    rows = [[cell(row) for cell in columns.values()] for row in table.rows]
    title = f"Models on {title_of(table)}"
    if table.distinction and not table.place.get("data"):
        title += f" ({table.distinction})"
    return Grid(title, caption, list(columns), rows)


def _windows(table: Table) -> str:
    """How many windows there were, for each way in which the rows have cut the recordings."""
    cuts: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        if row.runs:
            cuts[row.runs[0]["windows"]].append(row)
    usual, *others = sorted(cuts.values(), key=len, reverse=True)

    def counts(rows: list[Row]) -> str:
        return "{n_train} training and {n_test} test {windows}".format_map(rows[0].runs[0])

    own = (f"{some(row.name for row in rows)}: {counts(rows)}." for rows in others)
    same = ["All were tested on the same recordings, each on its own windows."] * bool(others)
    return " ".join([f"{counts(usual)}.", *own, *same])


def _by_split(table: Table) -> Grid:
    seeds = sorted({run["seed"] for row in table.rows for run in row.runs})
    rows = []
    for row in table.rows:
        accuracies = {run["seed"]: run["accuracy"] for run in row.runs}
        rows.append([row.name, *(_percent(accuracies.get(seed)) for seed in seeds)])
        reported = {run["seed"]: run["config"]["place"]["reported_run"] for run in row.runs}
        if any(reported.values()):
            rows.append([REPORTED, *(_reported(reported.get(seed)) for seed in seeds)])
    header = ["Model", *(f"Split {seed + 1}" for seed in seeds)]
    return Grid("Accuracy (%) on each split", "Each column is one draw of the split.", header, rows)


def _sweep(tables: list[Table]) -> Grid:
    def cell(table: Table, name: str) -> str:
        row = next((row for row in table.rows if row.name == name), None)
        notes = f" ({'; '.join(row.notes)})" if row and row.runs and row.notes else ""
        return _accuracy(row) + notes if row else NONE

    sweep = tables[0].place["sweep"]
    names = dict.fromkeys(row.name for table in tables for row in table.rows)
    return Grid(
        f"Accuracy (%) against {sweep['name']} on {title_of(tables[0])}",
        f"Each column is one value of {sweep['setting']}. Mean ± standard deviation over seeds.",
        ["Model", *map(swept_value, tables)],
        [[name, *(cell(table, name) for table in tables)] for name in names],
    )
