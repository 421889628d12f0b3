"""From an experiment and the user's overrides to the configuration of each job."""

import copy
import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from esnfault import checks
from esnfault.cli.configuration import Application, as_typed, explained, key_of, plain, values_of
from esnfault.cli.targets import takes
from esnfault.data.dataset import Dataset
from esnfault.data.settings import SplitSettings
from esnfault.data.splits import can_hold_out, conditions_in, make_split
from esnfault.errors import concerning, require
from esnfault.experiment.run import Config, data_settings_of, datamodule_of, recordings_hash

DEFAULT_EXPERIMENT = "quick"
ROW_KEYS = ("model", "overrides", "reported", "reported_runs")


class Request(NamedTuple):
    """The user's overrides, sorted by what they act on."""

    shared: list[str]
    model_settings: list[str]
    models: list[str]
    seeds: list[int]
    experiment: str

    @classmethod
    def of(cls, application: Application, overrides: Sequence[str]) -> Request:
        last = {key_of(each): each.partition("=")[2] for each in overrides}
        settings = [each for each in overrides if key_of(each).startswith("model.")]
        shared = [each for each in overrides if key_of(each).split(".")[0] not in ("model", "seed")]
        seeds = values_of(f"seed={last['seed']}") if "seed" in last else []
        names = last["model"].strip("[]").split(",") if last.get("model") else []
        # The user's primary file may choose an experiment, or be one.
        primary = application.compose([each for each in shared if key_of(each) == "experiment"])
        experiment = primary.hydra.runtime.choices.experiment
        if not experiment and not primary.compare.rows:
            experiment = DEFAULT_EXPERIMENT
            shared.insert(0, f"experiment={experiment}")
        models, name = [*map(str.strip, names)], _folder_name(experiment or application.name)
        return cls(["refit=false", *shared], settings, models, seeds, name)


class Job(NamedTuple):
    composed: DictConfig  # for its row and data set
    changes: dict[str, Any]  # its seed and swept settings, by their dotted keys
    place: dict[str, Any]  # in the tables

    def config(self, folder: Path) -> Config:
        """The job's settings. They are resolved last, so that `${seed}` is this job's own."""
        composed = copy.deepcopy(self.composed)
        changes = {"out": str(folder), "hydra.runtime.output_dir": os.path.abspath(folder)}  # noqa: PTH100 (as Hydra does)
        with explained():
            for key, value in (self.changes | changes).items():
                OmegaConf.update(composed, key, value, merge=False)
        HydraConfig.instance().set_config(composed)
        return plain(composed) | {"place": self.place, "compare": None}


@dataclass
class Comparison:
    jobs: dict[str, Job] = field(default_factory=dict)  # by folder, relative to the comparison's
    data_names: list[str] = field(default_factory=list)
    data_hashes: list[str] = field(default_factory=list)

    def configs(self, folder: Path) -> dict[str, Config]:
        return {name: job.config(folder / name) for name, job in self.jobs.items()}


def plan_jobs(application: Application, request: Request, base: DictConfig) -> Comparison:
    with explained():
        wanted: Any = OmegaConf.to_container(base.compare, resolve=True)
    seeds = request.seeds or wanted["seeds"]
    require(seeds and isinstance(seeds, list), "compare.seeds must be a list, as in [0, 1]")
    seeds = [checks.whole("each seed", seed, 0) for seed in seeds]
    rows, comparison = _rows(application, request, wanted["rows"] or {}), Comparison()
    for data_name, on_data in _data_sets(request, wanted["data"]).items():
        composed = {
            name: application.compose(
                [f"model={row['model']}", *on_data, *row["overrides"], *row["given"]]
            )
            for name, row in rows.items()
        }
        config = Job(application.compose([*on_data, *request.shared]), {}, {}).config(Path())
        with concerning(f"compare.data.{data_name}") if data_name else nullcontext():
            data, cut = _on_same_recordings(config, [each.model for each in composed.values()])
            if wanted["redraw_split"]:
                _require_redraws(config, data)
        comparison.data_names.append(data_name or data.name)
        comparison.data_hashes.append(data.content_hash())
        variants = list(_variants(config, wanted["sweeps"] or {}, data))
        for order, (name, row) in enumerate(rows.items()):
            for (prefix, sweep, varied), seed in itertools.product(variants, seeds):
                place = {
                    "row": _label(name, row),
                    "order": order,
                    "data": data_name,
                    "data_order": len(comparison.data_names),
                    "sweep": sweep,
                    "reported": row.get("reported"),
                }
                changes = cut | varied | {"seed": seed}
                if wanted["redraw_split"]:
                    changes["split.seed"], place["redrawn"] = seed, True
                    place["reported_run"] = dict(enumerate(row.get("reported_runs", ()))).get(seed)
                parts = data_name and _folder_name(data_name), prefix, _folder_name(name)
                folder = "/".join([*filter(None, parts), f"seed{seed}"])
                comparison.jobs[folder] = Job(composed[name], changes, place)
    # Seed by seed, so that a comparison stopped early has a result for every model.
    in_order = sorted(comparison.jobs.items(), key=lambda job: seeds.index(job[1].changes["seed"]))
    comparison.jobs = dict(in_order)
    return comparison


