"""ASAM's Measurement Data Format."""

import gc
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from asammdf import MDF

from esnfault.io import units
from esnfault.io.clock import rate_of
from esnfault.io.columns import Column, check_complete, check_size

_TIME = 1  # what a master channel counts; others are angle, distance and index


def _open(stream: io.BufferedReader) -> MDF:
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
    with path.open("rb") as stream, _open(stream) as file:
        check_size(sum(g.channel_group.cycles_nr * len(g.channels) for g in file.groups))
        return [column for number in range(len(file.groups)) for column in _group(file, number)]
