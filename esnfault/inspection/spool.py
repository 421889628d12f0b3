"""Samples put aside on disk, so that the search for copies never holds a whole recording."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np


@dataclass
class SpooledTrack:
    file: IO[bytes]
    dtype: np.dtype
    offset: int
    length: int = 0

    def extend(self, values: np.ndarray) -> None:
        self.file.write(np.ascontiguousarray(values, self.dtype).data)
        self.length += len(values)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, part: slice) -> np.ndarray:
        start, end, _ = part.indices(self.length)
        self.file.seek(self.offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read((end - start) * self.dtype.itemsize), self.dtype)


class Spool(ExitStack):
    """One temporary file for each channel. Recordings are written in turn, and read afterwards."""

    def __init__(self) -> None:
        super().__init__()
        self._files: list[IO[bytes]] = []

    def new_tracks(self, like: np.ndarray) -> list[SpooledTrack]:
        while len(self._files) < len(like):
            self._files.append(self.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
        return [SpooledTrack(file, like.dtype, file.tell()) for file in self._files[: len(like)]]
