"""`esnfault compare`: a whole comparison, as a Hydra multirun that can be resumed."""

import argparse
import hashlib
from concurrent.futures import BrokenExecutor
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from esnfault.cli.compare_plan import Request, plan_jobs
from esnfault.cli.configuration import (
    FOLDER_SETTINGS,
    as_typed,
    compose,
    key_of,
    launch,
    named_folder,
    quoted,
)
from esnfault.cli.jobs import NO_OVERWRITE, run_sweep_job, sweeping
from esnfault.cli.main import complain
from esnfault.cli.table import show_table
from esnfault.data.datamodule import FaultDataModule
from esnfault.errors import EsnfaultError, require
from esnfault.experiment import results
from esnfault.experiment.estimate import estimated_seconds
from esnfault.experiment.results import essence
from esnfault.experiment.run import Config, datamodule_of, plan_of
from esnfault.files import make_folder
from esnfault.progress import progress
from esnfault.text import aligned, duration, percent, printable

STARTED = ".started"


def run(arguments: argparse.Namespace) -> int:
    overrides = as_typed(arguments.overrides, sweeping=False)
    request = Request.of([each for each in overrides if key_of(each) not in FOLDER_SETTINGS])
    base = compose([*request.shared, *request.launcher])
    require(not base["overwrite"], NO_OVERWRITE)
    plan_of(base)
    data = datamodule_of(base)
    data_hash = data.dataset.content_hash()
    jobs = plan_jobs(request, base, data.dataset)
    for config in jobs.values():
        plan_of(config)
    # The same command on the same data comes back to the same folder, and so resumes.
    identity = hashlib.sha256("".join([data_hash, *map(essence, jobs.values())]).encode())
    default = Path("runs", f"{request.experiment}-{identity.hexdigest()[:8]}")
    folder = named_folder(overrides) or default
    pending = _pending(jobs, folder, data_hash)
    print(
        printable(f"{folder}: {len(pending)} of {len(jobs)} jobs to run on {data.dataset.name}"),
        flush=True,
    )
    if pending and (arguments.dry_run or base["compare"]["estimate"]):
        _print_estimate(pending, data)
    if arguments.dry_run:
        return 0
    del data

    make_folder(folder)
    try:
        with FileLock(folder / ".lock", blocking=False), sweeping(folder):
            _launch(pending, folder, data_hash, request.launcher)
    except Timeout:
        raise EsnfaultError(f"{folder}: another comparison is running there") from None
    show_table(folder)
    failed = [name for name in jobs if not (folder / name / results.RESULT).exists()]
    if failed:
        complain(f"{len(failed)} of {len(jobs)} jobs failed; the same command tries them again")
    return int(bool(failed))


def _pending(jobs: dict[str, Config], folder: Path, data_hash: str) -> dict[str, Config]:
    pending = {}
    for name, config in jobs.items():
        if not (folder / name / results.RESULT).exists():
            pending[name] = config
            continue
        earlier = results.read_record(folder / name / results.JOB)
        require(
            earlier["data_hash"] == data_hash and essence(earlier["config"]) == essence(config),
            f"{folder / name}: holds a run with other settings or data: choose another out=DIR",
        )
    # A job that took the whole process down last time must not keep the others from running.
    return dict(sorted(pending.items(), key=lambda job: (folder / job[0] / STARTED).exists()))


def _launch(pending: dict[str, Config], folder: Path, data_hash: str, launcher: list[str]) -> None:
    if not pending:
        return
    for name, config in pending.items():
        results.write_record(
            folder / name / results.JOB, {"config": config, "data_hash": data_hash}
        )
        (folder / name / results.FAILURE).unlink(missing_ok=True)
    names = ",".join(map(quoted, pending))
    try:
        launch(_job, ["--multirun", *launcher, f"out={quoted(folder)}", f"+job={names}"])
    except BrokenExecutor:
        complain("a worker was killed, perhaps for lack of memory: try fewer hydra.launcher.n_jobs")
    except RuntimeError as error:
        # submitit reports a missing Slurm, and a job that Slurm killed, in this way.
        complain(f"the launcher failed: {str(error).strip().splitlines()[0]}")


def _job(composed: DictConfig) -> None:
    sweep = Path(composed.out)
    folder = sweep / composed.job
    config = results.read_record(folder / results.JOB)["config"]
    (folder / STARTED).touch()
    # A model without a result is left over from a job that was killed as it finished.
    outcome = run_sweep_job(config | {"out": str(folder), "overwrite": True}, folder, sweep)
    (folder / STARTED).unlink(missing_ok=True)
    if isinstance(outcome, str):
        complain(f"{composed.job}: {outcome}")
    elif outcome:
        figures = f"{percent(outcome['accuracy'])} after {duration(outcome['fit_seconds'])}"
        print(printable(f"{composed.job}: {figures}"), flush=True)


def _print_estimate(pending: dict[str, Config], data: FaultDataModule) -> None:
    by_row: dict[str, list[Config]] = {}
    for config in pending.values():
        by_row.setdefault(config["place"]["row"], []).append(config)
    seconds = {
        row: len(configs) * estimated_seconds(configs[0], data)
        for row, configs in progress("Timing short trials", by_row.items())
    }
    rows = [
        (f"  {row}", f"{len(by_row[row])} x", duration(seconds[row] / len(by_row[row])))
        for row in by_row
    ]
    print(f"Estimated time, one job after another: about {duration(sum(seconds.values()))}")
    print(aligned(rows), flush=True)
