"""What a file or data set holds and what is wrong with it, as plain data."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from esnfault.data.catalog import Entry
from esnfault.data.copies import Copies, find_copies
from esnfault.data.measurement import Meter, Profile, check_together
from esnfault.data.preprocessing import RATE_TOLERANCE
from esnfault.errors import EsnfaultError, raise_together
from esnfault.inspection.cycles import Cycles, Excerpt, find_cycles, take_excerpt
from esnfault.inspection.sources import Source, constant_columns, find_sources
from esnfault.inspection.spool import Spool, SpooledTrack
from esnfault.io import Recording
from esnfault.progress import progress
from esnfault.text import some

MOST_EXAMPLES = 12
MOST_ESTIMATES = 50  # in a larger set, only the examples have their period estimated
UNREAD = "channel {} is constant, so it is not read: a dead sensor, unless it is a setting"


@dataclass(frozen=True)
class Findings:
    """One recording. Its cycles are those of its first block."""

    name: str
    entry: Entry
    channels: tuple[str, ...]
    units: tuple[str | None, ...]
    sample_rate: float | None
    length: int
    has_tacho: bool
    cycles: Cycles | None
    problems: list[str]
    excerpt: Excerpt | None  # for the first recording of each class


@dataclass(frozen=True)
class Inspection:
    path: Path
    kind: str
    strokes: int
    recordings: list[Findings]
    unreadable: list[str]
    problems: list[str]  # all of them, the unreadable files included


def inspect_path(
    path: Path,
    *,
    channel: str | None = None,
    sample_rate: float | None = None,
    rpm: float | None = None,
    strokes: int = 4,
    pulses: float | None = None,
) -> Inspection:
    """Read every recording, one block at a time. Raises only if not one can be read."""
    kind, sources = find_sources(path, channel, sample_rate)
    recordings, profiles, unreadable = [], [], []
    shown: set[str] = set()
    spooled: list[list[SpooledTrack]] = []
    with Spool() as spool:
        for source in progress("Inspecting", sources):
            family = source.entry.label or source.name
            is_example = family not in shown and len(shown) < MOST_EXAMPLES
            may_estimate = source.is_file and (is_example or len(sources) <= MOST_ESTIMATES)
            try:
                first, profile, tracks = _scan(
                    source, spool if len(sources) > 1 else None, sample_rate, rpm
                )
                dead = [name for name in constant_columns(source) if name not in first.channels]
            except EsnfaultError as error:
                unreadable.append(str(error))
                continue
            cycles, problems = find_cycles(
                first, source.entry.rpm or rpm, strokes, pulses, may_estimate
            )
            recordings.append(
                Findings(
                    source.name,
                    source.entry,
                    first.channels,
                    first.units,
                    first.sample_rate,
                    profile.length,
                    first.tacho is not None,
                    cycles,
                    [*map(UNREAD.format, dead), *problems],
                    take_excerpt(first, cycles) if is_example else None,
                )
            )
            spooled.append(tracks)
            profiles.append(profile)
            if is_example:
                shown.add(family)
        copies = find_copies(spooled, [each.sample_rate for each in recordings])
    if not recordings:
        raise_together(unreadable)
    problems = [
        *unreadable,
        *_rate_problems(recordings),
        *_odd_ones_out(recordings, "channels", _channel_names),
        *_odd_ones_out(recordings, "units", _declared_units),
        *_copies(recordings, copies),
    ]
    for each, findings in zip(recordings, check_together(profiles), strict=True):
        problems += [f"{each.name}: {problem}" for problem in each.problems]
        problems += [finding.about(each.name) for finding in findings]
    return Inspection(path, kind, strokes, recordings, unreadable, problems)


def _scan(
    source: Source, spool: Spool | None, sample_rate: float | None, rpm: float | None
) -> tuple[Recording, Profile, list[SpooledTrack]]:
    """The first block, and the profile and the tracks of the whole."""
    blocks = source.blocks()
    first = next(blocks)
    first = replace(first, sample_rate=first.sample_rate or sample_rate)
    meter = Meter(first, source.entry.rpm or rpm)
    tracks = spool.new_tracks(first.samples) if spool else []
    for block in meter.passing(itertools.chain([first], blocks)):
        for track, values in zip(tracks, block.samples, strict=False):
            track.extend(values)
    return first, meter.profile(), tracks


def _rate_problems(recordings: Sequence[Findings]) -> list[str]:
    names: dict[float, str] = {}
    lowest = 0.0
    for rate in sorted({each.sample_rate or 0 for each in recordings}):
        lowest = rate if rate > lowest * (1 + RATE_TOLERANCE) else lowest
        names[rate] = f"{lowest:g} Hz" if rate else "no stated rate"

    def rate_of(recording: Findings) -> str:
        return names[recording.sample_rate or 0]

    by_class: dict[str, set[str]] = defaultdict(set)
    for each in recordings:
        by_class[each.entry.label].add(rate_of(each))
    usual = Counter(map(rate_of, recordings)).most_common(1)[0][0]
    apart = [label for label, rates in by_class.items() if usual not in rates]
    rest = [each for each in recordings if each.entry.label not in apart]
    return [
        f"class {label} has {some(sorted(by_class[label]))}, where most recordings have {usual}: "
        "unless all are brought to one rate, the rate gives the class away"
        for label in apart
    ] + _odd_ones_out(rest, "sample rate", rate_of)


def _channel_names(recording: Findings) -> str:
    """A lone channel's name does not count: many instruments name it after the file."""
    return some(sorted(recording.channels), 128) if len(recording.channels) > 1 else "one channel"


def _declared_units(recording: Findings) -> str:
    return some(sorted(set(filter(None, recording.units))))


def _odd_ones_out(
    recordings: Sequence[Findings], subject: str, describe: Callable[[Findings], str]
) -> list[str]:
    names = defaultdict(list)
    for each in recordings:
        if description := describe(each):
            names[description].append(each.name)
    usual = max(names, key=lambda description: len(names[description]), default="")
    return [
        f"{some(odd)}: different {subject}: {description}, where most have {usual}"
        for description, odd in names.items()
        if description != usual
    ]


def _copies(recordings: Sequence[Findings], copies: Copies) -> Iterator[str]:
    for link in copies.links:
        original, copy = recordings[link.first], recordings[link.second]
        relation = "is a copy of" if link.is_copy else "shares samples with"
        clashes = [
            f", but its {field} is {own}, not {other}"
            for field in ("label", "split")
            if (own := getattr(copy.entry, field)) != (other := getattr(original.entry, field))
        ]
        yield f"{copy.name}: {relation} {original.name}{''.join(clashes)}"
