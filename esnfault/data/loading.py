"""Loading each kind of data set as labelled windows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from esnfault.data.catalog import Entry, cwru_entries, find_entries, read_ucr
from esnfault.data.copies import Copies, find_copies
from esnfault.data.dataset import Dataset
from esnfault.data.labels import checked_classes, find_class, healthy_class, require_one_healthy
from esnfault.data.origins import listed_context, tied_groups
from esnfault.data.preprocessing import Preprocessing, Windows
from esnfault.data.quality import odd_levels, require_no_glitch_in, require_sound
from esnfault.data.same_sensors import Listed, read_entries
from esnfault.data.settings import DataSettings
from esnfault.data.simulator.export import PREFIX, as_recording, simulated_recordings
from esnfault.data.window_choice import plan_preprocessing
from esnfault.errors import EsnfaultError, concerning, raise_together, require
from esnfault.io import Recording
from esnfault.nn.context import Context, numbered
from esnfault.nn.signals import Signals
from esnfault.progress import progress


def load_dataset(settings: DataSettings, preprocessing: Preprocessing | None = None) -> Dataset:
    """Read, resample and cut a data set: as `settings` say, or as a saved model did."""
    path = Path(settings.path or "").expanduser()
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    if settings.name == "ucr":
        dataset = _from_ucr(path, settings, name)
    elif settings.name == "simulated":
        name = f"the simulated {str(settings.engine).replace('_', '-')} engine"
        listed = [as_recording(each) for each in simulated_recordings(settings)]
        kept = _kept_classes([entry.label for entry, _ in listed], settings)
        listed = [pair for pair in listed if pair[0].label in kept]
        dataset = _from_recordings(listed, [], settings, preprocessing, name)
    else:
        entries = cwru_entries(path) if settings.name == "cwru" else find_entries(path)
        if all(entry.path.name.startswith(PREFIX) for entry in entries):
            name = f"{name} (simulated)"
        dataset = _from_recordings(
            *_read(entries, settings, preprocessing), settings, preprocessing, name
        )
    if settings.healthy is None:
        require_one_healthy(dataset.classes)
    dataset = replace(dataset, healthy=healthy_class(dataset.classes, settings.healthy))
    if settings.snr_db is not None:
        _add_noise(dataset.signals, settings.snr_db, settings.seed)
        dataset = replace(dataset, name=f"{name} with white noise at {settings.snr_db:g} dB SNR")
    return dataset


def _kept_classes(labels: Sequence[str], settings: DataSettings) -> list[str]:
    classes = sorted(set(labels))
    excluded = {find_class(name, classes, "data.exclude") for name in settings.exclude}
    require(len(excluded) < len(classes), "data.exclude leaves no class")
    with concerning(settings.path):
        return checked_classes([name for name in classes if name not in excluded])


def _read(
    entries: list[Entry], settings: DataSettings, preprocessing: Preprocessing | None
) -> tuple[Listed, list[str]]:
    classes = _kept_classes([entry.label for entry in entries], settings)
    tacho = settings.tacho or (preprocessing and preprocessing.tacho)
    chosen = [
        replace(
            entry,
            channel=entry.channel if settings.channel is None else settings.channel,
            tacho=entry.tacho or (str(tacho) if tacho else None),
            rpm=entry.rpm or settings.rpm,
            cylinders=entry.cylinders or settings.cylinders,
            # For a saved model the setting is no target: it can only be the files' own rate.
            sample_rate=entry.sample_rate or (settings.sample_rate if preprocessing else None),
        )
        for entry in entries
        if entry.label in classes
    ]
    listed, problems = read_entries(chosen, preprocessing.channels if preprocessing else None)
    return [
        (entry, replace(recording, sample_rate=recording.sample_rate or settings.sample_rate))
        for entry, recording in listed
    ], problems


def _from_recordings(
    listed: Listed,
    problems: list[str],
    settings: DataSettings,
    preprocessing: Preprocessing | None,
    name: str,
) -> Dataset:
    windows: list[Windows] = []
    try:
        if listed:
            preprocessing = preprocessing or plan_preprocessing(listed, settings)
            windows = _cut(listed, preprocessing, problems)
    except EsnfaultError as error:
        problems.append(str(error))
    raise_together(problems)
    assert preprocessing is not None

    entries = [entry for entry, _ in listed]
    cut = [each.samples.numpy() for each in windows]
    raise_together(odd_levels(cut, [entry.path for entry in entries]))
    copies = Copies.none(len(listed)) if settings.name == "simulated" else _copies(listed)
    counts = [len(each.lengths) for each in windows]
    known = {
        "original": numbered(copies.originals * (max(counts) + 1) + counts),
        "group": tied_groups(entries, copies.originals.tolist()),
        "overlaps": copies.overlaps,
        "nominal_rpm": [recording.rpm or np.nan for _, recording in listed],
    }
    data = _assembled(entries, windows, **known)
    spans = data.context.duration * (preprocessing.sample_rate or 1)
    if preprocessing.shortest and preprocessing.sample_rate:
        speeds = data.context.rpm[data.context.rpm > 0]
        spans = 30 * preprocessing.strokes * preprocessing.sample_rate / speeds
    is_by_speed = preprocessing.cycles_from or (preprocessing.shortest and len(spans))
    if is_by_speed and not preprocessing.cycle_lengths:
        preprocessing = replace(
            preprocessing, cycle_lengths=(spans.min().item(), spans.max().item())
        )
    profiles = [preprocessing.meter(each, entry.rpm).add(each).profile() for entry, each in listed]
    return replace(data, preprocessing=preprocessing, name=name, profiles=profiles)


def _assembled(entries: Sequence[Entry], windows: Sequence[Windows], **known: Any) -> Dataset:
    """All windows but the lost ones. `known` has fields of `Context`, with one value an entry."""
    classes, labels = np.unique([entry.label for entry in entries], return_inverse=True)
    owners = np.repeat(np.arange(len(entries)), [len(each.lengths) for each in windows])
    whole = _joined(windows)
    by_entry = Context.of(len(entries), **listed_context(entries), **known)
    return Dataset(
        Signals.join([whole.samples], whole.lengths),
        replace(by_entry[owners], **whole.measured),
        labels[owners],
        classes.tolist(),
        recordings=[str(entry.path) for entry in entries],
    )[np.flatnonzero(~whole.is_lost)]


def _cut(listed: Listed, preprocessing: Preprocessing, problems: list[str]) -> list[Windows]:
    windows = []
    for entry, recording in progress("Cutting", listed):
        try:
            with concerning(entry.path):
                require_sound(recording.samples, recording.channels)
                whole = _joined(list(preprocessing.cut([recording], entry.rpm)))
                require(
                    whole.is_lost.mean() <= 0.5,
                    f"no engine cycles are found in {whole.is_lost.mean():.0%} of it: "
                    "check its tacho or speed, or trim it to where the engine runs",
                )
                windows.append(whole)
        except EsnfaultError as error:
            problems.append(str(error))
    return windows


def _joined(parts: Sequence[Windows]) -> Windows:
    samples, lengths, measured, is_lost = zip(*parts, strict=True)
    return Windows(
        samples[0] if len(parts) == 1 else torch.cat(samples, 1),
        torch.cat(lengths),
        {name: np.concatenate([each[name] for each in measured]) for name in measured[0]},
        np.concatenate(is_lost),
    )


def _copies(listed: Listed) -> Copies:
    """The recordings that share samples, unless one is a copy under a second label.

    Pieces that only overlap may differ in label, as a fault sets in, and so may one file's sensors.
    """
    recordings = [recording for _, recording in listed]
    copies = find_copies(
        [each.samples for each in recordings], [each.sample_rate for each in recordings]
    )
    pairs = [(listed[link.first], listed[link.second]) for link in copies.links if link.is_copy]
    raise_together(
        [
            f"{copy.path} is labelled {copy.label}, but is a copy of {original.path}, "
            f"which is labelled {original.label}"
            for (original, one), (copy, other) in pairs
            if copy.label != original.label
            and (copy.path != original.path or one.channels == other.channels)
        ]
    )
    return copies


def _from_ucr(path: Path, settings: DataSettings, name: str) -> Dataset:
    """Each row is a recording, and without `data.window` one window. The archive's split stands."""
    train, train_labels, test, test_labels = read_ucr(path)
    kept = _kept_classes([*train_labels, *test_labels], settings)
    rows = {
        Entry(Path(f"{side} row {number}"), label, split=side): row
        for side, pairs in (("train", (train, train_labels)), ("test", (test, test_labels)))
        for number, (row, label) in enumerate(zip(*pairs, strict=True), 1)
        if label in kept
    }
    window = settings.window or min(map(len, rows.values()))
    plan = Preprocessing(("1",), (None,), settings.sample_rate, window=window)
    windows: list[Windows] = []
    for entry, row in rows.items():
        with concerning(f"{path}: {entry.path}"):
            recording = Recording(row[None], plan.sample_rate, plan.channels, plan.units)
            own = replace(plan, window=settings.window or len(row))
            windows += own.cut([recording], settings.rpm)
    data = _assembled(list(rows), windows)
    with concerning(path):
        require_no_glitch_in(data.signals, lambda at: data.recordings[data.context.recording[at]])
    return replace(data, preprocessing=plan, name=name)


def _add_noise(signals: Signals, snr_db: float, seed: int) -> None:
    """Add white noise in place, scaled to the power of each window and channel."""
    generator = torch.Generator().manual_seed(seed)
    for start, length in zip(signals.starts.tolist(), signals.lengths.tolist(), strict=True):
        window = signals.samples[:, start : start + length]
        spread = window.double().std(1, correction=0, keepdim=True) * 10 ** (-snr_db / 20)
        window += spread * torch.randn(window.shape, generator=generator)
