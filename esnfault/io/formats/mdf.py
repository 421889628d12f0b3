"""ASAM's Measurement Data Format."""

import gc
import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from asammdf import MDF

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.clock import rate_of
from esnfault.io.columns import Column, check_complete, check_size

_TIME = 1  # what a master channel counts; others are angle, distance and index
_LEFT_TO_DO = slice(60, 62)  # the flags of a file that was never closed
# With these flags, asammdf loops for ever on a list of data blocks that leads to another.
_LAST_BLOCKS = 0x14
_CHAINED_LIST = re.compile(rb"##DL\0{4}.{16}(?!\0{8})", re.DOTALL)


def _finishable(stream: io.BufferedReader) -> io.BufferedIOBase:
    """asammdf finishes a file that was never closed by writing to it, so it is given a copy."""
    start = stream.peek(64)
    if not (start.startswith(b"UnFinMF") or (start[8:9] == b"4" and any(start[_LEFT_TO_DO]))):
        return stream
    content = stream.read()
    is_chained = content[_LEFT_TO_DO.start] & _LAST_BLOCKS and _CHAINED_LIST.search(content)
    require(
        content[8:12] >= b"4.10" and not is_chained,
        "was never closed, and its length is unknown; repair it with the logger's software",
    )
    return io.BytesIO(content)


def _open(stream: io.BufferedIOBase) -> MDF:
    """What asammdf leaves half built of a damaged file prints a traceback when it is collected."""
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        try:
            return MDF(stream)
        except Exception as error:
            cause = str(error)
        gc.collect()
        raise ValueError(cause)
    finally:
        sys.unraisablehook = hook


def _group(file: MDF, number: int) -> Iterator[Column]:
    group, master = file.groups[number], file.masters_db.get(number)
    wanted = [(None, number, index) for index in range(len(group.channels)) if index != master]
    if not wanted or not group.channel_group.cycles_nr:
        return
    signals = file.select(wanted, copy_master=False)
    times, parent, rate = signals[0].timestamps, f"group {number + 1}", None
    check_complete(len(times), group.channel_group.cycles_nr)
    if master is not None and getattr(group.channels[master], "sync_type", _TIME) == _TIME:
        rate = rate_of(times, 1)
        yield Column("time", times, "s", parent=parent)
    for signal in signals:
        values = signal.samples
        if values.ndim == 1 and values.dtype.kind in "biuf":
            if signal.invalidation_bits is not None:
                values = np.where(signal.invalidation_bits, np.nan, values)
            yield Column(signal.name, values, units.stated(signal.unit), rate, parent=parent)


def load(path: Path) -> list[Column]:
    with path.open("rb") as stream, _open(_finishable(stream)) as file:
        check_size(sum(g.channel_group.cycles_nr * len(g.channels) for g in file.groups))
        return [column for number in range(len(file.groups)) for column in _group(file, number)]
