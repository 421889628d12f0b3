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
from esnfault.data.dataset import Dataset, numbered
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import Split, conditions_in
from esnfault.devices import clock, resolve_device
from esnfault.errors import require
from esnfault.experiment import metrics, results
from esnfault.experiment.signatures import fault_signatures
from esnfault.files import make_folder
from esnfault.models.feature_cache import FeatureCache
from esnfault.models.fitting import Examples, Plan, fit_model, refit_model
from esnfault.models.model import Model
from esnfault.models.search import SearchSettings
from esnfault.models.storage import FILE_NAME, save_model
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


def examples_of(data: Dataset) -> Examples:
    return Examples(
        data.signals, data.origins, data.classes, data.healthy, data.preprocessing, data.name
    )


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
    model, search = fit_model(plan, examples_of(side), training)
    fit_seconds = clock(plan.device) - started + (cache.seconds_saved if cache else 0)
    result = {
        "model": model.name,
        **(_scores(model, dataset[split.test]) if is_main_process() else {}),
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
        everything = dataset[np.isin(dataset.origins.label, side.origins.label)]
        training = replace(training, validation=None, folder=folder / "refit", cache=None)
        model = refit_model(model, examples_of(everything), training)
    if not is_main_process():
        return None
    _require_free(folder, config)
    save_model(model, folder / FILE_NAME)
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


def _scores(model: Model, test: Dataset) -> dict[str, Any]:
    started = clock(model.pipeline.device)
    logits, reasons = model.assess(test.signals)
    seconds = clock(model.pipeline.device) - started
    require(logits.isfinite().all(), f"{model.name} gave outputs that are not numbers")
    labels = model.numbers(np.array(test.classes)[test.origins.label]).numpy()
    probabilities = logits.softmax(1).numpy()
    healthy = None if model.healthy_class is None else model.classes.index(model.healthy_class)
    correct = probabilities.argmax(1) == labels
    scores = metrics.classification_metrics(probabilities, labels, model.classes, healthy)
    if model.is_detector and len(set(labels)) == 2:
        from sklearn.metrics import roc_auc_score

        scores["auroc"] = float(roc_auc_score(labels, logits[:, 1] - logits[:, 0]))
    return scores | {
        "healthy": model.healthy_class,
        "is_detector": model.is_detector,
        "by_condition": metrics.accuracy_by(
            conditions_in(test.origins), test.origins.condition, correct
        ),
        "unfamiliar_rate": float((reasons > 0).double().mean()),
        "predict_seconds": seconds,
    }


def _signatures(data: Dataset) -> dict[str, Any] | None:
    if data.healthy is None or len(np.unique(data.origins.label)) < 2:
        return None
    rate = None if data.preprocessing.angle_points else data.preprocessing.sample_rate
    conditions = torch.from_numpy(numbered(data.origins.condition))
    healthy = data.classes.index(data.healthy)
    return fault_signatures(data.signals, data.labels, data.classes, healthy, rate, conditions)


def _provenance(
    config: Config, data: Dataset, split: Split, device: torch.device
) -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("torch", "lightning", "numpy")}
    return {
        "data": data.name,
        "windows": data.preprocessing.describe(),
        "split": {"method": split.method, "sentence": split.sentence},
        "seed": config["seed"],
        "data_hash": data.content_hash(),
        "split_hash": split.content_hash(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "versions": {"esnfault": __version__, "python": platform.python_version(), **versions},
        "config": config,
    }
