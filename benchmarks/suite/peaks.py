"""Peak memory in MB: the process's on the CPU, where Linux tells it, and torch's on a GPU."""

import ctypes
import gc
import multiprocessing
import platform
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

STATUS = Path("/proc/self/status")
RESET = Path("/proc/self/clear_refs")


def resident_peak() -> float | None:
    """The most that this process has held. `getrusage` would count its parent's peak too."""
    found = re.search(r"VmHWM:\s+(\d+) kB", STATUS.read_text()) if STATUS.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


def with_peak[T](call: Callable[[], T], device: torch.device) -> tuple[T, float | None]:
    """What `call` returns, and the most memory that it held above what was held before it."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        return call(), (torch.cuda.max_memory_allocated(device) - held) / 1e6
    if not RESET.exists():
        return call(), None
    if platform.libc_ver()[0] == "glibc":
        # Freed memory that the allocator keeps would be used again without being counted.
        ctypes.CDLL(None).malloc_trim(0)
    RESET.write_text("5")  # the peak starts again from what is held now
    before, result, after = resident_peak(), call(), resident_peak()
    return result, None if before is None or after is None else max(after - before, 0)


def in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function where no earlier work has left caches or buffers."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
