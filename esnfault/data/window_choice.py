"""Choosing one rate and one way of cutting for a set of recordings."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from esnfault import limits
from esnfault.data.catalog import Entry
from esnfault.data.cycles import marks_from_tacho
from esnfault.data.cycles.sources import SOURCES, best_source
from esnfault.data.preprocessing import FARTHEST_SPEED, RATE_TOLERANCE, Preprocessing
from esnfault.data.same_sensors import Listed, usual_sensors
from esnfault.data.settings import DataSettings
from esnfault.errors import concerning, require
from esnfault.io import Recording
from esnfault.text import some

DEFAULT_WINDOW_SECONDS = 0.08
SHORTEST_DEFAULT_WINDOW = 2048
# A long window holds this many revolutions of a slow shaft, if that takes at most 8 times as long.
FEWEST_TURNS, LONGEST_STRETCH = 8, 8
# It shrinks until each class has this many windows, and each recording but a stub has one.
WINDOWS_PER_CLASS = 8
SHORTEST_RECORDING = 256
# If no more than this share of the files has the lowest rate, they are more likely a mistake.
FEW_FILES = 0.25


def plan_preprocessing(listed: Listed, settings: DataSettings) -> Preprocessing:
    recordings = [recording for _, recording in listed]
    units = zip(*(recording.units for recording in recordings), strict=True)
    plan = Preprocessing(
        channels=_sensors(recordings),
        units=tuple(next(filter(None, declared), None) for declared in units),
        strokes=settings.strokes,
        tacho=next((entry.tacho for entry, _ in listed if entry.tacho), None),
        pulses=settings.pulses,
        missing_teeth=settings.missing_teeth,
    )
    plan = _with_rate(plan, listed, settings.sample_rate)
    source = None if settings.window else _cycle_source(listed, settings)
    window = settings.window
    if long := _long_window(listed, plan.sample_rate, settings):
        window, plan = long, replace(plan, shortest=min(SHORTEST_RECORDING, long))
    if source is None:
        return replace(plan, window=window or _default_window(recordings, plan.sample_rate))
    require(
        plan.sample_rate or source != "rpm",
        "cutting engine cycles needs the sample rate: set data.sample_rate, or cut by data.window",
    )
    _check_speeds(listed)
    return replace(
        plan,
        window=window,
        cycles_from=None if window else source,
        pulses=settings.pulses
        or (_inferred_pulses(*listed[0], settings) if source == "tacho" else None),
        angle_points=settings.angle_points,
    )


def _sensors(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The channels' names. A lone signal that most files call something else has none."""
    usual = usual_sensors(recordings)
    alike = sum(each.sensors == usual for each in recordings)
    return usual if len(usual) > 1 or 2 * alike > len(recordings) else ("1",)


def _with_rate(plan: Preprocessing, listed: Listed, wanted: float | None) -> Preprocessing:
    rates = [recording.sample_rate for _, recording in listed if recording.sample_rate]
    if not rates:
        return plan
    unstated = [entry.path for entry, recording in listed if not recording.sample_rate]
    require(
        not unstated,
        f"{some(unstated)}: no sample rate, unlike the other files: "
        "set data.sample_rate, or add a sample_rate column to the manifest",
    )
    lowest = min(rates)
    ceiling = lowest * (1 + RATE_TOLERANCE)
    slowest = [
        entry.path for (entry, _), rate in zip(listed, rates, strict=True) if rate <= ceiling
    ]
    following = min((rate for rate in rates if rate > ceiling), default=lowest)
    require(
        wanted or len(slowest) > FEW_FILES * len(rates),
        f"{some(slowest)}: sampled at {lowest:g} Hz, while all other files have at least "
        f"{following:g} Hz: leave them out, or set data.sample_rate={lowest:g} to bring all down",
    )
    rate = wanted or lowest
    require(
        lowest / 256 <= rate <= lowest * 16,
        f"data.sample_rate={rate:g} is far from the files' {lowest:g} Hz: give it in Hz",
    )
    return replace(
        plan,
        sample_rate=rate,
        lowest_rate=lowest if lowest < rate else None,
        band_limited=following > lowest or abs(rate / lowest - 1) > RATE_TOLERANCE,
    )


