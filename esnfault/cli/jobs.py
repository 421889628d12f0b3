"""One job of a run or a sweep, on its share of the machine."""

import os
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig

from esnfault import checks
from esnfault.errors import EsnfaultError
from esnfault.experiment import results
from esnfault.experiment.run import Config, run
from esnfault.report.run_page import write_run_page

SWEEP_CACHE = ".feature-cache"
NO_OVERWRITE = "overwrite=true would mix two sweeps in one table: choose another out=DIR"


def run_job(config: Config, folder: Path) -> dict[str, Any] | None:
    config = _on_own_share(config)
    is_new = not folder.exists()
    try:
        result = run(config, folder)
    except torch.OutOfMemoryError:
        raise EsnfaultError(
            "the GPU is out of memory: run fewer jobs on it, or use device=cpu"
        ) from None
    finally:
        if is_new and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    if result:
        write_run_page(result, folder / results.REPORT)
    return result


def run_sweep_job(config: Config, folder: Path, sweep: Path) -> dict[str, Any] | str | None:
    """The job's result, or why it failed. A failure is recorded, and costs no other job."""
    cache = config["cache"] | {"path": config["cache"]["path"] or str(sweep / SWEEP_CACHE)}
    try:
        return run_job(config | {"cache": cache}, folder)
    except Exception as error:
        is_expected = isinstance(error, EsnfaultError)
        failure = {
            "error": str(error) if is_expected else f"{type(error).__name__}: {error}",
            "traceback": None if is_expected else traceback.format_exc(),
            "config": config,
        }
        if not (folder / results.RESULT).exists():
            results.write_record(folder / results.FAILURE, failure)
        return str(failure["error"])


@contextmanager
def sweeping(folder: Path) -> Iterator[None]:
    """Remove a sweep's feature cache once the sweep has run through."""
    yield
    shutil.rmtree(folder / SWEEP_CACHE, ignore_errors=True)


def _on_own_share(config: Config) -> Config:
    """Share the cores out between joblib's parallel jobs, and give them the GPUs in turn."""
    hydra = HydraConfig.get()
    cores = os.process_cpu_count() or 1
    parallel = hydra.launcher.get("n_jobs", 1)
    parallel = max(cores + 1 + parallel, 1) if parallel < 0 else parallel
    if config["threads"] is not None:
        torch.set_num_threads(checks.whole("threads", config["threads"], 1, 1024))
    elif "cpus_per_task" in hydra.launcher:
        torch.set_num_threads(hydra.launcher.cpus_per_task or 1)
    elif parallel > 1:
        torch.set_num_threads(max(cores // parallel, 1))
    if parallel > 1 and config["device"] in ("auto", "cuda") and torch.cuda.device_count() > 1:
        return config | {"device": f"cuda:{hydra.job.num % torch.cuda.device_count()}"}
    return config