def _on_same_recordings(config: Config, models: list[DictConfig]) -> tuple[Dataset, dict[str, Any]]:
    """The data, and the settings with which all these models are tested on the same recordings.

    Each model keeps its own length of window, unless that would change which recordings those are.
    """
    configs = (config | {"model": OmegaConf.to_container(model)} for model in models)
    cuts, tested = {data_settings_of(each).seconds: each for each in configs}, set()
    for each in cuts.values():
        data = datamodule_of(each)
        tested.add(recordings_hash(data.dataset, data.split))
    return data.dataset, {"data.seconds": 0} if len(tested) > 1 else {}


def _data_sets(request: Request, declared: dict[Any, Any]) -> dict[str | None, list[str]]:
    """The overrides that choose each of the experiment's data sets."""
    named = {str(name): each for name, each in (declared or {}).items() if each is not None}
    require(
        not named or not {"data", "data.path"} & {*map(key_of, request.shared)},
        "this experiment names its own data sets in compare.data: leave out data and data.path",
    )
    _require_distinct("data sets", named)
    return {name: _overrides(f"compare.data.{name}", each) for name, each in named.items()} or {
        None: []
    }


def _overrides(key: str, listed: Any) -> list[str]:
    is_list = isinstance(listed, list) and all(isinstance(each, str) for each in listed)
    require(is_list, f"{key} must be a list of overrides, as in [KEY=VALUE, KEY=VALUE]")
    return as_typed(listed, sweeping=False)


def _label(name: str, row: dict[str, Any]) -> str:
    """A row's name, with any of its own settings that the user has changed."""
    own = {key_of(each): each for each in row["overrides"]}
    changed = [each for each in row["given"] if own.get(key_of(each), each) != each]
    return f"{name} ({' '.join(changed)})" if changed else name


def _require_redraws(base: Config, data: Dataset) -> None:
    settings = (SplitSettings(**base["split"] | {"seed": seed}) for seed in (0, 1))
    first, second = (make_split(data, each).test.tolist() for each in settings)
    require(
        first != second,
        f"this experiment redraws the split, but split={base['split']['name']} gives the same "
        "test set every time: use split=random or split=recording",
    )


def _rows(
    application: Application, request: Request, declared: dict[Any, Any]
) -> dict[str, dict[str, Any]]:
    """Each row's model, its own overrides, and those of the user's settings that it has."""
    rows = {}
    for name, row in declared.items():
        require(isinstance(row or {}, dict), f"compare.rows.{name} must be empty or name a model")
        rows[str(name)] = {"model": name} | (row or {})
    if request.models:
        wanted = set(request.models)
        rows = {name: row for name, row in rows.items() if wanted & {name, row["model"]}}
        covered = {*rows, *(row["model"] for row in rows.values())}
        rows |= {name: {"model": name} for name in request.models if name not in covered}
    require(rows, f"experiment={request.experiment} names no models: add model=A,B")
    _require_distinct("rows", rows)
    for name, row in rows.items():
        for key in row:
            checks.choice(f"each key of compare.rows.{name}", key, ROW_KEYS)
        row["overrides"] = _overrides(f"compare.rows.{name}.overrides", row.get("overrides", []))
        row["given"] = list(request.shared)
        if request.model_settings:
            model = application.compose([f"model={row['model']}", *row["overrides"]]).model
            row["given"] += [each for each in request.model_settings if _applies(each, model)]
    for override in request.model_settings:
        require(
            any(override in row["given"] for row in rows.values()),
            f"none of the compared models has the setting {key_of(override)}",
        )
    return rows


def _require_distinct(what: str, names: Collection[str]) -> None:
    require(
        len({*map(_folder_name, names)}) == len(names),
        f"two {what} of the experiment differ only in punctuation or case",
    )


def _applies(override: str, model: DictConfig) -> bool:
    _, setting, *inner = key_of(override).split(".")
    node = model.get(setting) if setting in ("estimator", "network") else None
    if isinstance(node, DictConfig) and "_target_" in node and inner:
        return inner[0] in node.keys() or takes(node._target_, inner[0])  # noqa: SIM118
    return setting in model.keys()  # noqa: SIM118 (`in` would resolve the value)


def _variants(
    config: Config, sweeps: dict[str, Any], data: Dataset
) -> Iterator[tuple[str, dict[str, Any] | None, dict[str, Any]]]:
    """For each swept value: its folder, its place in the tables, and the settings it changes."""
    sweeps = {name: sweep for name, sweep in sweeps.items() if sweep}
    if not sweeps:
        yield "", None, {}
    for name, sweep in sweeps.items():
        is_whole = isinstance(sweep, dict) and {"setting", "values"} <= sweep.keys()
        require(
            is_whole and (sweep["values"] == "each" or isinstance(sweep["values"], list)),
            f"compare.sweeps.{name} must be as in {{setting: data.snr_db, values: [10, 0]}}",
        )
        group, _, setting = str(sweep["setting"]).partition(".")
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
            fixed = {"split.name": "condition", "split.rpm": None, "split.load": None}
        for position, value in enumerate(values):
            place = {"name": name, "setting": sweep["setting"], "value": value, "order": position}
            folder = f"{_folder_name(name)}/{position}_{_folder_name(value)}"
            yield folder, place, fixed | {sweep["setting"]: value}


def _folder_name(text: object) -> str:
    return re.sub(r"[^\w.-]+", "_", str(text).lower()).strip("_.")[:60] or "_"
