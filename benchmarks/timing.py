"""Side-by-side timing, shared by the benchmarks."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from threadpoolctl import threadpool_limits

Call = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """Seconds taken by repeated calls."""

    median: float
    fastest: float
    slowest: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> Self:
        return cls(statistics.median(seconds), min(seconds), max(seconds))

    def __truediv__(self, count: float) -> Self:
        return type(self)(self.median / count, self.fastest / count, self.slowest / count)

    def __str__(self) -> str:
        return f"{self.median:.4g} s ({self.fastest:.4g} to {self.slowest:.4g})"


def wall_clock() -> float:
    """Seconds, read once the GPU, where one is in use, has finished its queued work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def take_turns(
    calls: Sequence[Call],
    repeats: int,
    warm_up: int = 1,
    min_seconds: float = 0,
    clock: Callable[[], float] = wall_clock,
) -> list[Timing]:
    """Time the calls in turn, so that any drift in the machine's load falls on all of them.

    Turns go on past `repeats` until they have taken `min_seconds`.
    """
    for call in list(calls) * warm_up:
        call()
    seconds: list[list[float]] = [[] for _ in calls]
    end = clock() + min_seconds
    while len(seconds[0]) < repeats or clock() < end:
        for call, taken in zip(calls, seconds, strict=True):
            start = clock()
            call()
            taken.append(clock() - start)
    return [Timing.of(taken) for taken in seconds]


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Give torch, and each BLAS and OpenMP library loaded so far, this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def machine() -> str:
    """One line on what the figures were measured with."""
    return (
        f"{cpu_name()}, {torch.get_num_threads()} threads, "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
