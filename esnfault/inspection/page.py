"""An inspection in words, for the terminal and for its page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from esnfault.data.cycles import cycle_samples
from esnfault.inspection.figures import signal_figure, speed_figure, views_figure
from esnfault.inspection.findings import Findings, Inspection
from esnfault.report.page import write_page
from esnfault.text import aligned, printable, some

MOST_LISTED = 500  # recordings in the page's table

Table = list[Sequence[object]]


def as_text(inspection: Inspection) -> str:
    count = len(inspection.problems)
    heading = f"{count} problem{'s' * (count > 1)}:" if count else "No problems found."
    parts = [
        printable(f"{inspection.path}: {inspection.kind}"),
        aligned(_facts(inspection)),
        *map(aligned, _counts(inspection.recordings)),
        "\n  ".join([heading, *map(printable, inspection.problems)]),
    ]
    return "\n\n".join(parts)


def write_inspection(inspection: Inspection, path: Path) -> None:
    recordings = inspection.recordings
    examples = [each for each in recordings if each.excerpt]
    write_page(
        path,
        "inspection.html",
        inspection=inspection,
        facts=_facts(inspection),
        counts=_counts(recordings),
        listing=_listing(recordings[:MOST_LISTED], inspection.strokes),
        signal=signal_figure(examples),
        speed=speed_figure(recordings[0], inspection.strokes) if len(recordings) == 1 else None,
        views=views_figure(examples),
    )


def _span(values: Iterable[float], form: str = ",.0f") -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(ordered[end], form) for end in (0, -1)))


def _facts(inspection: Inspection) -> Table:
    recordings = inspection.recordings
    channels = dict.fromkeys(
        f"{name} [{unit}]" if unit else name
        for each in recordings
        for name, unit in zip(each.channels, each.units, strict=True)
    )
    widths = _span(len(each.channels) for each in recordings)
    tacho = "; and a tacho" if any(each.has_tacho for each in recordings) else ""
    names = f", named {some(channels, 16 if len(recordings) == 1 else 6)}"
    names = "" if all(map(str.isdecimal, channels)) else names
    rates = dict.fromkeys(map(_rate, recordings))
    return [
        *([("recordings", f"{len(recordings):,}")] if len(recordings) > 1 else []),
        ("channels", f"{widths}{names}{tacho}"),
        ("sample rate", some(rates)),
        ("length", _length(recordings)),
        ("cycle", _cycle(recordings, inspection.strokes)),
    ]


def _rate(recording: Findings) -> str:
    return f"{recording.sample_rate:g} Hz" if recording.sample_rate else "not stated"


def _length(recordings: Sequence[Findings]) -> str:
    seconds = [each.length / each.sample_rate for each in recordings if each.sample_rate]
    duration = f" ({_span(seconds, '.4g')} s)" if seconds else ""
    return f"{_span(each.length for each in recordings)} samples{duration}"


def _cycle(recordings: Sequence[Findings], strokes: int) -> str:
    periods: dict[str, list[float]] = defaultdict(list)
    speeds: dict[str, list[float]] = defaultdict(list)
    for each in recordings:
        if each.cycles:
            lengths = np.diff(each.cycles.marks)
            is_steady = lengths.std() < 0.02 * lengths.mean()
            ends = np.array([lengths.mean()] if is_steady else [lengths.min(), lengths.max()])
            periods[each.cycles.origin].extend(ends)
            if each.sample_rate:
                speeds[each.cycles.origin].extend(
                    cycle_samples(1, each.sample_rate, strokes) / ends
                )
    parts = [
        f"{_span(lengths)} samples, "
        + (
            f"or {_span(speeds[origin], '.0f')} r/min at {strokes} strokes, "
            if speeds[origin]
            else ""
        )
        + origin
        for origin, lengths in periods.items()
    ]
    return "; ".join(parts) or "no tacho, stated speed or clear period"


def _counts(recordings: Sequence[Findings]) -> list[Table]:
    tables: list[Table] = []
    for title, field in (
        ("class", "label"),
        ("condition", "condition"),
        ("load", "load"),
        ("split", "split"),
    ):
        counts = Counter(getattr(each.entry, field) or "" for each in recordings)
        if any(counts):
            rows = [(name or "(none)", count) for name, count in sorted(counts.items())]
            tables.append([(title, "recordings"), *rows])
    return tables


def _listing(recordings: Sequence[Findings], strokes: int) -> Table:
    return [
        ("recording", "class", "sample rate", "length", "cycle"),
        *(
            (
                each.name,
                each.entry.label,
                _rate(each),
                _length([each]),
                _cycle([each], strokes) if each.cycles else "",
            )
            for each in recordings
        ),
    ]
