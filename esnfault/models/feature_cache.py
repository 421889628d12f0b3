"""Fixed features shared between the jobs of a sweep."""

import contextlib
import os
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock
from safetensors import SafetensorError
from torch import Tensor

from esnfault import checks
from esnfault.devices import clock
from esnfault.files import HEX, remove_parts, replacing
from esnfault.models.hashing import work_key
from esnfault.nn.context import Context
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Signals

SUFFIX = ".features"
# The folder may be the user's, so only files with names like these are ever removed.
ENTRIES = HEX * 16 + SUFFIX
LOCKS = ".esnfault-{}.lock"


class FeatureCache:
    """Keeps `pipeline.transform(signals)` by content; the least recently used go first.

    `seconds_saved` adds up what the hits cost when they were computed, less what they cost now, so
    that a fit's reported time does not depend on which job came first.
    """

    def __init__(self, folder: Path, max_gb: float) -> None:
        self.folder = folder
        self.max_bytes = checks.number("cache.max_gb", max_gb) * 1e9
        self.seconds_saved = 0.0

    def __call__(
        self, pipeline: Pipeline, signals: Signals, context: Context | None = None
    ) -> Tensor:
        started = clock(pipeline.device)
        key = work_key(
            pipeline, signals, pipeline.device.type, *pipeline.read_from(context).values()
        )
        path = self.folder / f"{key}{SUFFIX}"
        self.folder.mkdir(parents=True, exist_ok=True)
        # A job that needs what another is computing waits for it. Locks are shared, to stay few.
        with FileLock(self.folder / LOCKS.format(key[:2])):
            try:
                entry = safetensors.torch.load(path.read_bytes())
                os.utime(path)
            except OSError, SafetensorError:
                entry = self._compute(pipeline, signals, context, path)
        features = entry["features"].to(pipeline.device)
        self.seconds_saved += float(entry["seconds"]) - (clock(pipeline.device) - started)
        return features

    def _compute(
        self, pipeline: Pipeline, signals: Signals, context: Context | None, path: Path
    ) -> dict[str, Tensor]:
        started = clock(pipeline.device)
        features = pipeline.transform(signals, context)
        assert isinstance(features, Tensor)
        entry = {"features": features, "seconds": torch.tensor(clock(pipeline.device) - started)}
        content = safetensors.torch.save(entry) if features.nbytes < self.max_bytes else None
        if content and len(content) <= self.max_bytes:
            with FileLock(self.folder / LOCKS.format("size")), replacing(path) as temporary:
                self._make_room(len(content))
                temporary.write_bytes(content)
        return entry

    def _make_room(self, needed: int) -> None:
        remove_parts(self.folder)
        entries = [(path.stat(), path) for path in self.folder.glob(ENTRIES)]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            needed += status.st_size
            if needed > self.max_bytes:
                # On Windows, an entry that another job is reading cannot go yet.
                with contextlib.suppress(OSError):
                    path.unlink()


def remove_cache(folder: Path) -> None:
    """Remove a cache's files, and its folder if that leaves it empty."""
    with contextlib.suppress(OSError):
        remove_parts(folder)
        for path in [*folder.glob(ENTRIES), *folder.glob(LOCKS.format("*"))]:
            path.unlink()
        folder.rmdir()
