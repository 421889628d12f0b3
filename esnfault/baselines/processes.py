"""Copies of this program that torchrun or srun has started."""

import os
from collections.abc import Mapping
from typing import Any


def sharing_processes(trainer: Mapping[str, Any] | None = None) -> int:
    """How many copies share one fit. Where the trainer's options name one device, each is alone."""
    if trainer is not None and trainer.get("num_nodes") in (None, 1):
        devices = trainer.get("devices")
        if (len(devices) if isinstance(devices, list) else devices) in (None, 1, "1"):
            return 1
    return int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def is_main_process(trainer: Mapping[str, Any] | None = None) -> bool:
    """False in all but the first of the copies that share a fit with these trainer options."""
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0
    return sharing_processes(trainer) == 1 or int(rank) == 0
