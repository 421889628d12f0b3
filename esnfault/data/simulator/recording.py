"""A simulated test campaign: each fault at each operating point, recorded several times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from esnfault import checks
from esnfault.data.simulator.crank import steady_crank, tacho_signal
from esnfault.data.simulator.cylinder import Cylinders
from esnfault.data.simulator.engines import ENGINES
from esnfault.data.simulator.sources import combustion_pulses, firing_tdcs, leak_jets, valve_pulses
from esnfault.data.simulator.spec import Engine, Fault, OperatingPoint
from esnfault.data.simulator.structure import Structure
from esnfault.errors import require

TACHO = "tacho"
SENSOR_HEIGHT = 0.6  # m above the axis that the engine rocks about

# Standard deviations from recording to recording.
SPEED_OFFSET = 0.003  # relative: how well a set speed is repeated
WARMTH_SPREAD = 5.0  # K, about a thermostat's band
GAIN_SPREAD = 0.05  # relative: a sensor's mounting and its drift with temperature


@dataclass(frozen=True)
class SimulatedRecording:
    """`samples` is (channels, time) float32 in m/s^2, or volts for the tacho.

    `rpm` is this recording's true mean speed, and `load` is in percent.
    """

    name: str
    label: str
    condition: str
    rpm: float
    load: float
    sample_rate: int
    channels: tuple[str, ...]
    samples: np.ndarray


def simulate(
    engine: str = "six_cylinder",
    *,
    sensors: Sequence[str] | None = None,
    tacho: bool = False,
    cycles: int | None = None,
    recordings: int = 3,
    seed: int = 0,
    start: str = "random",
) -> Iterator[SimulatedRecording]:
    """Yield `recordings` simulated recordings of each class at each speed and load.

    `sensors` defaults to the engine's default sensor, and `cycles` (per recording) to the
    paper's count. A recording starts at a `random` crank angle, or `aligned` as if by a trigger.
    With a period of `120 * sample_rate / rpm` it has `ceil(cycles * period) + 1` samples. The
    arguments are checked at the call, not at the first recording.
    """
    spec = _find_engine(engine)
    names = _find_sensors(spec, engine, sensors)
    if cycles is not None:
        cycles = checks.whole("cycles", cycles)
    recordings = checks.whole("recordings", recordings)
    seed = checks.whole("seed", seed, 0)
    is_aligned = checks.choice("start", start, ("random", "aligned")) == "aligned"
    return (
        _record(spec, fault, point, take, names, tacho, cycles or point.cycles, seed, is_aligned)
        for fault in spec.faults
        for point in spec.points
        for take in range(recordings)
    )


def count_recordings(engine: str = "six_cylinder", recordings: int = 3) -> int:
    """How many recordings `simulate` yields."""
    spec = _find_engine(engine)
    recordings = checks.whole("recordings", recordings)
    return len(spec.faults) * len(spec.points) * recordings


def _record(
    engine: Engine,
    fault: Fault,
    point: OperatingPoint,
    take: int,
    sensors: tuple[str, ...],
    tacho: bool,
    cycles: int,
    seed: int,
    is_aligned: bool,
) -> SimulatedRecording:
    # Each recording and each sensor has its own stream, so none depends on what else is made.
    key = (engine.faults.index(fault), engine.points.index(point), take)
    engine_seed, *sensor_seeds, start_seed = np.random.SeedSequence(seed, spawn_key=key).spawn(
        2 + len(engine.mounts)
    )
    rng = np.random.default_rng(engine_seed)
    rpm = round(point.rpm * rng.normal(1, SPEED_OFFSET), 2)
    warmth = rng.normal(0, WARMTH_SPREAD)
    period = 120 * engine.sample_rate / rpm
    length, first = math.ceil(cycles * period) + 1, 0
    if not is_aligned:
        cycles, first = cycles + 1, int(np.random.default_rng(start_seed).random() * period)
    times = np.arange(first + length) / engine.sample_rate

    cylinders = Cylinders.at(engine, point, fault, warmth)
    torque = cylinders.torque_ripple()
    crank = steady_crank(rpm, cycles, torque, engine.crank_inertia, rng)
    tdcs = firing_tdcs(engine, cycles)
    pulses = combustion_pulses(cylinders, crank, tdcs, rng)
    pulses |= valve_pulses(engine, fault, warmth, crank, tdcs, rng)
    jets = leak_jets(cylinders, fault, crank, times, rng)
    rocking = crank.sample(torque * SENSOR_HEIGHT / engine.roll_inertia, times)

    channels = (*sensors, TACHO) if tacho else sensors
    samples = np.empty((len(channels), len(times)), np.float32)
    for row, sensor in enumerate(sensors):
        index = engine.sensors.index(sensor)
        mount, sensor_rng = engine.mounts[index], np.random.default_rng(sensor_seeds[index])
        structure = Structure(engine, mount, warmth)
        gain = sensor_rng.lognormal(0, GAIN_SPREAD)
        acceleration = structure.ring(pulses.values(), len(times))
        acceleration += structure.noise(rpm, len(times), sensor_rng)
        for jet in jets:
            acceleration += structure.hiss(jet)
        if not mount.vertical:
            acceleration += rocking
        samples[row] = gain * acceleration
    if tacho:
        samples[-1] = tacho_signal(crank, times, engine.sample_rate)
    return SimulatedRecording(
        name=f"{fault.label}_{point.name}_{take + 1}",
        label=fault.label,
        condition=point.name,
        rpm=rpm,
        load=float(point.load),
        sample_rate=engine.sample_rate,
        channels=channels,
        samples=np.ascontiguousarray(samples[:, first:]),
    )


def _find_engine(name: str) -> Engine:
    require(
        isinstance(name, str) and name in ENGINES,
        f"no simulated engine is named {name!r}; choose from {', '.join(ENGINES)}",
    )
    return ENGINES[name]


def _find_sensors(spec: Engine, engine: str, sensors: Sequence[str] | None) -> tuple[str, ...]:
    if sensors is None:
        return (spec.default_sensor,)
    names = (sensors,) if isinstance(sensors, str) else tuple(sensors)
    choices = f"choose from {', '.join(spec.sensors)}"
    require(names, f"no sensor was asked for; {choices}")
    for name in names:
        require(
            name in spec.sensors, f"the simulated {engine} engine has no sensor {name!r}; {choices}"
        )
        require(names.count(name) == 1, f"sensor {name!r} was asked for more than once")
    return names
