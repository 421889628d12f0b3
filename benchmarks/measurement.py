"""How often the checks of a measurement find a planted fault, and how often they find a false one.

Run `python -m benchmarks.measurement` with ESNFAULT_DATA set. No model is trained. Each recording
is checked as `predict` would check it, against the recordings that share neither its speed nor its
machine. The second table counts findings in untouched recordings, with other references too.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.signal import resample_poly

from benchmarks.tasks import measured
from esnfault.data.catalog import Entry, find_entries
from esnfault.data.labels import healthy_class
from esnfault.data.measurement import Meter, Profile, References, check, check_together
from esnfault.data.quality import Finding
from esnfault.data.settings import DataSettings
from esnfault.data.simulator.export import as_recording, simulated_recordings
from esnfault.io import Recording, read
from esnfault.text import aligned

SETS = (
    *("adi_rig", "si_engine", "car_misfire", "hit_spectraquest", "cwru", "diesel", "drone"),
    *("femto", "car_runup", "simulated"),
)
CWRU_SPEEDS = {"0": 1797, "1": 1772, "2": 1750, "3": 1730}
WINDOW = 4096
Listed = list[tuple[Entry, Recording]]


def recordings(name: str) -> Listed:
    if name == "simulated":
        listed = map(as_recording, simulated_recordings(DataSettings("simulated")))
        return [(entry, replace(each, tacho=None)) for entry, each in listed]
    if name == "diesel":
        # No rate is stated. An engine cycle is 800 samples at 1500 r/min.
        entries = [Entry(measured(name) / f"{rpm}.csv", "", 1e4, rpm=rpm) for rpm in (1500, 2100)]
    elif name == "car_runup":
        entries = [Entry(measured(name) / "runup.wav", "", channel="1", rpm=2900)]
    else:
        entries = find_entries(measured(name), labelled=False)
    listed = []
    for entry in entries:
        rpm = {"cwru": CWRU_SPEEDS.get, "hit_spectraquest": float}.get(name, lambda _: None)
        recording = read(entry.path, entry.channel, entry.sample_rate)
        listed.append((entry, replace(recording, rpm=entry.rpm or rpm(entry.condition))))
    return listed


def changed(recording: Recording, change: Callable[[np.ndarray], np.ndarray]) -> Recording:
    """With its last channel changed."""
    return replace(
        recording, samples=np.vstack([recording.samples[:-1], change(recording.samples[-1])])
    )


def clipped(recording: Recording, share: float) -> Recording:
    def change(values: np.ndarray) -> np.ndarray:
        return values.clip(*np.quantile(values, [share / 2, 1 - share / 2]))

    return changed(recording, change)


def held(recording: Recording, share: float, count: int, value: float | None = None) -> Recording:
    def change(values: np.ndarray) -> np.ndarray:
        values, length = values.copy(), max(int(share * len(values) / count), 1)
        for start in np.linspace(0, len(values), count + 2)[1:-1].astype(int):
            values[start : start + length] = values[start] if value is None else value
        return values

    return changed(recording, change)


def dead(recording: Recording, noise: float, hum: float = 0) -> Recording:
    def change(values: np.ndarray) -> np.ndarray:
        phases = 2 * np.pi * 50 / recording.sample_rate * np.arange(len(values))
        mains = np.sin(phases) + np.sin(3 * phases) / 3 + np.sin(5 * phases) / 5
        floor = np.random.default_rng(0).standard_normal(len(values))
        return values.std() * (noise * floor + hum * mains)

    return changed(recording, change)


def swapped(recording: Recording) -> Recording | None:
    order = [1, 0, *range(2, len(recording.samples))]
    return (
        replace(recording, samples=recording.samples[order]) if len(recording.units) > 1 else None
    )


def misstated(recording: Recording, field: str, factor: float) -> Recording | None:
    value = getattr(recording, field)
    return replace(recording, **{field: value * factor}) if value else None


def resampled(recording: Recording, up: int, down: int) -> Recording:
    return replace(recording, samples=resample_poly(recording.samples, up, down, axis=1))


# Each planted fault, and a word of the finding that names it.
FAULTS: dict[str, tuple[str, Callable[[Recording], Recording | None]]] = {
    "two channels swapped": ("swapped", swapped),
    **{
        f"speed stated x {factor:g}": ("speed", partial(misstated, field="rpm", factor=factor))
        for factor in (1.1, 0.9, 1.25, 0.75, 2, 0.5)
    },
    **{
        f"recorded at x {up / down:.3g} the stated rate": (
            "sample rate",
            partial(resampled, up=up, down=down),
        )
        for up, down in ((2, 1), (1, 2), (160, 147))
    },
    **{
        f"rate stated x {factor:.3g}": (
            "sample rate",
            partial(misstated, field="sample_rate", factor=factor),
        )
        for factor in (2, 0.5, 48 / 44.1)
    },
    "frozen once, 10%": ("frozen", partial(held, share=0.1, count=1)),
    "zeroed 10 times, 4%": ("frozen", partial(held, share=0.04, count=10, value=0)),
    "dead, noise at -40 dB": ("dead", partial(dead, noise=0.01)),
    "dead, noise at -20 dB": ("dead", partial(dead, noise=0.1)),
    "dead, hum at 0 dB": ("dead", partial(dead, noise=0.01, hum=1.3)),
    **{
        f"clipped in {share:.1%}": ("clipped", partial(clipped, share=share))
        for share in (0.2, 0.02, 0.005, 0.002)
    },
}


def profile_of(recording: Recording) -> Profile:
    return Meter(recording).add(recording).profile()


def checker(profiles: list[Profile], keys: list[object]) -> Callable[..., list[Finding]]:
    """Checks the profile of a recording against those that have another key, and not None."""
    references = {
        key: References()
        .learn([each for each, own in zip(profiles, keys, strict=True) if own not in (key, None)])
        .others()
        for key in set(keys)
    }
    return lambda profile, at: check(profile, references[keys[at]], WINDOW)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--most", type=int, default=40, help="recordings of a set to plant in")
    arguments = parser.parse_args()
    planted: dict[str, list[str]] = {fault: [] for fault in FAULTS}
    false: dict[str, list[str]] = {}
    for name in arguments.sets:
        entries, signals = zip(*recordings(name), strict=True)
        profiles = list(map(profile_of, signals))
        folds = [at % 5 for at in range(len(entries))]
        apart = [
            (name != "simulated" and entry.group) or entry.condition or entry.rpm or fold
            for entry, fold in zip(entries, folds, strict=True)
        ]
        labels = [entry.label for entry in entries]
        healthy = healthy_class(sorted(set(labels)))
        checks = {
            "alone": lambda profile, _: check(profile, None),
            "trained conditions": checker(profiles, list(folds)),
            "new speed or machine": checker(profiles, apart),
            "new class": checker(profiles, list(labels)),
            "healthy references": checker(
                profiles, [at % 5 if each == healthy else None for at, each in enumerate(labels)]
            ),
        }
        found = {
            how: list(map(each, profiles, range(len(profiles)), strict=True))
            for how, each in checks.items()
        }
        for how, findings in (found | {"inspect and train": check_together(profiles)}).items():
            false.setdefault(how, []).append(f"{sum(map(bool, findings))}/{len(findings)}")
        picked = np.random.default_rng(0).permutation(len(signals))[: arguments.most]
        for fault, (word, plant) in FAULTS.items():
            named = [
                any(
                    word in each.text
                    for each in checks["new speed or machine"](profile_of(bad), at)
                )
                for at in picked
                if (bad := plant(signals[at]))
            ]
            planted[fault].append(f"{sum(named)}/{len(named)}" if named else "-")
    for title, rows in (("planted fault, named in", planted), ("untouched, a finding in", false)):
        print(
            aligned([[title, *arguments.sets], *([key, *row] for key, row in rows.items())]), "\n"
        )


if __name__ == "__main__":
    main()
