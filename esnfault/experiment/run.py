"""One run: fit and score one model. It never asks which model that is."""

import json
import platform
from collections.abc import Callable
from dataclasses import fields, replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from esnfault import __version__, checks
from esnfault.data.datamodule import FaultDataModule
from esnfault.data.dataset import Dataset, digest
from esnfault.data.measurement import check_together
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import Split
from esnfault.devices import clock, resolve_device
from esnfault.errors import EsnfaultError, require
from esnfault.experiment import results
from esnfault.experiment.scoring import score
from esnfault.experiment.signatures import fault_signatures
from esnfault.functional.calibration import balanced_order
from esnfault.models.feature_cache import FeatureCache
from esnfault.models.fitting import Plan, fit_model, refit_model
from esnfault.models.model import Model
from esnfault.models.recipes import recipe_of
from esnfault.models.search import SearchSettings
from esnfault.models.storage import serialized, why_unsavable
from esnfault.nn.context import numbered
from esnfault.nn.stage import Training
from esnfault.ownership import is_own, require_own

Config = dict[str, Any]

VALIDATION = "validation_accuracy"
# A refitted model is refused if, on so many training windows, it loses more than this of the
# scored model's mean recall, or of any one class's.
CHECKED_WINDOWS = 512
MEAN_LOSS, CLASS_LOSS = 0.15, 0.5


class Outcome(NamedTuple):
    """All that a run's folder is to hold."""

    result: dict[str, Any]
    model_file: bytes | None
    windows: list[dict[str, Any]]
    recordings: list[dict[str, Any]]


def plan_of(config: Config, make: Callable[..., Any] | None = None) -> Plan:
    """The model that `config` asks for. Its settings are checked before any data is read."""
    plan = Plan(
        config["model"]["name"],
        config["model"],
        checks.whole("seed", config["seed"], 0),
        device=resolve_device(config["device"]),
        search=settings_of(SearchSettings, config["search"]),
        make=make,
    )
    plan.pipeline()
    plan.search.evaluations(plan.all_settings())
    return plan


def data_settings_of(config: Config) -> DataSettings:
    """With the model's own length of window, unless the user has chosen one."""
    settings = settings_of(DataSettings, config["data"])
    if settings.seconds is None:
        settings.seconds = recipe_of(config["model"]["name"], config["model"]).seconds
    return settings


def datamodule_of(config: Config) -> FaultDataModule:
    data = FaultDataModule(data_settings_of(config), settings_of(SplitSettings, config["split"]))
    data.setup()
    return data


def data_hash_of(config: Config) -> str:
    return datamodule_of(config).dataset.content_hash()


def recordings_hash(data: Dataset, split: Split) -> str:
    """Of the names and labels of all recordings and of those tested, however they are cut."""
    label_of = dict(zip(data.context.recording.tolist(), data.labels.tolist(), strict=True))
    sides = [
        [
            (data.recordings[each], data.classes[label_of[each]])
            for each in np.unique(data.context.recording[side]).tolist()
        ]
        for side in (slice(None), split.test)
    ]
    return digest(np.frombuffer(json.dumps(sides).encode(), np.uint8))


def settings_of[Settings: (DataSettings, SplitSettings, SearchSettings)](
    kind: type[Settings], values: Config
) -> Settings:
    unknown = values.keys() - {each.name for each in fields(kind)}
    require(not unknown, f"there is no setting named {', '.join(map(str, unknown))}")
    return kind(**values)


