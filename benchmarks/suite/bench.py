"""What every part is given: the device, the sizes, and the way to time a call."""

from dataclasses import dataclass

import torch

from benchmarks.timing import Call, Timing, take_turns

REPEATS = 3
# Short calls are repeated until they have taken this long.
MIN_SECONDS = 0.25


@dataclass(frozen=True)
class Bench:
    device: torch.device
    quick: bool = False
    optimizer_runs: int = 10

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def size[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def time(self, *calls: Call, repeats: int = REPEATS, warm: bool = False) -> list[Timing]:
        """Time the calls in turn, after a warm-up unless they are `warm` already."""
        return take_turns(calls, self.size(repeats, 1), int(not warm), self.size(MIN_SECONDS, 0))
