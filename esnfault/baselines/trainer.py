"""Lightning's Trainer, set up from a user's options and run on a job."""

import copy
import inspect
import logging
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.seed import isolate_rng

from esnfault import checks
from esnfault.baselines.checkpoint import Checkpoint
from esnfault.baselines.job import SMALLEST_BATCH, Job, Record
from esnfault.baselines.module import Learner
from esnfault.baselines.processes import is_main_process, launched_processes, run_together
from esnfault.errors import EsnfaultError, require

LOGGERS = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}
STRATEGIES = ("auto", "ddp", "ddp_spawn")
# The stage's settings and `Learner` decide these, so a user's value would be ignored or do harm.
RESERVED = [
    "barebones",
    "check_val_every_n_epoch",
    "default_root_dir",
    "enable_checkpointing",
    "fast_dev_run",
    "limit_val_batches",
    "max_epochs",
    "max_steps",
    "min_epochs",
    "min_steps",
    "overfit_batches",
    "use_distributed_sampler",
    "val_check_interval",
]
# A fit may be resumed under other values of these.
INCIDENTAL = ("callbacks", "logger", "max_time", "profiler")


def train(
    job: Job, prepare: Callable[[Any, Any], None], given: dict[str, Any], device: torch.device
) -> Record:
    """Train a copy of the job's network, after `prepare(network, items to learn from)`."""
    options = _options(given, device)
    with _contained(device):
        trainer = _trainer(options, job.folder, job.epochs)
        count, device = trainer.world_size, trainer.strategy.root_device
        spawns = count > 1 and launched_processes() == 1
        require(
            len(job.learning) >= SMALLEST_BATCH * count,
            f"{len(job.learning)} examples are too few to train on {count} devices",
        )
        checkpoint = None
        if job.folder is not None:
            decisive = {name: value for name, value in options.items() if name not in INCIDENTAL}
            checkpoint = Checkpoint(job.folder, job, decisive)
        state = checkpoint.read() if checkpoint else None
        if state is None:
            prepare(job.network.to(device), job.x[job.learning].to(device))
    if spawns:
        job = replace(job, network=job.network.cpu(), x=job.x.to(torch.device("cpu")))
    work = partial(_fit, job, options, checkpoint, state, device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    record = Record(**(run_together(work, count, backend) if spawns else work()))
    if checkpoint and is_main_process():
        checkpoint.path.unlink(missing_ok=True)
    return record


def _fit(
    job: Job,
    options: dict[str, Any],
    checkpoint: Checkpoint | None,
    state: dict[str, Any] | None,
    device: torch.device,
) -> dict[str, Any]:
    # Tensors sent to other processes share their memory, and Lightning may change the dtype.
    network, state = copy.deepcopy((job.network, state))
    learner = Learner(replace(job, network=network), checkpoint, state)
    with _contained(device):
        trainer = _trainer(options, job.folder, job.epochs - len(learner.record.history))
        try:
            trainer.fit(learner)
        except SIGTERMException:
            # Lightning's exit status would be 0, as if the work were done.
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as error:
            # Lightning turns Ctrl-C into an exit, which would end a notebook's kernel.
            raise error.__context__ or error from None
        except MisconfigurationException as error:
            raise EsnfaultError(f"the trainer's options cannot be used: {error}") from error
        except OSError as error:
            raise EsnfaultError(f"the training logs cannot be written: {error}") from error
    require(learner.record.history, "the trainer's options allow no training step at all")
    return vars(learner.record)


def _options(given: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """The user's options, checked, with the stage's device where they name none."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options:
        require(
            name in inspect.signature(Trainer).parameters,
            f"trainer.{name} is not an option of Lightning's Trainer",
        )
        require(
            name not in RESERVED,
            f"trainer.{name} cannot be set: a model's `epochs` decides how long it trains, "
            "every epoch is validated, and checkpoints go to the run's folder",
        )
    require(
        not isinstance(options.get("max_time"), int | float),
        "trainer.max_time is days:hours:minutes:seconds, as in 00:00:10:00",
    )
    if "accelerator" not in options:
        options["accelerator"] = device.type
        if device.index and options.get("devices", 1) == 1:
            options["devices"] = [device.index]
    strategy = checks.choice("trainer.strategy", options.pop("strategy", "auto"), STRATEGIES)
    nodes = checks.whole("trainer.num_nodes", options.get("num_nodes", 1))
    require(
        nodes == 1 or launched_processes() > 1,
        f"trainer.num_nodes={nodes} needs the processes to be started by srun or torchrun",
    )
    return {"devices": 1, "strategy": strategy, **options}


def _logger(choice: Any, folder: Path | None) -> Logger | bool:
    if isinstance(choice, Logger) or choice is False:
        return choice
    name = checks.choice("trainer.logger (unless false)", choice, LOGGERS)
    return False if folder is None else LOGGERS[name](folder, name="", version="")


def _trainer(options: dict[str, Any], folder: Path | None, epochs: int) -> Trainer:
    quiet: dict[str, Any] = {"enable_progress_bar": False, "enable_model_summary": False}
    # Lightning would take a one-task Slurm job, such as one of a sweep, for its own cluster.
    local = {"plugins": [LightningEnvironment()]} if launched_processes() == 1 else {}
    try:
        ours: dict[str, Any] = {
            # Lightning picks DDP for several devices, and on one DDP would only open a port.
            "strategy": "auto" if local else "ddp",
            "logger": _logger(options.get("logger", "csv"), folder),
            "max_epochs": epochs,
            "enable_checkpointing": False,
            "use_distributed_sampler": False,
            "default_root_dir": folder,
        }
        return Trainer(**{**quiet, **local, **options, **ours})
    except EsnfaultError:
        raise
    except (MisconfigurationException, ValueError, TypeError, ImportError, RuntimeError) as error:
        raise EsnfaultError(f"the trainer's options {options} cannot be used: {error}") from error


@contextmanager
def _contained(device: torch.device) -> Iterator[None]:
    """Silence Lightning's banners and tips, and undo what it does to global state."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    random_state = isolate_rng(include_cuda=device.type == "cuda")
    with random_state, warnings.catch_warnings(), patch.dict(os.environ):
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
            if torch.are_deterministic_algorithms_enabled() != deterministic:
                torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
