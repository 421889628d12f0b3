"""Training in several processes: those that a cluster has started, or our own on this machine."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import distributed, multiprocessing

from esnfault.errors import DivergedError, EsnfaultError

LOOPBACK_NAMES = ("lo", "lo0")


def launched_processes() -> int:
    """How many copies of this program torchrun or srun has started."""
    return int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def is_main_process() -> bool:
    """False in every copy of this program but the first, where torchrun or srun started several."""
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0
    return launched_processes() == 1 or int(rank) == 0


def run_together(work: Callable[[], Any], count: int, backend: str) -> Any:
    """Run `work` in a new group of processes and return the first one's tensors and plain values.

    Lightning's own launchers would run the caller's whole program again, or return only weights,
    and both listen on every network interface. This group meets in a file and talks over loopback.
    """
    threads = max(torch.get_num_threads() // count, 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = work, count, backend, threads, folder
        # New processes take on the default start method, and would not know a joblib worker's.
        method = multiprocessing.get_start_method(allow_none=True)
        multiprocessing.set_start_method("spawn", force=True)
        try:
            multiprocessing.spawn(_member, arguments, count, daemon=True)
        except multiprocessing.ProcessExitedException as error:
            raise EsnfaultError(
                f"a training process ended early ({error}). A script that trains on several "
                'devices must do so under `if __name__ == "__main__":`'
            ) from error
        except multiprocessing.ProcessRaisedException:
            # Once the first process has given up and said why, the others fail for want of it.
            if not (folder / "outcome").exists():
                raise
        finally:
            multiprocessing.set_start_method(method, force=True)
        outcome = torch.load(folder / "outcome", map_location="cpu", weights_only=True)
    if "error" in outcome:
        raise (DivergedError if outcome["diverged"] else EsnfaultError)(outcome["error"])
    return outcome["result"]


def _member(
    rank: int, work: Callable[[], Any], count: int, backend: str, threads: int, folder: Path
) -> None:
    torch.set_num_threads(threads)
    os.environ["LOCAL_RANK"] = str(rank)
    for _, interface in socket.if_nameindex():
        if interface in LOOPBACK_NAMES:
            os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group(backend, meeting, world_size=count, rank=rank)
    try:
        outcome = {"result": work()}
    except EsnfaultError as error:
        outcome = {"error": str(error), "diverged": isinstance(error, DivergedError)}
    if rank == 0:
        torch.save(outcome, folder / "outcome")
    distributed.destroy_process_group()
