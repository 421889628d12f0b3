"""WAV and FLAC. Whole numbers are scaled so that full scale is 1."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from esnfault.io.columns import Column, check_complete, check_size

_UNKNOWN_SIZE = 0x7FFF0000  # and above: what a program that writes to a pipe puts in the header
_UNKNOWN_FRAMES = 2**62  # and above: what libsndfile reports of a FLAC that was written so


def _promised_frames(file: soundfile.SoundFile) -> int:
    """libsndfile reads what there is of a short WAV file, and only logs what was promised."""
    log = file.extra_info
    sizes = re.search(r"^data : (\d+) \(should be", log, re.MULTILINE)
    frame = re.search(r"Block Align +: ([1-9]\d*)", log)
    if sizes and frame and int(sizes[1]) < _UNKNOWN_SIZE:
        return int(sizes[1]) // int(frame[1])
    count = re.search(r"^ +Frames +: (\d+)", log, re.MULTILINE)
    return int(count[1]) if count else file.frames


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """soundfile seeks after each read, which fails at the end of a FLAC of unknown length."""
        return False


def _open(path: Path) -> _Stream:
    """A recorder that never closed its WAV file left its sizes at zero; a view fills them in."""
    file = _Stream(os.fsencode(path) if os.name == "posix" else path)
    if file.frames:
        return file
    with path.open("rb") as stream:
        view = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
    size, data = int.from_bytes(view[4:8], "little"), view.find(b"data\0\0\0\0") + 4
    if view[:4] != b"RIFF" or data < 4 or size > data + 4:
        return file
    file.close()
    for at in (4, data):
        view[at : at + 4] = min(len(view) - at - 4, 2**32 - 1).to_bytes(4, "little")
    return _Stream(view)


def _matrices(file: _Stream, frames: int | None) -> Iterator[np.ndarray]:
    """Each (time, channels); one in all, unless `frames` is given."""
    dtype = "float64" if file.subtype in ("PCM_32", "DOUBLE") else "float32"
    is_known = file.frames < _UNKNOWN_FRAMES
    step = min(frames or (file.frames if is_known else 2**20), file.frames)
    held, found = [], 0
    check_size(step * file.channels)
    while found < file.frames and (matrix := file.read(step, dtype, always_2d=True)).size:
        found += len(matrix)
        if frames or is_known:
            yield matrix
        else:
            check_size(found * file.channels)
            held.append(matrix)
    check_complete(found, file.frames if is_known else 0)
    if held:
        yield np.concatenate(held)


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with _open(path) as file:
        check_complete(file.frames, _promised_frames(file))
        for matrix in map(np.transpose, _matrices(file, frames)):
            yield [
                Column(
                    "", values, rate=float(file.samplerate), is_audio=True, matrix=matrix, row=row
                )
                for row, values in enumerate(matrix)
            ]
