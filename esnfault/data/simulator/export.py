"""Simulated recordings in the form that files come in: in memory, or as WAVs with a manifest."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from esnfault import checks
from esnfault.data.catalog import Entry
from esnfault.data.settings import DataSettings
from esnfault.data.simulator.engines import ENGINES
from esnfault.data.simulator.recording import SimulatedRecording, count_recordings, simulate
from esnfault.errors import require
from esnfault.files import replacing
from esnfault.io import Recording
from esnfault.progress import progress

TACHO = "tacho"
PREFIX = "simulated_"  # of each file, so that results on them are called simulated too


def simulated_recordings(settings: DataSettings) -> Iterable[SimulatedRecording]:
    recordings = simulate(
        settings.engine,
        sensors=_sensor_names(settings.engine, settings.channel),
        tacho=settings.cycles_from == "tacho",
        cycles=settings.cycles,
        recordings=settings.recordings,
        seed=settings.seed,
        start=settings.start,
    )
    return progress(
        "Simulating", recordings, count_recordings(settings.engine, settings.recordings)
    )


def _sensor_names(engine: str, wanted: Any) -> list[str] | None:
    """Sensors from `all`, a list of names, or names joined by commas or plus signs."""
    if wanted == "all":
        return list(ENGINES[checks.choice("the engine", engine, ENGINES)].sensors)
    if wanted is None or isinstance(wanted, list):
        return wanted
    return [name.strip() for name in str(wanted).replace("+", ",").split(",")]


def as_recording(simulated: SimulatedRecording) -> tuple[Entry, Recording]:
    has_tacho = simulated.channels[-1] == TACHO
    count = len(simulated.channels) - has_tacho
    entry = Entry(
        path=Path(f"{PREFIX}{simulated.name}.wav"),
        label=simulated.label,
        sample_rate=None,
        channel=None,
        rpm=simulated.rpm,
        load=f"{simulated.load:g}",
        condition=simulated.condition,
        group=None,
        split=None,
        tacho=None,
    )
    recording = Recording(
        samples=simulated.samples[:count],
        sample_rate=float(simulated.sample_rate),
        channels=simulated.channels[:count],
        units=("m/s²",) * count,
        rpm=simulated.rpm,
        tacho=simulated.samples[-1] if has_tacho else None,
    )
    return entry, recording


def write_recordings(recordings: Iterable[SimulatedRecording], folder: Path) -> Path:
    """Write float WAV files and their manifest into a new or empty folder; return the manifest."""
    # Unlike libsndfile, this writer puts no time in the header, so a seed gives the same bytes.
    from scipy.io import wavfile

    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder}: is not an empty folder; choose a new one, so that nothing is overwritten",
    )
    rows = []
    for simulated in recordings:
        entry, recording = as_recording(simulated)
        with replacing(folder / entry.path) as temporary:
            wavfile.write(
                temporary, simulated.sample_rate, np.ascontiguousarray(simulated.samples.T)
            )
        row = {name: getattr(entry, name) for name in ("path", "label", "rpm", "load", "condition")}
        rows.append(row if recording.tacho is None else row | {TACHO: len(simulated.channels)})
    manifest = folder / "manifest.csv"
    with (
        replacing(manifest) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return manifest
