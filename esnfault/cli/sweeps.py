"""Launching many jobs, for `train -m` and `compare`, so that none can cost the others."""

import shutil
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from esnfault.cli.configuration import Application
from esnfault.cli.jobs import KILLED, SWEEP_CACHE, for_hydra, job_folder, run_job, why
from esnfault.cli.main import complain
from esnfault.errors import EsnfaultError, require
from esnfault.experiment.run import Config
from esnfault.models.feature_cache import remove_cache
from esnfault.ownership import LOCK, require_own
from esnfault.text import duration, percent, printable


class JobFailedError(Exception):
    """A job of a sweep has failed, and has said why."""


def require_launchable(composed: DictConfig, folder: Path) -> None:
    is_slurm = composed.hydra.launcher._target_.endswith(".SlurmLauncher")
    require(
        not is_slurm or shutil.which("srun"),
        "launcher=slurm needs Slurm, and this machine has no srun: run the command on the "
        "cluster, or try it here with launcher=slurm_local",
    )
    require_own({folder / "multirun.yaml": "multirun.yaml"}, composed.overwrite is True)


def sweep_job(config: Config, remark: str = "") -> float | Exception | None:
    """Run one job, print how it went, and give what Hydra is to get."""
    folder = job_folder()
    try:
        result = run_job(config)
    except Exception as error:
        cause = why(error) if why(error).startswith(str(folder)) else f"{folder}: {why(error)}"
        complain(f"{cause}  {remark}".rstrip())
        return for_hydra(JobFailedError(cause))
    if result:
        figures = f"accuracy {percent(result['accuracy'])} after {duration(result['fit_seconds'])}"
        print(printable(f"{folder}: {figures}  {remark}".rstrip()), flush=True)
    return for_hydra(result)


def launch_sweep(
    application: Application, task: Callable[..., Any], overrides: Sequence[str], folder: Path
) -> bool:
    """Run all jobs to their end. True if none has failed."""
    begun = {folder / LOCK}
    while True:
        try:
            succeeded = _launched(application, task, overrides)
        except BrokenExecutor:
            # joblib has ended every worker. The jobs that were running now each run apart.
            before, begun = begun, begun | {*folder.rglob(LOCK)}
            require(begun > before, "joblib's workers keep dying: try fewer hydra.launcher.n_jobs")
        else:
            remove_cache(folder / SWEEP_CACHE)
            return succeeded


def _launched(application: Application, task: Callable[..., Any], overrides: Sequence[str]) -> bool:
    try:
        batches = application.launch(task, overrides, sweeping=True)
    except JobFailedError:
        return False
    except BrokenExecutor:
        raise
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        _await_submitted(error)
        return False
    # Hydra's own sweeper returns its jobs in batches. A plugin has been told of any failure.
    batches = batches if isinstance(batches, list) else []
    jobs = [job for batch in batches if isinstance(batch, list) for job in batch]
    return not any(isinstance(job.return_value, Exception) for job in jobs)


def _await_submitted(error: RuntimeError) -> None:
    """Wait for the other jobs, which submitit's launcher gives up on at the first dead one."""
    # The launcher keeps its jobs in a local variable, and offers no other way to them.
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    jobs = next((each.f_locals["jobs"] for each in frames if "jobs" in each.f_locals), None)
    if not jobs:
        raise EsnfaultError(f"the jobs cannot be submitted: {' '.join(str(error).split())}")
    for job in jobs:
        if job.exception():
            complain(f"job {job.job_id}: {KILLED}; its log is {job.paths.stderr}")
