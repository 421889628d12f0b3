"""`esnfault train`: one run, or a Hydra multirun."""

import argparse
import contextlib
import shlex
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from esnfault.cli.configuration import (
    FOLDER_SETTINGS,
    as_typed,
    key_of,
    launch,
    named_folder,
    plain,
    quoted,
)
from esnfault.cli.jobs import NO_OVERWRITE, run_job, run_sweep_job, sweeping
from esnfault.cli.main import complain
from esnfault.errors import EsnfaultError, require
from esnfault.experiment import results
from esnfault.experiment.run import Config, datamodule_of
from esnfault.files import make_folder
from esnfault.models.storage import FILE_NAME
from esnfault.report.summary import run_summary
from esnfault.text import percent, printable


class JobFailedError(Exception):
    """A job of a sweep failed, and has said why. Hydra raises this once all jobs have run."""


def run(arguments: argparse.Namespace) -> int:
    overrides = as_typed(arguments.overrides, arguments.multirun)
    if arguments.cfg:
        launch(_swept, ["--cfg", arguments.cfg, *overrides])
        return 0
    # The suffix keeps runs that start in the same second apart.
    fresh = Path("runs", time.strftime("%Y-%m-%d_%H-%M-%S_") + uuid.uuid4().hex[:4])
    folder = named_folder(overrides) or fresh
    overrides = [each for each in overrides if key_of(each) not in FOLDER_SETTINGS]
    overrides.append(f"out={quoted(folder)}")
    try:
        return _sweep(overrides, folder) if arguments.multirun else _single(overrides, folder)
    except KeyboardInterrupt:
        resume = f"\nTo resume, repeat the command with out={shlex.quote(str(folder))}"
        print(resume, end="", file=sys.stderr)
        raise


def _sweep(overrides: list[str], folder: Path) -> int:
    is_used = next(folder.glob(f"*/{results.RESULT}"), None)
    require(not (is_used and "overwrite=true" in map(str.lower, overrides)), NO_OVERWRITE)
    status = 0
    make_folder(folder)
    with sweeping(folder):
        try:
            launch(_swept, ["--multirun", *overrides])
        except JobFailedError:
            status = 1
    print(printable(f"For the table: esnfault table {shlex.quote(str(folder))}"))
    return status


def _single(overrides: list[str], folder: Path) -> int:
    errors = []

    def task(composed: DictConfig) -> None:
        # Hydra would put a line of its own in front of an error raised through it.
        try:
            _train(plain(composed), folder)
        except (EsnfaultError, OSError, MemoryError) as error:
            errors.append(error)

    launch(task, overrides)
    if errors:
        raise errors[0]
    return 0


def _train(config: Config, folder: Path) -> None:
    if result := run_job(config, folder):
        print(run_summary(result))
        print(printable(f"Model:  {folder / FILE_NAME}"))
        print(printable(f"Report: {folder / results.REPORT}"))


def _swept(composed: DictConfig) -> None:
    hydra, config = HydraConfig.get(), plain(composed)
    sweep = Path(config["out"])
    folder = sweep / str(hydra.job.num)
    name = " ".join(each for each in hydra.overrides.task if key_of(each) != "out")
    outcome = _earlier(config, folder) or run_sweep_job(config, folder, sweep)
    if isinstance(outcome, str):
        complain(f"{name}: {outcome}")
        raise JobFailedError
    if outcome:
        print(printable(f"{folder}: accuracy {percent(outcome['accuracy'])}  {name}"), flush=True)


def _earlier(config: Config, folder: Path) -> dict[str, Any] | str | None:
    """This very job's result, where an interrupted sweep is being repeated."""
    if not (folder / results.RESULT).exists():
        return None
    result = results.read_record(folder / results.RESULT)
    is_same = results.essence(result["config"]) == results.essence(config)
    with contextlib.suppress(EsnfaultError):
        if is_same and result["data_hash"] == datamodule_of(config).dataset.content_hash():
            return result
    return f"{folder}: holds an earlier run with other settings or data: choose another out=DIR"
