"""Choosing a device, and timing work on it."""

import re
import time

import torch

from esnfault.errors import require


def resolve_device(name: str | torch.device) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that exists."""
    name = str(name).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    require(
        re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name),
        f"device must be auto, cpu, cuda or cuda:N, not {name!r}",
    )
    device = torch.device(name)
    if device.type == "cuda":
        count = torch.cuda.device_count()
        found = f"only {count}" if count else "no"
        require(
            (device.index or 0) < count,
            f"device={name}, but torch finds {found} CUDA GPU: use device=cpu",
        )
    return device


def clock(device: torch.device) -> float:
    """Seconds, read once the device has finished its queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
