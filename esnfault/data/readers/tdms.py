"""National Instruments' TDMS."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from esnfault.data.readers import units
from esnfault.data.readers.arrays import Notes
from esnfault.data.readers.columns import Column, NoSignalError, check_size
from esnfault.data.readers.names import split_unit
from esnfault.errors import require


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
        file = TdmsFile.open(stream)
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
        check_size(sum(min(frames, len(channel)) for channel in channels))
        for start in range(0, longest, frames):
            yield [_column(c, notes, c[start : start + frames]) for c in channels]
