"""Reading every recording of a data set, all with the same sensors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from esnfault.data.catalog import Entry
from esnfault.errors import EsnfaultError
from esnfault.io import Recording, read
from esnfault.io.names import are_neighbours
from esnfault.progress import progress

Listed = Sequence[tuple[Entry, Recording]]
"""Recordings, each with its line of the data set's listing."""


def read_entries(
    entries: Sequence[Entry], like: Sequence[str] | None = None
) -> tuple[list[tuple[Entry, Recording]], list[str]]:
    """Every recording that can be read, all with the same sensors, and every problem met.

    The sensors are `like`, or else those that most of the files have.
    """
    problems: list[str] = []

    def attempt(entry: Entry, names: Sequence[str] | None) -> list[tuple[Entry, Recording]]:
        try:
            recording = read(
                entry.path, entry.channel, entry.sample_rate, tacho=entry.tacho, like=names
            )
        except EsnfaultError as error:
            problems.append(str(error))
            return []
        return [(entry, replace(recording, rpm=entry.rpm or recording.rpm))]

    found = [pair for entry in progress("Reading", entries) for pair in attempt(entry, like)]
    if not found:
        return [], problems
    usual = like or usual_sensors([each for _, each in found])
    count = len(usual)
    matched = []
    for entry, recording in found:
        names = recording.sensors
        is_settled = names == usual or (
            len(names) == count == 1 and not are_neighbours(*names, *usual)
        )
        is_reordered = names != usual and sorted(names) == sorted(usual)
        if like is None and (is_reordered or (entry.channel is None and not is_settled)):
            matched += attempt(entry, usual)
        elif len(recording.channels) == count:
            matched.append((entry, recording))
        else:
            problems.append(f"{entry.path}: has {len(recording.channels)} channels, not {count}")
    return matched, problems


def usual_sensors(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The commonest names among the recordings with the commonest number of channels."""
    names = Counter(each.sensors for each in recordings)
    counts = Counter(len(each.channels) for each in recordings)
    return max(names, key=lambda channels: (counts[len(channels)], names[channels]))
