"""The file from which an interrupted fit goes on."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from esnfault.baselines.job import Job
from esnfault.data.dataset import digest
from esnfault.errors import EsnfaultError
from esnfault.files import replacing
from esnfault.nn.signals import Signals

NAME = "checkpoint.pt"
MIN_PAUSE_SECONDS = 1.0
# The pause is also this many times the last write, so writing takes 2% of a fit at most.
PAUSE_PER_WRITE = 50


class Checkpoint:
    """One job's state between two epochs. The state of any other job is ignored."""

    def __init__(self, folder: Path, job: Job, options: dict[str, Any]) -> None:
        self.path = Path(folder) / NAME
        x = job.x
        data = [x.samples, x.starts, x.lengths] if isinstance(x, Signals) else [x]
        contents = digest(*data, job.labels, job.validation)
        self.identity = f"{job.description} {sorted(options.items())} {contents}"
        self.due = time.monotonic() + MIN_PAUSE_SECONDS

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, KeyError, IndexError, pickle.PickleError) as error:
            raise EsnfaultError(
                f"{self.path}: not a readable checkpoint: delete it to train from the start"
            ) from error
        return state if isinstance(state, dict) and state.get("identity") == self.identity else None

    def write_if_due(self, state: dict[str, Any]) -> None:
        start = time.monotonic()
        if start < self.due:
            return
        with replacing(self.path) as temporary, temporary.open("wb") as file:
            torch.save({**state, "identity": self.identity}, file)
        end = time.monotonic()
        self.due = end + max(MIN_PAUSE_SECONDS, PAUSE_PER_WRITE * (end - start))
