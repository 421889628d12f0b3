"""One run: fit, score and save one model. It never asks which model that is."""

import platform
from dataclasses import fields, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from esnfault import __version__, checks
from esnfault.baselines.processes import is_main_process
from esnfault.data.datamodule import FaultDataModule
from esnfault.data.dataset import Dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import Split
from esnfault.devices import clock, resolve_device
from esnfault.errors import require
from esnfault.experiment import results
from esnfault.experiment.scoring import score
from esnfault.experiment.signatures import fault_signatures
from esnfault.files import make_folder
from esnfault.models.feature_cache import FeatureCache
from esnfault.models.fitting import Plan, fit_model, refit_model
from esnfault.models.search import SearchSettings
from esnfault.models.storage import FILE_NAME, save_model
from esnfault.nn.context import numbered
from esnfault.nn.stage import Training

Config = dict[str, Any]


def plan_of(config: Config) -> Plan:
    """The model that `config` asks for. Its settings are checked before any data is read."""
    plan = Plan(
        config["model"]["name"],
        config["model"],
        checks.whole("seed", config["seed"], 0),
        device=resolve_device(config["device"]),
        search=settings_of(SearchSettings, config["search"]),
    )
    plan.pipeline()
    plan.search.evaluations(plan.all_settings())
    return plan


def datamodule_of(config: Config) -> FaultDataModule:
    data = FaultDataModule(
        settings_of(DataSettings, config["data"]), settings_of(SplitSettings, config["split"])
    )
    data.setup()
    return data


def settings_of[Settings: (DataSettings, SplitSettings, SearchSettings)](
    kind: type[Settings], values: Config
) -> Settings:
    unknown = values.keys() - {each.name for each in fields(kind)}
    require(not unknown, f"there is no setting named {', '.join(map(str, unknown))}")
    return kind(**values)


def run(config: Config, folder: Path) -> dict[str, Any] | None:
    """Write the model and its result into `folder`, and return the result.

    Where a cluster runs several copies of one job, all train, and only the first scores and writes.
    """
    plan, refit = plan_of(config), checks.flag("refit", config["refit"])
    _require_free(folder, config)
    data = datamodule_of(config)
    dataset, split = data.dataset, data.split
    make_folder(folder)
    cache = config["cache"]["path"] and FeatureCache(
        Path(config["cache"]["path"]), config["cache"]["max_gb"]
    )
    side = dataset[split.training_side]
    validation = torch.from_numpy(np.isin(split.training_side, split.val))
    training = Training(
        validation=validation, trainer=config["trainer"], folder=folder, cache=cache or None
    )

    is_resumed = any(folder.glob("search-*.jsonl")) or any(folder.glob("checkpoint.pt"))
    started = clock(plan.device)
    model, search = fit_model(plan, side, training)
    fit_seconds = clock(plan.device) - started + (cache.seconds_saved if cache else 0)
    scores = score(model, dataset[split.test]) if is_main_process(training.trainer) else None
    result = {
        "model": model.name,
        **(scores.figures if scores else {}),
        "n_train": len(side),
        "n_val": len(split.val),
        "n_test": len(split.test),
        "fit_seconds": fit_seconds,
        "resumed": is_resumed,
        "search": search,
        "training": model.pipeline.diagnostics(),
        "signatures": _signatures(side),
        "refit": refit,
        **_provenance(config, dataset, split, plan.device),
    }
    if refit:
        # A detector is refitted on the healthy recordings alone.
        everything = dataset[np.isin(dataset.labels, side.labels)]
        training = replace(training, validation=None, folder=folder / "refit", cache=None)
        model = refit_model(model, everything, training)
    if scores is None:
        return None
    _require_free(folder, config)
    model.history[0]["held_out"] = {
        **{key: result[key] for key in ("recordings", "accuracy")},
        "sentence": split.sentence,
    }
    save_model(model, folder / FILE_NAME)
    results.write_predictions(folder, scores.windows, scores.recordings)
    result["model_bytes"] = (folder / FILE_NAME).stat().st_size
    results.write_record(folder / results.RESULT, result)
    for leftover in (folder / results.FAILURE, *folder.glob("search-*.jsonl")):
        leftover.unlink(missing_ok=True)
    return result


def _require_free(folder: Path, config: Config) -> None:
    is_taken = (folder / FILE_NAME).exists() or (folder / results.RESULT).exists()
    require(
        checks.flag("overwrite", config["overwrite"]) or not is_taken,
        f"{folder}: holds an earlier run: choose another out=DIR, or add overwrite=true",
    )


def _signatures(data: Dataset) -> dict[str, Any] | None:
    if data.healthy is None or len(np.unique(data.labels)) < 2:
        return None
    plan = data.preprocessing
    rate = plan.sample_rate if plan and not plan.angle_points else None
    conditions = torch.from_numpy(numbered(data.context.condition))
    healthy = data.classes.index(data.healthy)
    return fault_signatures(
        data.signals, torch.from_numpy(data.labels), data.classes, healthy, rate, conditions
    )


def _provenance(
    config: Config, data: Dataset, split: Split, device: torch.device
) -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("torch", "lightning", "numpy")}
    return {
        "data": data.name,
        "windows": data.preprocessing and data.preprocessing.describe(),
        "split": {"method": split.method, "sentence": split.sentence},
        "seed": config["seed"],
        "data_hash": data.content_hash(),
        "split_hash": split.content_hash(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "versions": {"esnfault": __version__, "python": platform.python_version(), **versions},
        "config": config,
    }
