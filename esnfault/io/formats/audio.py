"""WAV and FLAC. Whole numbers are scaled so that full scale is 1."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import soundfile

from esnfault.io.columns import Column, check_complete, check_size

_UNKNOWN_SIZE = 0x7FFF0000  # and above: what a program that writes to a pipe puts in the header


def _promised_frames(file: soundfile.SoundFile) -> int:
    """libsndfile reads what there is of a short WAV file, and only logs what was promised."""
    log = file.extra_info
    sizes = re.search(r"^data : (\d+) \(should be", log, re.MULTILINE)
    frame = re.search(r"Block Align +: ([1-9]\d*)", log)
    if sizes and frame and int(sizes[1]) < _UNKNOWN_SIZE:
        return int(sizes[1]) // int(frame[1])
    count = re.search(r"^ +Frames +: (\d+)", log, re.MULTILINE)
    return int(count[1]) if count else file.frames


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
        check_complete(file.frames, _promised_frames(file))
        frames = min(frames or file.frames, file.frames)
        check_size(frames * file.channels)
        dtype = "float64" if file.subtype in ("PCM_32", "DOUBLE") else "float32"
        rate, found = float(file.samplerate), 0
        while found < file.frames and (matrix := file.read(frames, dtype, always_2d=True).T).size:
            found += matrix.shape[1]
            yield [
                Column("", values, rate=rate, is_audio=True, matrix=matrix, row=row)
                for row, values in enumerate(matrix)
            ]
        check_complete(found, file.frames)