def run(config: Config, folder: Path, plan: Plan, trainer: dict[str, Any]) -> Outcome:
    """Fit and score the model. Only logs, and what resumes a fit, are written into `folder`."""
    refit = checks.flag("refit", config["refit"])
    validate = checks.flag("validate", config["validate"] or False)
    if plan.is_network():
        for each in [folder, *[folder / results.REFIT] * refit]:
            _require_own_logs(each, config["overwrite"])
    data = datamodule_of(config)
    dataset, split = data.dataset, data.split
    cache = config["cache"]["path"] and FeatureCache(
        Path(str(config["cache"]["path"])), config["cache"]["max_gb"]
    )
    side = dataset[split.training_side]
    validation = torch.from_numpy(np.isin(split.training_side, split.val))
    training = Training(validation=validation, trainer=trainer, folder=folder, cache=cache or None)

    is_resumed = any(folder.glob(results.JOURNALS)) or (
        plan.is_network() and (folder / results.CHECKPOINT).exists()
    )
    started = clock(plan.device)
    model, search = fit_model(plan, side, training)
    fit_seconds = clock(plan.device) - started + (cache.seconds_saved if cache else 0)
    scores = score(model, dataset[split.test])
    result = {
        "model": model.name,
        **scores.figures,
        "n_train": len(side),
        "n_val": len(split.val),
        "n_test": len(split.test),
        "fit_seconds": fit_seconds,
        "resumed": is_resumed,
        "search": search,
        "training": model.pipeline.diagnostics(),
        "signatures": _signatures(side),
        "warnings": _warnings(dataset),
        **_provenance(config, dataset, split, plan.device),
    }
    training = replace(training, validation=None, folder=None, cache=None)
    # A network has not learnt from the validation data. Any other model needs a fit without it.
    is_held_out = any(stage.needs_validation for stage in model.pipeline)
    if is_held_out or validate:
        result[VALIDATION] = None
        if len(split.val):
            tried = model if is_held_out else refit_model(model, dataset[split.train], training)
            result[VALIDATION] = float(_is_right(tried, dataset[split.val]).mean())
    notes, saved = [], model
    if obstacle := why_unsavable(model):
        notes.append(f"The model was scored but not saved: {obstacle}.")
    elif refit:
        try:
            training = replace(training, folder=folder / results.REFIT)
            saved = _refitted(model, dataset, side, training)
        except EsnfaultError as error:
            notes.append(f"The saved model is the scored one, without the test data: {error}.")
    saved.history[0]["held_out"] = {
        **{key: result[key] for key in ("recordings", "accuracy")},
        "sentence": split.sentence,
    }
    content = None if obstacle else serialized(saved)
    result |= {"refit": saved is not model, "notes": notes, "model_bytes": content and len(content)}
    return Outcome(result, content, scores.windows, scores.recordings)


def _require_own_logs(folder: Path, overwrite: bool) -> None:
    """Refuse now, not after a search, a user's files under the names of a network's."""
    metrics, checkpoint = folder / results.METRICS, folder / results.CHECKPOINT
    require_own({metrics: metrics.name, checkpoint: checkpoint.name}, overwrite)
    for path in (metrics, checkpoint):
        if not is_own(path, path.name):
            path.unlink(missing_ok=True)


def _refitted(model: Model, dataset: Dataset, side: Dataset, training: Training) -> Model:
    """`model` fitted on all the data, unless that makes it far worse on the training `side`."""
    # A detector is refitted on the healthy recordings alone.
    refitted = refit_model(model, dataset[np.isin(dataset.labels, side.labels)], training)
    order = balanced_order(torch.from_numpy(side.labels), torch.Generator().manual_seed(0))
    checked = side[np.sort(order[:CHECKED_WINDOWS].numpy())]
    classes = numbered(checked.labels)

    def recalls(each: Model) -> np.ndarray:
        return np.bincount(classes, _is_right(each, checked)) / np.bincount(classes)

    after = recalls(refitted)
    if after.min() < 1 - MEAN_LOSS:
        loss = recalls(model) - after
        require(
            loss.mean() <= MEAN_LOSS and loss.max() <= CLASS_LOSS,
            "fitted on all the data, it did far worse on the training data. Check the labels and "
            "the quality of the test recordings",
        )
    return refitted


def _is_right(model: Model, data: Dataset) -> np.ndarray:
    predicted = model.logits(data.signals, data.context).argmax(1)
    return (predicted == model.judge.numbers(data.label_names)).numpy()


def _warnings(data: Dataset) -> list[str]:
    found = zip(data.recordings, check_together(data.profiles), strict=False)
    return [finding.about(name) for name, findings in found for finding in findings]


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
        "recordings_hash": recordings_hash(data, split),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "versions": {"esnfault": __version__, "python": platform.python_version(), **versions},
        "config": config,
    }
