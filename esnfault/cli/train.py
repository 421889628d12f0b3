"""`esnfault train`: one run, or a Hydra multirun."""

import argparse
import re
import shlex
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from esnfault.cli.configuration import (
    Application,
    as_typed,
    folder_of,
    into,
    key_of,
    out_as_written,
    plain,
    quoted,
    require_one_run,
)
from esnfault.cli.jobs import for_hydra, job_folder, run_job
from esnfault.cli.main import complain
from esnfault.cli.sweeps import launch_sweep, require_launchable, sweep_job
from esnfault.experiment import results
from esnfault.models.storage import FILE_NAME
from esnfault.report.summary import run_summary
from esnfault.text import printable

# The first part of a path that may differ from job to job, and all that follows it.
VARYING = re.compile(r"[^/]*\$\{(?!now:|oc\.env:).*")


def run(arguments: argparse.Namespace) -> int:
    application = Application(arguments.config_dir, arguments.config_name)
    overrides = as_typed(arguments.overrides, arguments.multirun)
    if application.answer(arguments, overrides):
        return 0
    composed = application.compose(overrides, sweeping=True)
    sweeping = arguments.multirun or composed.hydra.mode == RunMode.MULTIRUN
    if not sweeping:
        require_one_run(overrides)
    # The suffix keeps runs that start in the same second apart.
    fresh = time.strftime("runs/%Y-%m-%d_%H-%M-%S_") + uuid.uuid4().hex[:4]
    written = out_as_written(composed, sweeping) or fresh
    varying = VARYING.search(written) if sweeping else None
    folder = folder_of(composed, written[: varying.start()] if varying else written)
    overrides = [*(each for each in overrides if key_of(each) != "out"), *into(folder)]
    if varying:
        sweep: Any = OmegaConf.to_container(composed.hydra.sweep)
        overrides.append(f"hydra.sweep.subdir={quoted(varying[0] + '/' + str(sweep['subdir']))}")
    try:
        if not sweeping:
            return _single(application, overrides, folder)
        require_launchable(composed, folder)
        succeeded = launch_sweep(application, _swept, overrides, folder)
    except KeyboardInterrupt:
        out = folder / varying[0] if varying else folder
        resume = f"\nTo resume, repeat the command with out={shlex.quote(str(out))}"
        print(resume, end="", file=sys.stderr)
        raise
    if not succeeded:
        complain("some jobs failed; the same command with the same out tries them again")
    print(printable(f"For the table: esnfault table {shlex.quote(str(folder))}"))
    return int(not succeeded)


def _single(application: Application, overrides: list[str], folder: Path) -> int:
    is_new = not folder.exists()
    try:
        outcome = application.launch(_trained, overrides, sweeping=False).return_value
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
    if isinstance(outcome, Exception):
        raise outcome
    return 0


def _trained(composed: DictConfig) -> float | Exception | None:
    try:
        result = run_job(plain(composed))
    except Exception as error:
        return for_hydra(error)
    if result:
        print(run_summary(result))
        if result["model_bytes"]:
            print(printable(f"Model:  {job_folder() / FILE_NAME}"))
        print(printable(f"Report: {job_folder() / results.REPORT}"))
    return for_hydra(result)


def _swept(composed: DictConfig) -> float | Exception | None:
    overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task)
    return sweep_job(plain(composed), " ".join(each for each in overrides if key_of(each) != "out"))
