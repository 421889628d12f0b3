"""The search for copies: landmarks propose pairs and alignments, and a comparison decides."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import mode
from typing import NamedTuple, Self

import numpy as np

from esnfault.data.copies.candidates import candidates
from esnfault.data.copies.comparison import Place, Track, compare
from esnfault.data.copies.landmarks import FEWEST_SAMPLES, FRAMES, Frame, landmarks

ALIGNMENTS = 4  # tried for each channel, at one ratio of rates
# A steady machine's recordings all look alike, so each is compared with its likeliest few only.
MOST_FAILURES = 2
# Shares of a recording from which it lies within another, and from which the two are the same.
WITHIN, WHOLE = 0.9, 0.99


class Link(NamedTuple):
    """Two recordings that share samples, and the share of each that the other holds.

    The second is the later one, or else a part of the first.
    """

    first: int
    second: int
    shares: tuple[float, float]
    is_faithful: bool

    @property
    def is_copy(self) -> bool:
        """One of the two adds next to nothing to the other."""
        return self.is_faithful and max(self.shares) >= WITHIN

    @property
    def is_whole(self) -> bool:
        return min(self.shares) >= WHOLE


@dataclass(frozen=True)
class Copies:
    links: list[Link]  # as few as join each family
    originals: np.ndarray  # for each recording, the first of its family

    @classmethod
    def none(cls, count: int) -> Self:
        return cls([], np.arange(count))

    @property
    def overlaps(self) -> np.ndarray:
        """Which recordings belong to a family that is not all whole copies."""
        partial = [link.first for link in self.links if not link.is_whole]
        return np.isin(self.originals, self.originals[partial])


def find_copies(
    recordings: Sequence[Iterable[Track]], rates: Sequence[float | None] | None = None
) -> Copies:
    """Recordings are (channels, time) arrays, or lists of tracks. A rate may be unknown."""
    if len(recordings) < 2:
        return Copies.none(len(recordings))
    channels = [list(recording) for recording in recordings]
    tracks, widths = list(chain(*channels)), [len(each) for each in channels]
    owners = np.repeat(np.arange(len(widths)), widths)
    marks = landmarks(_frames(tracks, [rates[owner] if rates else None for owner in owners]))
    families = [[number] for number in range(len(widths))]
    links, failures = [], Counter[int]()
    for (first, second), alignments in candidates(marks, owners):
        if families[first] is families[second]:
            continue
        if min(failures[first], failures[second]) >= MOST_FAILURES:
            continue
        shares, is_faithful = _shared(tracks, alignments, min(widths[first], widths[second]))
        if not any(shares):
            failures.update((first, second))
            continue
        if shares[0] >= WITHIN > shares[1]:
            first, second, shares = second, first, shares[::-1]
        links.append(Link(first, second, shares, is_faithful))
        smaller, larger = sorted((families[first], families[second]), key=len)
        larger.extend(smaller)
        for member in smaller:
            families[member] = larger
    firsts: dict[int, int] = {}
    originals = [firsts.setdefault(family[0], number) for number, family in enumerate(families)]
    return Copies(sorted(links), np.array(originals, int))


def _frames(tracks: Sequence[Track], rates: Sequence[float | None]) -> Iterator[Frame]:
    """Octaves are laid out by the sample, by the second, and by the recording's length.

    The first finds copies whatever rate they state, the second resampled ones, and the third those
    resampled to a rate that they do not state.
    """
    usual = mode([rate for rate in rates if rate] or [1.0])
    lengths = [len(track) for track in tracks]
    # A short recording can lie anywhere in a long one. Otherwise short overlaps lie at the ends.
    throughout = {_sizes(length)[-1] for length in lengths if length >= FEWEST_SAMPLES}
    lengths_differ = len(set(lengths)) > 1
    for number, (track, length) in enumerate(zip(tracks, lengths, strict=True)):
        if length < FEWEST_SAMPLES:
            continue
        stretches = {1.0, _within_octave((rates[number] or usual) / usual)}
        for stretch in stretches:
            sizes = _sizes(length / stretch)
            for size in sizes:
                span = round(size * stretch)
                last = max(length - span, 0)
                hop = span * 3 // 4 if size in throughout or size == sizes[-1] else length
                for start in (*range(0, last, hop), last):
                    yield Frame(track[start : start + span], size, stretch, number, start)
        if lengths_differ and (stretch := _within_octave(length)) not in stretches:
            size = _sizes(length / stretch)[:2][-1]
            span = round(size * stretch)
            for start in {0, max(length - span, 0)}:
                yield Frame(track[start : start + span], size, stretch, number, start)


def _sizes(length: float) -> list[int]:
    return [size for size in FRAMES if size <= max(length, FRAMES[0])]


def _within_octave(ratio: float) -> float:
    """The ratio over a power of two, from 1 to 2. Clocks that barely differ count as one."""
    within = 2 * math.frexp(ratio)[0]
    return within if 1.0001 < within < 1.9998 else 1.0


def _shared(
    tracks: Sequence[Track], alignments: np.ndarray, channels: int
) -> tuple[tuple[float, float], bool]:
    """A link's shares, averaged over the channels that both could have, and its faithfulness."""
    shares, is_faithful, matched, tries = np.zeros(2), True, set[int](), Counter[tuple]()
    for pair in alignments:
        numbers = pair["track"].tolist()
        kind = numbers[0], pair["scale"][0] / pair["scale"][1]
        tries[kind] += 1
        if matched.intersection(numbers) or tries[kind] > ALIGNMENTS:
            continue
        places = [Place(tracks[track], sample, scale) for _, sample, scale, track in pair.tolist()]
        if match := compare(*places):
            shares += [match.steps / (each.last - each.first) / channels for each in places]
            is_faithful &= bool(match.is_faithful)
            matched.update(numbers)
    return (shares.item(0), shares.item(1)), is_faithful
