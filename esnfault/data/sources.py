"""Loading each kind of data set as labelled windows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from esnfault import limits
from esnfault.data.catalog import Entry, cwru_entries, find_entries, read_ucr
from esnfault.data.copies import fingerprint, originals, overlapping
from esnfault.data.corpus import read_entries
from esnfault.data.dataset import (
    SAME_SPEED,
    Dataset,
    Origins,
    find_class,
    healthy_class,
    numbered,
    require_one_healthy,
)
from esnfault.data.planning import Corpus, plan_preprocessing
from esnfault.data.preprocessing import Preprocessing, Windows
from esnfault.data.settings import DataSettings
from esnfault.data.simulator.export import PREFIX, as_recording, simulated_recordings
from esnfault.errors import EsnfaultError, concerning, raise_together, require
from esnfault.nn.signals import Signals
from esnfault.progress import progress
from esnfault.text import some


def load_dataset(settings: DataSettings, preprocessing: Preprocessing | None = None) -> Dataset:
    """Read, resample and cut a data set: as `settings` say, or as a saved model did."""
    path = Path(settings.path or "").expanduser()
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    if settings.name == "ucr":
        dataset = _from_ucr(path, settings, name)
    elif settings.name == "simulated":
        name = f"the simulated {str(settings.engine).replace('_', '-')} engine"
        corpus = [as_recording(each) for each in simulated_recordings(settings)]
        kept = _kept_classes([entry.label for entry, _ in corpus], settings)
        corpus = [pair for pair in corpus if pair[0].label in kept]
        dataset = _from_corpus(corpus, [], settings, preprocessing, name)
    else:
        entries = cwru_entries(path) if settings.name == "cwru" else find_entries(path)
        if all(entry.path.name.startswith(PREFIX) for entry in entries):
            name = f"{name} (simulated)"
        dataset = _from_corpus(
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
    require(
        len(classes) <= limits.MAX_CLASSES,
        f"{settings.path}: {len(classes)} classes, above the limit of {limits.MAX_CLASSES}",
    )
    return [name for name in classes if name not in excluded]


def _read(
    entries: list[Entry], settings: DataSettings, preprocessing: Preprocessing | None
) -> tuple[Corpus, list[str]]:
    classes = _kept_classes([entry.label for entry in entries], settings)
    tacho = settings.tacho or (preprocessing and preprocessing.tacho)
    chosen = [
        replace(
            entry,
            channel=entry.channel if settings.channel is None else settings.channel,
            tacho=entry.tacho or (str(tacho) if tacho else None),
            rpm=entry.rpm or settings.rpm,
            # For a saved model the setting is no target: it can only be the files' own rate.
            sample_rate=entry.sample_rate or (settings.sample_rate if preprocessing else None),
        )
        for entry in entries
        if entry.label in classes
    ]
    corpus, problems = read_entries(chosen, preprocessing.channels if preprocessing else None)
    return [
        (entry, replace(recording, sample_rate=recording.sample_rate or settings.sample_rate))
        for entry, recording in corpus
    ], problems


def _from_corpus(
    corpus: Corpus,
    problems: list[str],
    settings: DataSettings,
    preprocessing: Preprocessing | None,
    name: str,
) -> Dataset:
    windows: list[Windows] = []
    try:
        if corpus:
            preprocessing = preprocessing or plan_preprocessing(corpus, settings)
            windows = _cut(corpus, preprocessing, problems)
    except EsnfaultError as error:
        problems.append(str(error))
    raise_together(problems)
    assert preprocessing is not None

    entries = [entry for entry, _ in corpus]
    classes, labels = np.unique([entry.label for entry in entries], return_inverse=True)
    cut = [each.samples.numpy() for each in windows]
    rates = [recording.sample_rate for _, recording in corpus]
    copies = originals(
        [fingerprint(recording.samples) for _, recording in corpus],
        [fingerprint(each) for each in cut] if len(set(rates)) > 1 else [],
        rates,
    )
    counts = [len(each.lengths) for each in windows]
    if preprocessing.cycles_from and not preprocessing.cycle_lengths:
        spans = np.concatenate([np.diff(each.marks)[~each.is_lost] for each in windows])
        preprocessing = replace(
            preprocessing, cycle_lengths=(spans.min().item(), spans.max().item())
        )
    speeds = np.array([recording.rpm or np.nan for _, recording in corpus])
    by_recording = Origins(
        label=labels,
        piece=np.arange(len(entries)),
        recording=numbered(np.array(copies) * (max(counts) + 1) + counts),
        group=_groups(entries, copies),
        condition=_conditions(entries),
        rpm=speeds,
        load=np.array([entry.load or "" for entry in entries]),
        side=np.array([entry.split or "" for entry in entries]),
        overlaps=overlapping(cut, copies),
    )
    _check_sides(entries, by_recording.group)
    _check_labels(entries, windows, copies)
    signals = Signals.join(
        [each.samples for each in windows], torch.cat([each.lengths for each in windows])
    )
    origins = by_recording[np.repeat(np.arange(len(entries)), counts)]
    dataset = Dataset(signals, origins, classes.tolist(), preprocessing, name)
    return dataset[np.flatnonzero(~np.concatenate([each.is_lost for each in windows]))]


def _cut(corpus: Corpus, preprocessing: Preprocessing, problems: list[str]) -> list[Windows]:
    windows = []
    for entry, recording in progress("Cutting", corpus):
        try:
            with concerning(entry.path):
                flat = np.array(recording.channels)[np.ptp(recording.samples, axis=1) == 0]
                require(not len(flat), f"channel {some(flat)} is flat: silence or a dead sensor")
                windows.append(_whole(list(preprocessing.cut([recording], entry.rpm))))
        except EsnfaultError as error:
            problems.append(str(error))
    return windows


def _whole(parts: list[Windows]) -> Windows:
    samples, lengths, marks, is_lost = zip(*parts, strict=True)
    whole = Windows(
        samples[0] if len(parts) == 1 else torch.cat(samples, 1),
        torch.cat(lengths),
        np.concatenate([marks[0][:1], *(each[1:] for each in marks)]),
        np.concatenate(is_lost),
    )
    require(
        whole.is_lost.mean() <= 0.5,
        f"no engine cycles are found in {whole.is_lost.mean():.0%} of it: "
        "check its tacho or speed, or trim it to where the engine runs",
    )
    return whole


def _groups(entries: Sequence[Entry], copies: Sequence[int]) -> np.ndarray:
    """Join recordings that share a group, a file or their content, and those joined to them."""
    leaders = list(range(len(entries)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    first_with: dict[object, int] = {}
    for position, entry in enumerate(entries):
        for tie in (entry.path.resolve(), copies[position], entry.group):
            if tie is not None:
                leaders[leader(position)] = leader(first_with.setdefault(tie, position))
    return numbered(np.array([leader(position) for position in range(len(entries))]))


def _check_labels(entries: Sequence[Entry], windows: Sequence[Windows], copies: list[int]) -> None:
    raise_together(
        [
            f"{entry.path} is labelled {entry.label}, but is a copy of {entries[first].path}, "
            f"which is labelled {entries[first].label}"
            for entry, own, first in zip(entries, windows, copies, strict=True)
            if entry.label != entries[first].label and own.samples.equal(windows[first].samples)
        ]
    )


def _check_sides(entries: Sequence[Entry], groups: np.ndarray) -> None:
    first_of: dict[int, Entry] = {}
    raise_together(
        [
            f"{entry.path} is in {entry.split} and {other.path} in {other.split}, "
            "but they are the same recording or group, or overlap: put both on one side"
            for entry, group in zip(entries, groups, strict=True)
            if (other := first_of.setdefault(group, entry)).split != entry.split
        ]
    )


def _conditions(entries: Sequence[Entry]) -> np.ndarray:
    """The manifest's conditions, or else ones made of its speeds and loads."""
    if any(entry.condition for entry in entries):
        return np.array([entry.condition or "" for entry in entries])
    nominal: dict[float | None, str] = {None: ""}
    lowest = 0.0
    for speed in sorted({entry.rpm for entry in entries if entry.rpm}):
        lowest = speed if speed > lowest * (1 + SAME_SPEED) else lowest
        nominal[speed] = f"{lowest:.0f}"
    parts = [(nominal[entry.rpm], entry.load) for entry in entries]
    return np.array(["/".join(filter(None, part)) for part in parts])


