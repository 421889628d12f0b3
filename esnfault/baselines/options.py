"""A user's `trainer` options, checked and made into the arguments of Lightning's Trainer."""

import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.loggers.logger import DummyLogger

from esnfault import checks
from esnfault.baselines.processes import sharing_processes
from esnfault.devices import resolve_device
from esnfault.errors import require
from esnfault.nn.stage import Training
from esnfault.ownership import is_own

# The stage's settings and `Learner` decide these, so a user's value would be ignored or do harm.
RESERVED = re.compile(
    "barebones|default_root_dir|enable_checkpointing|fast_dev_run|overfit_batches|"
    "use_distributed_sampler|(max|min)_(epochs|steps)|(.*_)?val_.*"
)


def checked_options(given: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The options but the strategy, with the stage's device where they name none."""
    options = {name: value for name, value in given.items() if value is not None}
    known = inspect.signature(Trainer).parameters
    for name in options:
        require(name in known, f"trainer.{name} is not an option of Lightning's Trainer")
        require(
            not RESERVED.fullmatch(name),
            f"trainer.{name} cannot be set: a model's `epochs` decides how long it trains, "
            "every epoch is validated, and checkpoints go to the run's folder",
        )
    require(
        not isinstance(options.get("max_time"), int | float),
        "trainer.max_time is days:hours:minutes:seconds, as in 00:00:10:00",
    )
    checks.choice("trainer.strategy", options.pop("strategy", "auto"), ("auto", "ddp", "ddp_spawn"))
    nodes = checks.whole("trainer.num_nodes", options.get("num_nodes", 1))
    require(
        nodes == 1 or sharing_processes(options) > 1,
        f"trainer.num_nodes={nodes} needs the processes to be started by srun or torchrun",
    )
    if "accelerator" in options:
        # The models need float64, which mps lacks.
        kinds = {"auto": resolve_device("auto").type, "cpu": "cpu", "cuda": "cuda", "gpu": "cuda"}
        kind = checks.choice("trainer.accelerator", options["accelerator"], kinds)
        options["accelerator"] = kinds[kind]
    elif device.index and options.get("devices", 1) == 1:
        options["devices"] = [device.index]
    return {"accelerator": device.type, "devices": 1, **options}


def callbacks_of(training: Training, held_out: bool) -> list[Callback]:
    """The user's callbacks, less those that have nothing to watch in this fit."""
    callbacks = []
    for each in listed(training.trainer.get("callbacks")):
        require(isinstance(each, Callback), f"trainer.callbacks: {each!r} is not a Callback")
        is_blind = not held_out and str(getattr(each, "monitor", "")).startswith("val_")
        # State such as the best score so far belongs to the one fit that is scored.
        if not (is_blind or (training.is_aside and each.state_dict())):
            callbacks.append(each)
    return callbacks


def loggers_of(training: Training) -> list[Logger]:
    choice, loggers = training.trainer.get("logger"), list[Logger]()
    for each in listed("csv" if choice is None else choice):
        if isinstance(each, Logger):
            loggers += [] if training.is_aside else [each]
            continue
        kind = LOGGERS[checks.choice("trainer.logger (unless false or a Logger)", each, LOGGERS)]
        loggers += [kind(training.folder, name="", version="")] if training.folder else []
    # LearningRateMonitor refuses to run without any.
    return loggers or [DummyLogger()]


def listed(value: Any) -> list[Any]:
    """One object, a list of them, or a mapping from names, as Hydra's users write callbacks."""
    values = value.values() if isinstance(value, Mapping) else value
    several = isinstance(value, Mapping | list | tuple)
    return [each for each in (values if several else [value]) if each not in (None, False)]


class MetricsFile(CSVLogger):
    """The folder's metrics.csv. CSVLogger itself deletes any file of that name."""

    def __init__(self, folder: Path, name: str, version: str) -> None:
        # Only an epoch's row is flushed, by which a later fit knows the file as ours.
        super().__init__(folder, name, version, flush_logs_every_n_steps=sys.maxsize)
        path = Path(folder, "metrics.csv")
        is_free = not path.exists() or is_own(path, path.name)
        require(is_free, f"{path}: is not esnfault's: move it, or choose another folder")

    def finalize(self, status: str) -> None:
        pass


LOGGERS: dict[str, Any] = {"csv": MetricsFile, "tensorboard": TensorBoardLogger}
