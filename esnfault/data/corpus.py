"""Reading every recording of a data set, and finding those that are copies of one another."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from esnfault.data.catalog import Entry
from esnfault.data.readers import Recording, read
from esnfault.errors import EsnfaultError
from esnfault.progress import progress

SKETCH_POINTS = 256
# A copy in another unit, or rounded by a text export, still correlates this well.
COPY_CORRELATION = 0.99999

Fingerprint = tuple[int, np.ndarray]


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
            problems.append(str(error).replace("--channel", "data.channel"))
            return []
        return [(entry, replace(recording, rpm=entry.rpm or recording.rpm))]

    found = [pair for entry in progress("Reading", entries) for pair in attempt(entry, like)]
    if not found:
        return [], problems
    usual = like or usual_channels([each for _, each in found])
    count = len(usual)
    matched = []
    for entry, recording in found:
        is_settled = recording.channels == usual or len(recording.channels) == count == 1
        if entry.channel is None and like is None and not is_settled:
            matched += attempt(entry, usual)
        elif len(recording.channels) == count:
            matched.append((entry, recording))
        else:
            problems.append(f"{entry.path}: has {len(recording.channels)} channels, not {count}")
    return matched, problems


def usual_channels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The commonest names among the recordings with the commonest number of channels."""
    names = Counter(each.channels for each in recordings)
    counts = Counter(len(each.channels) for each in recordings)
    return max(names, key=lambda channels: (counts[len(channels)], names[channels]))


def fingerprint(samples: np.ndarray) -> Fingerprint:
    """A (channels, time) recording's length, and a sketch of it that ignores unit and offset."""
    length = samples.shape[1]
    # Uneven steps, so that a periodic signal is not always sampled at one phase.
    places = (np.linspace(0, 1, SKETCH_POINTS) ** 1.1 * (length - 1)).astype(int)
    sketch = samples[0, places].astype(np.float64)
    sketch -= sketch.mean()
    return length, sketch / (np.linalg.norm(sketch) or 1)


def originals(fingerprints: Sequence[Fingerprint]) -> list[int]:
    """For each recording, the position of the first one that it is a copy of, or its own."""
    first = list(range(len(fingerprints)))
    by_length = defaultdict(list)
    for position, (length, _) in enumerate(fingerprints):
        by_length[length].append(position)
    direction = np.random.default_rng(0).standard_normal((SKETCH_POINTS, 4)) / SKETCH_POINTS**0.5
    reach = 0.5 * (2 * (1 - COPY_CORRELATION)) ** 0.5
    for positions in by_length.values():
        sketches = np.stack([fingerprints[position][1] for position in positions])
        # Copies lie close along any direction, so only near neighbours need comparing in full.
        shadows = sketches @ direction
        order = np.argsort(shadows[:, 0])
        line = shadows[order, 0]
        starts, ends = np.searchsorted(line, [line - reach, line + reach])
        for own, start, end in zip(order, starts, ends, strict=True):
            near = order[start:end]
            near = near[np.abs(shadows[near] - shadows[own]).max(1) <= reach]
            copies = near[sketches[near] @ sketches[own] >= COPY_CORRELATION]
            first[positions[own]] = positions[copies.min(initial=own)]
    return first