def _from_ucr(path: Path, settings: DataSettings, name: str) -> Dataset:
    train_x, train_labels, test_x, test_labels = read_ucr(path)
    rows, labels = [*train_x, *test_x], np.array([*train_labels, *test_labels])
    sides = np.repeat(["train", "test"], [len(train_x), len(test_x)])
    kept = np.flatnonzero(np.isin(labels, _kept_classes(labels.tolist(), settings)))
    lengths = np.array([len(rows[row]) for row in kept])
    window = settings.window or int(lengths.min())
    require(window <= lengths.min(), f"{path}: has rows shorter than data.window={window}")
    counts = lengths // window if settings.window else np.ones_like(lengths)
    lengths = np.full(counts.sum(), window) if settings.window else lengths
    used = counts * window if settings.window else lengths
    samples = np.concatenate(
        [rows[row][:size] for row, size in zip(kept, used, strict=True)], dtype=np.float32
    )
    classes, numbers = np.unique(labels[kept], return_inverse=True)
    origins = replace(Origins.of_items(numbers), side=sides[kept])
    return Dataset(
        Signals.join([torch.from_numpy(samples)[None]], torch.from_numpy(lengths)),
        origins[np.repeat(np.arange(len(kept)), counts)],
        classes.tolist(),
        Preprocessing(("1",), (None,), settings.sample_rate, window=window),
        name,
    )


def _add_noise(signals: Signals, snr_db: float, seed: int) -> None:
    """Add white noise in place, scaled to the power of each window and channel."""
    generator = torch.Generator().manual_seed(seed)
    for start, length in zip(signals.starts.tolist(), signals.lengths.tolist(), strict=True):
        window = signals.samples[:, start : start + length]
        spread = window.double().std(1, correction=0, keepdim=True) * 10 ** (-snr_db / 20)
        window += spread * torch.randn(window.shape, generator=generator)
