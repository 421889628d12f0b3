"""Side-by-side timing, shared by the benchmarks."""

import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Timing:
    """Seconds taken by repeated calls."""

    median: float
    fastest: float
    slowest: float

    def __str__(self) -> str:
        return f"{self.median:.4g} s ({self.fastest:.4g} to {self.slowest:.4g})"


def measure(call: Callable[[], object], repeats: int = 5, warm_up: int = 1) -> Timing:
    """Time `call`, waiting for the GPU where one is in use."""
    seconds = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    kept = seconds[warm_up:]
    return Timing(statistics.median(kept), min(kept), max(kept))


def machine() -> str:
    """One line on what the figures were measured with."""
    return (
        f"{platform.machine()}, {torch.get_num_threads()} threads, "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )
