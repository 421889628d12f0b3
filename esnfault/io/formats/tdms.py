"""National Instruments' TDMS."""

import logging
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from nptdms.scaling import get_scaling

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.columns import Column, NoSignalError, check_size
from esnfault.io.formats.notes import Notes, Place
from esnfault.io.names import split_unit

# It warns of damaged files and of scales that it skips; both are dealt with here.
log_manager.set_level(logging.ERROR)

_LEAD_IN = 28  # bytes before each segment
_INTERLEAVED, _BIG_ENDIAN, _DAQMX = 1 << 5, 1 << 6, 1 << 7  # flags in a lead-in
_STILL_OPEN = 2**64 - 1  # stands for a segment's length until the writer closes it

Holders = dict[Place, dict[str, Any]]  # the properties of the file, its groups and its channels


def _was_left_open(stream: BinaryIO) -> bool:
    stream.seek(0)
    while len(lead_in := stream.read(_LEAD_IN)) == _LEAD_IN:
        (length,) = struct.unpack_from(">Q" if lead_in[4] & _BIG_ENDIAN else "<Q", lead_in, 12)
        if length == _STILL_OPEN:
            return True
        stream.seek(length, 1)
    return False


def _lengths(file: TdmsFile, stream: BinaryIO, channels: list[TdmsChannel]) -> list[int]:
    """Where a writer stopped within a chunk, all channels end with the one that got least of it."""
    last = file.file_status.channel_statuses or {}
    require(
        not (last or file.file_status.incomplete_final_segment) or _was_left_open(stream),
        "is cut short: its last segment holds fewer points than it promises",
    )
    shares = [s.read_length / s.expected_length for s in last.values() if s.expected_length]
    beyond = {
        path: status.read_length - round(min(shares, default=1) * status.expected_length)
        for path, status in last.items()
    }
    return [len(channel) - beyond.get(channel.path, 0) for channel in channels]


def _chunks(file: TdmsFile, channel: TdmsChannel) -> Iterator[tuple[int, int]]:
    """The position and number of the values in each chunk that holds the channel."""
    for segment in file._reader._segments:
        objects = [each for each in segment.ordered_objects if each.has_data]
        starts = np.cumsum([0, *(each.data_size for each in objects)]).tolist()
        for each, start in zip(objects, starts, strict=False):
            for chunk in range(segment.num_chunks if each.path == channel.path else 0):
                yield segment.data_position + chunk * starts[-1] + start, each.number_values


def _slices(
    file: TdmsFile, stream: BinaryIO, channel: TdmsChannel, is_scaled: bool, frames: int
) -> Iterator[np.ndarray]:
    """npTDMS reads all of a chunk to give a part of it, and one chunk can be the whole channel."""
    segments = file._reader._segments
    is_long = any(each.number_values > frames for s in segments for each in s.ordered_objects)
    is_plain = not any(s.toc_mask & (_INTERLEAVED | _BIG_ENDIAN | _DAQMX) for s in segments)
    if not is_long:
        yield from (channel[at : at + frames] for at in range(0, len(channel), frames))
    elif is_scaled or not is_plain or channel.dtype.kind == "M":
        yield from (chunk[:] for chunk in channel.data_chunks())
    else:
        for position, count in _chunks(file, channel):
            for at in range(0, count, frames):
                stream.seek(position + at * channel.dtype.itemsize)
                yield np.fromfile(stream, channel.dtype, min(frames, count - at))


def _evenly(parts: Iterator[np.ndarray], length: int, frames: int) -> Iterator[np.ndarray]:
    """The first `length` values in parts of `frames`, and then empty parts without end."""
    held = [next(parts)]
    while True:
        count, size = min(frames, length), sum(map(len, held))
        while size < count:
            held.append(next(parts))
            size += len(held[-1])
        filled = [part for part in held if len(part)] or held
        values = filled[0] if len(filled) == 1 else np.concatenate(filled)
        held, length = [values[count:]], length - count
        yield values[:count]


def _holders(file: TdmsFile) -> Holders:
    holders: Holders = {(): file.properties}
    for group in file.groups():
        holders[group.name,] = group.properties
        holders |= {(group.name, channel.name): channel.properties for channel in group.channels()}
    return holders


def _scale(holders: Holders, place: Place) -> dict[str, Any] | None:
    """The nearest properties that say that the values have yet to be scaled."""
    for properties in (holders[place[:depth]] for depth in (2, 1, 0)):
        count = properties.get("NI_Number_Of_Scales", any("NI_Scale[" in key for key in properties))
        if int(count) and properties.get("NI_Scaling_Status") != "scaled":
            return properties
    return None


def _fault(scale: dict[str, Any] | None) -> str | None:
    if scale is None or get_scaling(scale, {}, {}):
        return None
    kinds = ", ".join(str(value) for key, value in scale.items() if key.endswith("_Scale_Type"))
    return f"has a scale that cannot be applied ({kinds}); export it with its scale applied"


def _place(channel: TdmsChannel) -> Place:
    return channel.group_name, channel.name


def _is_spectrum(channel: TdmsChannel, notes: Notes) -> bool:
    is_named = str(channel.properties.get("wf_xname", "")).lower().startswith("freq")
    return is_named or notes.is_spectrum(_place(channel)) or channel.dtype.kind == "c"


def _column(
    channel: TdmsChannel, notes: Notes, fault: str | None, length: int, values: np.ndarray
) -> Column:
    name, unit = split_unit(channel.name)
    unit = units.stated(channel.properties.get("unit_string")) or unit
    if values.dtype.kind == "M":
        name, unit, values = "time", "us", values.astype("datetime64[us]").astype(np.int64)
    rate, rpm = (notes.nearest(kind, _place(channel)) for kind in ("rate", "rpm"))
    return Column(name, values, unit, rate, rpm, channel.group_name, length, fault=fault)


def blocks(path: Path, frames: int | None) -> Iterator[list[Column]]:
    with path.open("rb") as stream:
        check_size(0 if frames else path.stat().st_size // 8)
        file = TdmsFile.open(stream) if frames else TdmsFile.read(stream)
        holders = _holders(file)
        notes = Notes(
            [((*at, key), np.asarray(v)) for at, own in holders.items() for key, v in own.items()],
            [place for place in holders if len(place) == 2],
        )
        found = [channel for group in file.groups() for channel in group.channels() if len(channel)]
        channels = [c for c in found if c.dtype.kind in "biufM" and not _is_spectrum(c, notes)]
        lengths = _lengths(file, stream, channels)
        if not any(lengths):
            is_spectrum = any(_is_spectrum(channel, notes) for channel in found)
            raise NoSignalError(f"holds {'a spectrum, and ' * is_spectrum}no time signal")
        step, sources = frames or max(lengths), []
        for channel, length in zip(channels, lengths, strict=True):
            scale = _scale(holders, _place(channel))
            parts = _slices(file, stream, channel, bool(scale), step) if frames else [channel[:]]
            column = partial(_column, channel, notes, _fault(scale), length)
            sources.append(map(column, _evenly(iter(parts), length, step)))
        for _ in range(0, max(lengths), step):
            yield [next(source) for source in sources]
