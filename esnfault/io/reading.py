"""`read` and `read_blocks`."""

import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from esnfault import checks
from esnfault.errors import EsnfaultError, require
from esnfault.io.channels import Channels, Request
from esnfault.io.clock import count_gaps
from esnfault.io.columns import HEAD, OVERLOAD, SHORTEST_SIGNAL, Column, NoSignalError
from esnfault.io.formats import SUFFIXES, cwru, format_of
from esnfault.io.roles import Role, is_flat
from esnfault.io.speed import Speed
from esnfault.io.stamps import clock_parts, with_one_clock
from esnfault.io.timing import find_clock, settle_rate
from esnfault.limits import MAX_CHANNELS


@dataclass(frozen=True)
class Recording:
    """The sensor channels of one file."""

    samples: np.ndarray  # (channels, time), float32 or float64, in the file's own units
    sample_rate: float | None
    channels: tuple[str, ...]
    units: tuple[str | None, ...]
    rpm: float | None = None
    tacho: np.ndarray | None = None  # (time,)
    gaps: int = 0  # how often the file's time or index column jumps
    speeds: np.ndarray | None = None  # (time,), in r/min, from a speed column; `rpm` is its mean

    @property
    def sensors(self) -> tuple[str, ...]:
        """The channels' names as other files of the same recorder have them."""
        return tuple(map(cwru.without_number, self.channels))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with reading a file into one error that starts with its path."""
    try:
        require(path.exists(), "no such file")
        require(path.is_file(), "is a folder, not a file" if path.is_dir() else "is not a file")
        require(path.stat().st_size, "is empty")
        yield
    except EsnfaultError as error:
        raise type(error)(f"{path}: {error}") from None
    except ModuleNotFoundError as error:
        require(
            error.name != "h5py" or sys.version_info < (3, 15),
            f"{path}: HDF5 and MATLAB 7.3 files need h5py, which the formats extra leaves out "
            "because it has no build for Python 3.15 yet: use Python 3.14, or save the recording "
            "in another format (in MATLAB, with save -v7)",
        )
        raise EsnfaultError(
            f"{path}: this format needs {error.name}, from the extra esnfault[formats]: "
            "run pip install '.[formats]' in esnfault's folder"
        ) from error
    except PermissionError as error:
        raise EsnfaultError(f"{path}: cannot be read: {error.strerror}") from error
    except Exception as error:  # the libraries raise all kinds, some a bare Exception
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        kind = path.suffix[1:].upper()
        raise EsnfaultError(f"{path}: is damaged, cut short or not {kind}: {cause}") from error


def _blocks(path: Path, frames: int | None) -> Generator[list[Column]]:
    name = format_of(path)
    require(name, f"is not in a known format; these are: {' '.join(SUFFIXES)}", NoSignalError)
    module = import_module(f"{__package__}.formats.{name}")
    parts = None
    for block in module.blocks(path, frames) if hasattr(module, "blocks") else [module.load(path)]:
        parts = clock_parts(block) if parts is None else parts
        yield with_one_clock(block, parts)


def _whole(path: Path, first: list[Column], frames: int | None, index: int) -> np.ndarray:
    if len(first[index].values) == first[index].size:
        return first[index].values
    parts = (block[index].values for block in _blocks(path, frames))
    return np.concatenate([part.copy() for part in takewhile(len, parts)])


def _live_among(path: Path, first: list[Column], frames: int | None, among: list[int]) -> list[int]:
    flat = {index for index in among if is_flat(first[index].values)}
    # A sensor may wake up after the first block, and a stream has to know that from the start.
    if frames and len(among) > 1 and any(len(first[index].values) >= frames for index in flat):
        with closing(_blocks(path, frames)) as blocks:
            for block in blocks:
                ends = {i: np.append(first[i].values[0], block[i].values) for i in flat}
                flat = {index for index in flat if is_flat(ends[index])}
                if not flat:
                    break
    return [index for index in among if index not in flat]


def _stack(columns: list[Column]) -> np.ndarray:
    first, last = columns[0], columns[-1]
    matrix = first.matrix
    if len(columns) == 1:
        samples = np.ascontiguousarray(first.values)[None]
    elif matrix is not None and all(
        column.matrix is matrix and column.row == first.row + offset
        for offset, column in enumerate(columns)
    ):
        samples = matrix[first.row : last.row + 1]
    else:
        samples = np.stack([column.values for column in columns])
    is_short = samples.dtype.itemsize <= (4 if samples.dtype.kind == "f" else 2)
    return np.require(samples, np.float32 if is_short else np.float64, ["W", "A", "E"])


def _finite(columns: list[Column], names: Sequence[str], offset: int) -> np.ndarray:
    samples = _stack(columns)
    flat = samples.ravel("K")
    # A sum of squares is the quickest way to clear a file.
    if not np.vdot(flat, flat) < 1e38 and not np.all(np.abs(flat) < OVERLOAD):
        time, row = np.argwhere(~(np.abs(samples.T) < OVERLOAD))[0].tolist()
        value = samples[row, time]
        fault = f"the overload marker {value:.3g}" if np.isfinite(value) else "an infinite value"
        fault = "NaN or a missing value" if np.isnan(value) else fault
        raise EsnfaultError(f"channel {names[row]} has {fault} at sample {offset + time + 1:,}")
    return samples


def _choose(
    channels: Channels, channel: Request | None, tacho: str | int | None, like: Sequence[str] | None
) -> tuple[list[int], int | None]:
    """The sensors and the tacho."""
    marks = [] if tacho is None else channels.requested(tacho)
    require(len(marks) <= 1, f"tacho must be one channel, not {tacho!r}")
    mark = marks[0] if marks else None
    if channel is not None:
        chosen = channels.in_order_of(like or (), channels.requested(channel))
    else:
        chosen = channels.like(like, mark) if like else channels.sensors(mark)
    require(chosen, "`channel` is an empty list")
    require(
        len(chosen) <= MAX_CHANNELS,
        f"has {len(chosen):,} channels, and at most {MAX_CHANNELS} are read; choose with `channel`",
    )
    channels.check_together(chosen + marks)
    return chosen, channels.beside(chosen, Role.TACHO, Role.PULSES) if mark is None else mark


def _recordings(
    path: Path,
    channel: Request | None,
    sample_rate: float | None,
    tacho: str | int | None,
    like: Sequence[str] | None,
    frames: int | None,
) -> Iterator[Recording]:
    given = None if sample_rate is None else checks.positive("sample_rate", sample_rate)
    with blaming(path), closing(_blocks(path, frames)) as blocks:
        first = next(blocks, [])
        if not first or not all(len(column.values) for column in first):
            raise NoSignalError("holds no signal")
        channels = Channels(first, lambda among: _live_among(path, first, frames, among))
        chosen, mark = _choose(channels, channel, tacho, like)
        clock = find_clock(channels, chosen)
        rate = settle_rate(channels, first[chosen[0]], clock, given)
        speed = Speed(channels, chosen, rate, partial(_whole, path, first, frames))
        names = tuple(channels.names[index] for index in chosen)
        units = tuple(first[index].unit for index in chosen)
        offset, last_time = 0, first[clock.at if clock else 0].values[:0]
        for block in chain([first], blocks):
            if not len(block[chosen[0]].values):
                break
            samples = _finite([block[index] for index in chosen], names, offset)
            mean, speeds = speed.during(block, offset, samples.shape[1])
            rpm = mean or first[chosen[0]].rpm
            pulses, gaps = None, 0
            if mark is not None:
                pulses = _finite([block[mark]], [channels.names[mark]], offset)[0]
            if clock is not None:
                gaps = count_gaps(np.concatenate([last_time, block[clock.at].values]))
                last_time = block[clock.at].values[-1:]
            yield Recording(samples, rate, names, units, rpm, pulses, gaps, speeds)
            offset += samples.shape[1]


def holds_signal(path: Path) -> bool:
    """Whether the file starts like a recording. A damaged file raises an error."""
    try:
        start = next(_recordings(path, None, None, None, None, SHORTEST_SIGNAL))
    except NoSignalError:
        return False
    return start.samples.shape[1] >= SHORTEST_SIGNAL


def dead_columns(path: Path) -> list[str]:
    """The columns that could be sensors but start out constant."""
    with blaming(path), closing(_blocks(path, HEAD)) as blocks:
        channels = Channels(next(blocks), list)
    columns = {channels.names[at]: channels.columns[at] for at in channels.having(Role.SENSOR)}
    return [
        name
        for name, column in columns.items()
        if column.size >= SHORTEST_SIGNAL and is_flat(column.values)
    ]


def read(
    path: str | os.PathLike[str],
    channel: Request | None = None,
    sample_rate: float | None = None,
    *,
    tacho: str | int | None = None,
    like: Sequence[str] | None = None,
) -> Recording:
    """Read a recording: all its sensor channels, unless `channel` or `like` says which.

    Args:
        channel: A name, a position from 1, a list of them, or several in one string ("a+b").
        sample_rate: In Hz. It overrides a rate that is only inferred, but not a stated one.
        tacho: The channel with tacho or crank pulses, if neither name nor shape gives it away.
        like: The channels that a model was trained on; their counterparts are read, and
            those in `channel` that bear their names are put in their order.
    """
    (recording,) = _recordings(Path(path), channel, sample_rate, tacho, like, None)
    return recording


def read_blocks(
    path: str | os.PathLike[str],
    channel: Request | None = None,
    sample_rate: float | None = None,
    *,
    tacho: str | int | None = None,
    like: Sequence[str] | None = None,
    frames: int = 2**20,
) -> Iterator[Recording]:
    """What `read` gives, in consecutive blocks of at most `frames` samples.

    WAV, FLAC, TDMS and text tables are never held whole. `rpm` is the mean of each block.
    """
    frames = checks.whole("frames", frames)
    for block in _recordings(Path(path), channel, sample_rate, tacho, like, max(frames, HEAD)):
        for start in range(0, block.samples.shape[1], frames):
            part = slice(start, start + frames)
            yield replace(
                block,
                samples=block.samples[:, part],
                tacho=None if block.tacho is None else block.tacho[part],
                speeds=None if block.speeds is None else block.speeds[part],
                gaps=0 if start else block.gaps,
            )
