"""`esnfault compare`: a whole comparison, as a Hydra multirun that can be resumed."""

import argparse
import hashlib
from collections import defaultdict
from pathlib import Path

from omegaconf import DictConfig, open_dict

from esnfault import checks
from esnfault.cli.compare_plan import Request, plan_jobs
from esnfault.cli.configuration import (
    Application,
    as_typed,
    folder_of,
    into,
    out_as_written,
    quoted,
)
from esnfault.cli.jobs import KILLED, SWEEP_CACHE, job_folder, record_failure
from esnfault.cli.main import complain
from esnfault.cli.sweeps import launch_sweep, require_launchable, sweep_job
from esnfault.cli.table import show_table
from esnfault.cli.targets import planned, trainer_options
from esnfault.errors import EsnfaultError, concerning
from esnfault.experiment import results
from esnfault.experiment.estimate import estimated_seconds
from esnfault.experiment.run import Config, data_hash_of, data_settings_of, datamodule_of
from esnfault.models.feature_cache import remove_cache
from esnfault.ownership import LOCK, require_own, working_in
from esnfault.progress import progress
from esnfault.report.comparison import comparison_files
from esnfault.text import aligned, duration, printable, some


def run(arguments: argparse.Namespace) -> int:
    application = Application(arguments.config_dir, arguments.config_name)
    request = Request.of(application, as_typed(arguments.overrides, sweeping=False))
    if application.answer(arguments, request.shared):
        return 0
    base = application.compose(request.shared)
    overwrite = checks.flag("overwrite", base.overwrite)
    comparison = plan_jobs(application, request, base)
    # The same command on the same data comes back to the same folder, and so resumes.
    essences = map(results.essence, comparison.configs(Path()).values())
    identity = hashlib.sha256("".join([*comparison.data_hashes, *essences]).encode()).hexdigest()
    default = f"runs/{request.experiment}-{identity[:8]}"
    folder = folder_of(base, out_as_written(base, sweeping=True) or default)
    jobs = comparison.configs(folder)
    for row, config in {config["place"]["row"]: config for config in jobs.values()}.items():
        with concerning(row):
            planned(config)
    if not arguments.dry_run:
        require_launchable(base, folder)
        require_own(comparison_files(folder, len(comparison.data_names) > 1), overwrite)
    pending = _pending(jobs, folder, overwrite)
    counts = f"{len(pending)} of {len(jobs)} jobs to run on {some(comparison.data_names)}"
    print(printable(f"{folder}: {counts}"), flush=True)
    if pending and (arguments.dry_run or base.compare.estimate):
        _print_estimate(pending)
    if arguments.dry_run:
        return 0

    with working_in(folder):
        if pending:
            _launch(application, request, pending, folder)
        for name in jobs:
            # A job can be killed just after it has written its result.
            if name not in pending and (folder / name / LOCK).exists():
                with working_in(folder / name):
                    results.tidy(folder / name)
        remove_cache(folder / SWEEP_CACHE)
        show_table(folder, overwrite)
    failed = [name for name in jobs if not results.is_record(folder / name / results.RESULT)]
    if failed:
        complain(f"{len(failed)} of {len(jobs)} jobs failed; the same command tries them again")
    return int(bool(failed))


def _pending(jobs: dict[str, Config], folder: Path, overwrite: bool) -> dict[str, Config]:
    hashes: dict[str, str] = {}

    def data_hash(config: Config) -> str:
        key = repr(data_settings_of(config))
        return hashes.get(key) or hashes.setdefault(key, data_hash_of(config))

    names = [name for name in jobs if not results.finished(jobs[name], folder / name, data_hash)]
    for name in names:
        results.require_free(folder / name, overwrite, in_sweep=True)
    # A job that took the whole process down last time must not keep the others from running.
    names.sort(key=lambda name: (folder / name / LOCK).exists())
    return {name: jobs[name] for name in names}


def _launch(
    application: Application, request: Request, pending: dict[str, Config], folder: Path
) -> None:
    for name, config in pending.items():
        results.write_record(folder / name / results.JOB, {"config": config})
        (folder / name / results.FAILURE).unlink(missing_ok=True)
    names = f"+job={','.join(map(quoted, pending))}"
    overrides = [*request.shared, *into(folder), names, "hydra.sweep.subdir=${job}"]
    launch_sweep(application, _job, overrides, folder)
    for name, config in pending.items():
        if not any((folder / name / each).exists() for each in (results.RESULT, results.FAILURE)):
            record_failure(config, folder / name, EsnfaultError(KILLED))


def _job(composed: DictConfig) -> float | Exception | None:
    config = results.read_record(job_folder() / results.JOB)["config"]
    # Hydra shows this object to callbacks as the settings of the job that has ended.
    with open_dict(composed):
        for key in ("model", "data", "split", "search", "trainer", "seed"):
            composed[key] = config[key]
    return sweep_job(config)


def _print_estimate(pending: dict[str, Config]) -> None:
    alike: dict[str, list[Config]] = defaultdict(list)
    for config in pending.values():
        place = config["place"]
        alike[" on ".join(filter(None, [place["row"], place["data"]]))].append(config)
    seconds = {
        row: estimated_seconds(planned(first), datamodule_of(first), trainer_options(first))
        for row, (first, *_) in progress("Timing short trials", alike.items())
    }
    total = sum(len(alike[row]) * seconds[row] for row in alike)
    print(f"Estimated time, one job after another: about {duration(total)}")
    rows = [(f"  {row}", f"{len(alike[row])} x", duration(seconds[row])) for row in alike]
    print(aligned(rows), flush=True)
