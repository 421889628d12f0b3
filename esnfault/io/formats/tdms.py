"""National Instruments' TDMS."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from nptdms.tdms_segment import TdmsSegmentObject

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.columns import Column, NoSignalError, check_size
from esnfault.io.formats.arrays import Notes
from esnfault.io.names import split_unit

# It warns that it will read a damaged file in part, which is refused here.
log_manager.set_level(logging.ERROR)


class _MappedChunk(TdmsSegmentObject):
    __slots__ = ()

    def read_values(self, file: BinaryIO, number_values: int, endianness: str) -> np.ndarray:
        dtype = np.dtype(self.data_type.nptype).newbyteorder(endianness)
        return np.memmap(file, dtype, "r", file.tell(), (number_values,))


def _map_long_chunks(file: TdmsFile, frames: int) -> None:
    """npTDMS reads all of a chunk to give a part of it, and one chunk can be the whole channel."""
    for segment in file._reader._segments:
        for chunk in segment.ordered_objects:
            is_long = type(chunk) is TdmsSegmentObject and chunk.number_values > frames
            if is_long and chunk.data_type.nptype is not None:
                chunk.__class__ = _MappedChunk


def _is_spectrum(channel: TdmsChannel) -> bool:
    axis = str(channel.properties.get("wf_xunit_string", ""))
    name = str(channel.properties.get("wf_xname", ""))
    is_over_frequency = units.quantity(axis) == "frequency" or name.lower().startswith("freq")
    return is_over_frequency or channel.dtype.kind == "c"


def _notes(file: TdmsFile) -> Notes:
    holders: dict[tuple[str, ...], dict[str, object]] = {(): file.properties}
    for group in file.groups():
        holders[group.name,] = group.properties
        holders |= {(group.name, channel.name): channel.properties for channel in group.channels()}
    notes = [
        ((*place, key), np.asarray(value))
        for place, properties in holders.items()
        for key, value in properties.items()
    ]
    return Notes(notes, [place for place in holders if len(place) == 2])


def _column(channel: TdmsChannel, notes: Notes, values: np.ndarray) -> Column:
    place = (channel.group_name, channel.name)
    name, unit = split_unit(channel.name)
    unit = units.stated(channel.properties.get("unit_string")) or unit
    if values.dtype.kind == "M":
        name, unit, values = "time", "us", values.astype("datetime64[us]").astype(np.int64)
    rate, rpm = notes.nearest("rate", place), notes.nearest("rpm", place)
    return Column(name, values, unit, rate, rpm, channel.group_name, len(channel))


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with path.open("rb") as stream:
        if frames:
            file = TdmsFile.open(stream)
            _map_long_chunks(file, frames)
        else:
            check_size(path.stat().st_size // 8)
            file = TdmsFile.read(stream)
        status = file.file_status
        require(
            not status.incomplete_final_segment and not status.channel_statuses,
            "is cut short: its last segment holds fewer points than it promises",
        )
        found = [channel for group in file.groups() for channel in group.channels() if len(channel)]
        channels = [c for c in found if c.dtype.kind in "biufM" and not _is_spectrum(c)]
        if not channels:
            is_spectrum = any(map(_is_spectrum, found))
            raise NoSignalError(f"holds {'a spectrum, and ' * is_spectrum}no time signal")
        longest, notes = max(map(len, channels)), _notes(file)
        frames = frames or longest
        for start in range(0, longest, frames):
            yield [_column(c, notes, c[start : start + frames]) for c in channels]
