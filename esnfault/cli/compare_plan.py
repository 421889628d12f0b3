"""From an experiment and the user's overrides to the configuration of each job."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from esnfault import checks
from esnfault.cli.configuration import compose, key_of
from esnfault.data.dataset import Dataset
from esnfault.data.settings import SplitSettings
from esnfault.data.splits import can_hold_out, conditions_in, make_split
from esnfault.errors import require
from esnfault.experiment.run import Config
from esnfault.models.recipes import RECIPES, model_settings

DEFAULT_EXPERIMENT = "quick"
ROW_KEYS = ("model", "overrides", "reported", "reported_runs")


class Request(NamedTuple):
    """The user's overrides, sorted by what they act on."""

    shared: list[str]
    model_settings: list[str]
    launcher: list[str]
    models: list[str]
    seeds: list[int]
    experiment: str

    @classmethod
    def of(cls, overrides: Sequence[str]) -> Request:
        last = {key_of(each): each.partition("=")[2] for each in overrides}
        experiment = last.get("experiment", DEFAULT_EXPERIMENT)
        launcher = [each for each in overrides if re.match(r"hydra|launcher$", key_of(each))]
        settings = [each for each in overrides if key_of(each).startswith("model.")]
        own = [each for each in overrides if key_of(each) in ("experiment", "model", "seed")]
        shared = [each for each in overrides if each not in (*launcher, *settings, *own)]
        seeds = _listed(last.get("seed"))
        require(
            all(map(str.isdecimal, seeds)), f"seed={last.get('seed')}: give seeds as in seed=0,1,2"
        )
        models = _listed(last.get("model"))
        shared = [f"experiment={experiment}", "refit=false", *shared]
        return cls(shared, settings, launcher, models, [int(seed) for seed in seeds], experiment)


def _listed(values: str | None) -> list[str]:
    return (
        list(dict.fromkeys(each.strip() for each in values.strip("[]").split(",")))
        if values
        else []
    )


def plan_jobs(request: Request, base: Config, data: Dataset) -> dict[str, Config]:
    """Each job's folder, relative to the comparison's, and its configuration."""
    comparison = base["compare"]
    seeds = [checks.whole("each seed", seed, 0) for seed in request.seeds or comparison["seeds"]]
    rows = _rows(request, comparison["rows"])
    for override in request.model_settings:
        require(
            any(_applies(override, row["model"]) for row in rows.values()),
            f"none of the compared models has the setting {key_of(override)}",
        )
    if comparison["redraw_split"]:
        _require_redraws(base, data)
    jobs: dict[str, Config] = {}
    for order, (name, row) in enumerate(rows.items()):
        settings = [each for each in request.model_settings if _applies(each, row["model"])]
        given = [*request.shared, *settings]
        config = compose([f"model={row['model']}", *row.get("overrides", ()), *given])
        for prefix, sweep, varied in _variants(config, comparison["sweeps"], data):
            for seed in seeds:
                place = {
                    "row": _label(name, row, given),
                    "order": order,
                    "sweep": sweep,
                    "reported": row.get("reported"),
                }
                job: Config = varied | {"seed": seed, "place": place, "compare": None}
                if comparison["redraw_split"]:
                    job["split"] = job["split"] | {"seed": seed}
                    place["redrawn"] = True
                    place["reported_run"] = dict(enumerate(row.get("reported_runs", ()))).get(seed)
                jobs[f"{prefix}{_folder_name(name)}/seed{seed}"] = job
    # Seed by seed, so that a comparison stopped early has a result for every model.
    return dict(sorted(jobs.items(), key=lambda job: seeds.index(job[1]["seed"])))


def _label(name: str, row: dict[str, Any], given: list[str]) -> str:
    """A row's name, with any of its own settings that the user has changed."""
    own = {key_of(each): each for each in row.get("overrides", ())}
    changed = [each for each in given if own.get(key_of(each), each) != each]
    return f"{name} ({' '.join(changed)})" if changed else name


def _require_redraws(base: Config, data: Dataset) -> None:
    settings = (SplitSettings(**base["split"] | {"seed": seed}) for seed in (0, 1))
    first, second = (make_split(data, each).test.tolist() for each in settings)
    require(
        first != second,
        f"this experiment redraws the split, but split={base['split']['name']} gives the same "
        "test set every time: use split=random or split=recording",
    )


def _rows(request: Request, declared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = {name: {"model": name} | (row or {}) for name, row in declared.items()}
    if request.models:
        wanted = set(request.models)
        rows = {name: row for name, row in rows.items() if wanted & {name, row["model"]}}
        covered = {*rows, *(row["model"] for row in rows.values())}
        rows |= {name: {"model": name} for name in request.models if name not in covered}
    require(rows, f"experiment={request.experiment} names no models: add model=A,B")
    for name, row in rows.items():
        for key in row:
            checks.choice(f"each key of compare.rows.{name}", key, ROW_KEYS)
        checks.choice("model", row["model"], RECIPES)
    folders = {_folder_name(name) for name in rows}
    require(
        len(folders) == len(rows), "two rows of the experiment differ only in punctuation or case"
    )
    return rows


def _applies(override: str, model: str) -> bool:
    return key_of(override).split(".")[1] in model_settings(model)


def _variants(
    config: Config, sweeps: dict[str, Any], data: Dataset
) -> Iterator[tuple[str, dict[str, Any] | None, Config]]:
    sweeps = {name: sweep for name, sweep in sweeps.items() if sweep}
    if not sweeps:
        yield "", None, config
    for name, sweep in sweeps.items():
        group, _, setting = sweep["setting"].partition(".")
        require(
            group in ("data", "split") and setting in config[group],
            f"compare.sweeps.{name}: {sweep['setting']} is not a data or split setting",
        )
        values, fixed = sweep["values"], {}
        if values == "each":
            # Data without conditions simply has no such sweep.
            values = [
                each
                for each in conditions_in(data.context)
                if can_hold_out(data, data.context.condition == each)
            ]
            fixed = {"name": "condition", "rpm": None, "load": None}
        for position, value in enumerate(values):
            place = {"name": name, "setting": sweep["setting"], "value": value, "order": position}
            varied = config | {group: config[group] | fixed | {setting: value}}
            yield f"{_folder_name(name)}/{position}_{_folder_name(value)}/", place, varied


def _folder_name(text: object) -> str:
    return re.sub(r"[^\w.-]+", "_", str(text).lower()).strip("_.")[:60] or "_"
