"""One job of a run or a sweep: its folder, its share of the machine, and what Hydra gets back."""

import os
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from esnfault import checks
from esnfault.baselines import is_main_process
from esnfault.cli.targets import planned, trainer_options
from esnfault.errors import EsnfaultError, require
from esnfault.experiment import results
from esnfault.experiment.results import Record
from esnfault.experiment.run import VALIDATION, Config, Outcome, data_hash_of, run
from esnfault.files import replacing, write_text
from esnfault.models.storage import FILE_NAME
from esnfault.ownership import is_own, working_in
from esnfault.report.run_page import write_run_page
from esnfault.text import csv_text

SWEEP_CACHE = ".feature-cache"
KILLED = "the job was killed, perhaps for lack of memory or time"


def job_folder() -> Path:
    """Hydra's output folder for the job at hand, as the user has spelt it."""
    hydra = HydraConfig.get()
    if hydra.job.chdir:
        return Path(hydra.runtime.output_dir)
    return Path(hydra.sweep.dir, str(hydra.sweep.subdir)) if _in_sweep() else Path(hydra.run.dir)


def run_job(config: Config) -> Record | None:
    """The result of the job that Hydra has started. A sweep's finished job is not run again.

    Where a cluster runs several copies of one job, all train, and only the first has a result.
    """
    folder, in_sweep = job_folder(), _in_sweep()
    config, threads = _as_launched(config, folder)
    if not is_main_process(config["trainer"]):
        _outcome(config, folder, threads)
        return None
    overwrite = checks.flag("overwrite", config["overwrite"])
    with working_in(folder) as was_killed:
        is_resumed = results.is_record(folder / results.JOB)
        may_be_done = in_sweep or ((is_resumed or was_killed) and not overwrite)
        result = results.finished(config, folder, data_hash_of) if may_be_done else None
        if not result or (config["validate"] and VALIDATION not in result):
            results.require_free(folder, overwrite or bool(result), in_sweep)
            results.write_record(folder / results.JOB, {"config": config})
            (folder / results.FAILURE).unlink(missing_ok=True)
            try:
                # One dead worker ends all of joblib's, so a job that may have been it runs apart.
                is_apart = was_killed and _side_by_side() > 1
                outcome = (_outcome_apart if is_apart else _outcome)(config, folder, threads)
            except Exception as error:
                if in_sweep:
                    record_failure(config, folder, error)
                elif not is_resumed:
                    (folder / results.JOB).unlink()
                raise
            result = _save(outcome, folder)
        results.tidy(folder)
        if not in_sweep and results.is_record(folder / results.JOB):
            (folder / results.JOB).unlink()
    return result


def for_hydra(outcome: Record | Exception | None) -> float | Exception | None:
    """What a job returns: its accuracy on validation data, where it has one, or why it failed.

    Hydra prints a line of its own about an error that is raised, so one is raised only where a
    sweeper or a callback is there to see it.
    """
    if not isinstance(outcome, Exception):
        score = outcome.get(VALIDATION) if outcome else None
        require(
            score is not None or not outcome or not _has_sweeper_plugin(),
            "the sweeper needs a validation score, and there is too little data to spare any",
        )
        return score
    if _is_watched():
        raise outcome
    return outcome


def why(error: Exception) -> str:
    return str(error) if isinstance(error, EsnfaultError) else f"{type(error).__name__}: {error}"


def record_failure(config: Config, folder: Path, error: Exception) -> None:
    trace = None if isinstance(error, EsnfaultError) else "".join(traceback.format_exception(error))
    failure = {"error": why(error), "traceback": trace, "config": config}
    results.write_record(folder / results.FAILURE, failure)


def _outcome(config: Config, folder: Path, threads: int | None) -> Outcome:
    if threads:
        torch.set_num_threads(threads)
    try:
        return run(config, folder, planned(config), trainer_options(config))
    except torch.OutOfMemoryError:
        raise EsnfaultError(
            "the GPU is out of memory: run fewer jobs on it, or use device=cpu"
        ) from None


def _outcome_apart(config: Config, folder: Path, threads: int | None) -> Outcome:
    with ProcessPoolExecutor(1) as process, suppress(BrokenProcessPool):
        return process.submit(_outcome, config, folder, threads).result()
    raise EsnfaultError(KILLED)


def _save(outcome: Outcome, folder: Path) -> Record:
    """Write a run's files in an order that never leaves a model beside another's report."""
    model, stale = folder / FILE_NAME, [folder / name for name in results.DESCRIPTIONS]
    if outcome.result["config"]["overwrite"] and "history" not in outcome.result["training"]:
        logs = folder / results.METRICS, folder / results.REFIT / results.METRICS
        stale += [path for path in logs if is_own(path, path.name)]

    def make_room() -> None:
        for path in stale:
            path.unlink(missing_ok=True)

    if outcome.model_file is None:
        make_room()
        model.unlink(missing_ok=True)
    else:
        with replacing(model) as temporary:
            temporary.write_bytes(outcome.model_file)
            make_room()
    write_text(folder / results.PREDICTIONS, csv_text(outcome.windows))
    write_text(folder / results.VERDICTS, csv_text(outcome.recordings))
    write_run_page(outcome.result, folder / results.REPORT)
    results.write_record(folder / results.RESULT, outcome.result)
    return outcome.result


def _as_launched(config: Config, folder: Path) -> tuple[Config, int | None]:
    """The settings that depend on the launch, and the job's threads.

    joblib's parallel jobs share out the cores, and get the GPUs in turn.
    """
    hydra, parallel = HydraConfig.get(), _side_by_side()
    changes: dict[str, Any] = {"out": str(folder)}
    if config["validate"] is None:
        changes["validate"] = _is_watched()
    if _in_sweep() and not config["cache"]["path"]:
        changes["cache"] = config["cache"] | {"path": str(Path(hydra.sweep.dir, SWEEP_CACHE))}
    if parallel > 1 and config["device"] in ("auto", "cuda") and torch.cuda.device_count() > 1:
        changes["device"] = f"cuda:{hydra.job.num % torch.cuda.device_count()}"
    threads = max((os.process_cpu_count() or 1) // parallel, 1) if parallel > 1 else None
    if config["threads"] is not None:
        threads = checks.whole("threads", config["threads"], 1, 1024)
    elif "cpus_per_task" in hydra.launcher:
        threads = hydra.launcher.cpus_per_task or 1
    return config | changes, threads


def _side_by_side() -> int:
    jobs = HydraConfig.get().launcher.get("n_jobs", 1) if _in_sweep() else 1
    return max((os.process_cpu_count() or 1) + 1 + jobs, 1) if jobs < 0 else jobs


def _in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def _has_sweeper_plugin() -> bool:
    return _in_sweep() and not HydraConfig.get().sweeper._target_.endswith(".BasicSweeper")


def _is_watched() -> bool:
    """Whether anything reads what the job returns."""
    return _has_sweeper_plugin() or bool(HydraConfig.get().callbacks)