def _cycle_source(listed: Listed, settings: DataSettings) -> str | None:
    lacking = {
        name: [entry.path for entry, each in listed if not best_source(each, entry.rpm, among)]
        for name, among in (SOURCES | {"tacho": ("tacho",)}).items()
    }
    source = settings.cycles_from
    if source == "auto":
        if not lacking["tacho"]:
            return "tacho"
        is_asked_for = settings.angle_points or any(entry.rpm for entry, _ in listed)
        if lacking["rpm"] and not is_asked_for:
            return None
        source = "rpm"
    hint = "an rpm column or data.rpm" if source == "rpm" else "data.tacho=NAME"
    require(
        not lacking[source],
        f"{some(lacking[source])}: no {source} to cut engine cycles by: give {hint}, "
        "or set data.cycles_from=signal or data.window",
    )
    return source


def _check_speeds(listed: Listed) -> None:
    stated = {entry.path: entry.rpm for entry, _ in listed if entry.rpm}
    usual = statistics.median_high(stated.values()) if stated else 1
    odd = [
        f"{path} ({rpm:g} r/min)"
        for path, rpm in stated.items()
        if max(rpm / usual, usual / rpm) > 2 * FARTHEST_SPEED
    ]
    require(
        not odd,
        f"{some(odd)}: far from the usual {usual:g} r/min: correct the speed, or set data.window",
    )


def _inferred_pulses(entry: Entry, recording: Recording, settings: DataSettings) -> float | None:
    """The pulses a revolution, if only the stated speed tells: prediction may not have one."""
    assert recording.tacho is not None
    find = partial(
        marks_from_tacho, recording.tacho, strokes=settings.strokes, missing=settings.missing_teeth
    )
    with concerning(entry.path):
        informed, plain = find(sample_rate=recording.sample_rate, rpm=recording.rpm), find()
    if min(len(informed), len(plain)) < 2:
        return None
    ratio = np.diff(informed).mean() / np.diff(plain).mean()
    pulses = 0.5 if ratio < 0.75 else round(ratio)
    return None if pulses == 1 else pulses


def _default_window(recordings: Sequence[Recording], rate: float | None) -> int:
    """A power of two of at least 80 ms, or the whole of each file where files are shorter."""
    wanted = max(DEFAULT_WINDOW_SECONDS * (rate or 0), SHORTEST_DEFAULT_WINDOW)
    lengths = [each.samples.shape[1] * (rate or 1) / (each.sample_rate or 1) for each in recordings]
    window = min(2 ** math.ceil(math.log2(wanted)), statistics.median(lengths))
    # One stray stub of a file is reported as too short; it does not shrink every window.
    return int(min(window, *(length for length in lengths if length >= window / 2)))


def _long_window(listed: Listed, rate: float | None, settings: DataSettings) -> int | None:
    """A window of about `data.seconds`, unless other settings say how to cut.

    One class alone is for a detector, which sets its threshold by many short windows.
    """
    from scipy.fft import prev_fast_len

    is_free = not (settings.window or settings.angle_points) and settings.cycles_from == "auto"
    if not (settings.seconds and rate and is_free and len({e.label for e, _ in listed}) > 1):
        return None
    lengths = [each.samples.shape[1] * rate / (each.sample_rate or rate) for _, each in listed]
    totals = Counter[str]()
    for (entry, _), length in zip(listed, lengths, strict=True):
        totals[entry.label] += int(length)
    speeds = [speed for entry, each in listed if (speed := entry.rpm or each.rpm)]
    turn = 60 * rate / min(speeds, default=math.inf)
    wanted = settings.seconds * rate
    wanted = min(max(wanted, FEWEST_TURNS * turn), LONGEST_STRETCH * wanted, limits.MAX_WINDOW)
    usual = statistics.median(lengths)
    shortest = min(length for length in lengths if length >= usual / 2)
    affordable = min(shortest, min(totals.values()) / WINDOWS_PER_CLASS)
    least = max(_default_window([each for _, each in listed], rate), min(2 * turn, usual))
    window = int(min(wanted, max(affordable, least)))
    # Lengths with small prime factors make quick Fourier transforms.
    return prev_fast_len(max(window, 2), real=True)
