"""What describes an engine, a test point and a fault.

Units are SI, except for angles: crank degrees after a cylinder's firing top dead centre (TDC).
"""

import math
from dataclasses import dataclass

import numpy as np

CYCLE = 720.0
BAR = 1e5
MM = 1e-3


@dataclass(frozen=True)
class Valve:
    """`opens` and `closes` are the angles at which it leaves and meets its seat when healthy."""

    name: str
    opens: float
    closes: float
    clearance: float
    mass: float


@dataclass(frozen=True)
class Mount:
    """An accelerometer on the cylinder head, `position` cylinder pitches from cylinder 1."""

    name: str
    position: float
    vertical: bool


@dataclass(frozen=True)
class OperatingPoint:
    """A speed and a load in percent, with the engine's settings there."""

    rpm: float
    load: float
    cycles: int
    torque: float
    intake_pressure: float
    injection_pressure: float
    injection_angle: float

    @property
    def name(self) -> str:
        return f"{self.rpm:g}rpm_{self.load:g}pct"


@dataclass(frozen=True)
class Fault:
    """Physical departures from the healthy engine, in `cylinders` (from 1; empty means all)."""

    label: str
    cylinders: tuple[int, ...] = ()
    fuel_factor: float = 1.0
    injection_angle_change: float = 0.0
    injection_pressure_change: float = 0.0
    valves: tuple[str, ...] = ()
    clearance_change: float = 0.0
    leak_area: float = 0.0

    def affected(self, cylinders: int) -> np.ndarray:
        """1 for each cylinder that has the fault, else 0."""
        numbers = np.arange(1, cylinders + 1)
        return np.isin(numbers, self.cylinders or numbers).astype(float)


@dataclass(frozen=True)
class Engine:
    """An inline four-stroke diesel, its instruments and the tests run on it."""

    sample_rate: int
    firing_order: tuple[int, ...]
    bore: float
    stroke: float
    compression_ratio: float
    cylinder_pitch: float
    crank_inertia: float
    roll_inertia: float
    nozzle_area: float
    valves: tuple[Valve, ...]
    mounts: tuple[Mount, ...]
    default_sensor: str
    points: tuple[OperatingPoint, ...]
    faults: tuple[Fault, ...]

    @property
    def sensors(self) -> tuple[str, ...]:
        return tuple(mount.name for mount in self.mounts)

    @property
    def cylinders(self) -> int:
        return len(self.firing_order)

    @property
    def firing_angles(self) -> np.ndarray:
        """Each cylinder's firing TDC after that of cylinder 1."""
        return np.argsort(self.firing_order) * CYCLE / self.cylinders

    @property
    def piston_area(self) -> float:
        return math.pi * self.bore**2 / 4

    @property
    def swept_volume(self) -> float:
        return self.piston_area * self.stroke
