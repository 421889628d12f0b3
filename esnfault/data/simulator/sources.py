"""The forces on the structure: when each one acts, how hard, and with what shape."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.simulator.crank import Crank
from esnfault.data.simulator.cylinder import Cylinders
from esnfault.data.simulator.spec import BAR, CYCLE, MM, Engine, Fault

# A gamma-shaped pulse lasts about six of these time constants.
PREMIXED_BURN = 0.1e-3
STEEL_CONTACT = 12e-6
OILED_CONTACT = 30e-6
PISTON_CONTACT = 80e-6  # an aluminium skirt on an oil film

CHAMBER_MODE = 1.84 * 850 / np.pi  # Hz times bore: first transverse mode, sound at 850 m/s
CHAMBER_DAMPING = 0.03
CHAMBER_SHARE = 0.01  # of the premixed force; the mode pushes and pulls, so little is left
NEEDLE_MASS = 0.015
NEEDLE_SPEED = 1.0  # m/s at 1000 bar; hydraulic, so it follows the root of the pressure
CAM_ACCELERATION = 0.0015 * MM  # per degree squared: 0.3 m/s at 1600 r/min and 0.3 mm
ROCKER_MASS = 0.1
PISTON_MASS = 2.0
SLAP_SPEED = 0.1  # m/s across the oil film at 100 bar
SLAP_ANGLE = 8.0  # the rod's side force changes sign at TDC, and the piston has to cross
JET_FLUCTUATION = 0.25  # of a leak's thrust, as it hits the port wall

# Standard deviations from cycle to cycle: relative, or in degrees.
FUEL_SCATTER = 0.015
DELAY_SCATTER = 0.05
PREMIXED_SCATTER = 0.10
IMPACT_SCATTER = 0.08
SLAP_SCATTER = 0.20
INJECTION_ANGLE_SCATTER = 0.1
IMPACT_ANGLE_SCATTER = 0.3

CLEARANCE_PER_KELVIN = -0.001 * MM  # a hot valve stem grows into the gap


@dataclass(frozen=True)
class Pulses:
    """A force that acts at `site` once a cycle in each cylinder.

    `times` and `sizes` are (cylinders, cycles). A size is an impulse in N s, or the height in N
    of a `step`, or the first swing in N of a force that rings at `ring_frequency`.
    """

    site: str
    times: np.ndarray
    sizes: np.ndarray
    time_constant: float | np.ndarray
    step: bool = False
    ring_frequency: float | None = None

    def spectrum(self, s: np.ndarray) -> np.ndarray:
        """The Laplace transform of one pulse of size 1."""
        lag = 1 / (1 + s * self.time_constant)
        pulse = lag * lag * lag
        if self.ring_frequency is not None:
            omega = 2 * np.pi * self.ring_frequency
            return pulse * omega / (s * s + 2 * CHAMBER_DAMPING * omega * s + omega**2)
        return pulse / s if self.step else pulse


@dataclass(frozen=True)
class Jet:
    """A continuous force in N, one value a sample, in the cylinder with that index."""

    site: str
    cylinder: int
    force: np.ndarray


def firing_tdcs(engine: Engine, cycles: int) -> np.ndarray:
    """Crank angles (cylinders, cycles + 2): the cycles on either side reach into a recording."""
    return engine.firing_angles[:, None] + CYCLE * np.arange(-1, cycles + 1)


def combustion_pulses(
    cylinders: Cylinders, crank: Crank, tdcs: np.ndarray, rng: np.random.Generator
) -> dict[str, Pulses]:
    """Injection, the two phases of the burn, the gas ringing in the chamber, and piston slap."""

    def scatter(deviation: float) -> np.ndarray:
        return rng.lognormal(0, deviation, tdcs.shape)

    engine = cylinders.engine
    fuel = cylinders.fuel * scatter(FUEL_SCATTER)
    angle = cylinders.injection_angle + rng.normal(0, INJECTION_ANGLE_SCATTER, tdcs.shape)
    opening = crank.time_at(tdcs + angle)
    closing = opening + fuel / cylinders.injection_rate
    needle_speed = NEEDLE_SPEED * np.sqrt(cylinders.injection_pressure / (1000 * BAR))
    needle = NEEDLE_MASS * needle_speed * (fuel > 0)

    delay = cylinders.ignition_delay * scatter(DELAY_SCATTER)
    ignition = opening + delay
    ignition_angle = crank.angle_at(ignition) - tdcs
    premixed = np.minimum(fuel, cylinders.premixed_fuel(fuel, delay) * scatter(PREMIXED_SCATTER))
    force_per_kg = engine.piston_area * cylinders.pressure_rise(np.array(1.0), ignition_angle)
    knock = premixed * force_per_kg
    # The rest burns as fast as it is injected and mixed.
    diffusion_burn = (cylinders.fuel / cylinders.injection_rate + 1e-3) / 4
    swing = CHAMBER_SHARE * knock * rng.standard_normal(tdcs.shape)

    peak_pressure = cylinders.pressure().max(axis=1, keepdims=True)
    slap = PISTON_MASS * SLAP_SPEED * np.sqrt(peak_pressure / (100 * BAR)) * scatter(SLAP_SCATTER)
    slap_angle = rng.normal(SLAP_ANGLE, IMPACT_ANGLE_SCATTER, tdcs.shape)
    return {
        "needle_opening": Pulses(
            "injector", opening, -needle * scatter(IMPACT_SCATTER), STEEL_CONTACT
        ),
        "needle_closing": Pulses(
            "injector", closing, needle * scatter(IMPACT_SCATTER), STEEL_CONTACT
        ),
        "premixed_burn": Pulses("chamber", ignition, knock, PREMIXED_BURN, step=True),
        "diffusion_burn": Pulses(
            "chamber", ignition, (fuel - premixed) * force_per_kg, diffusion_burn, step=True
        ),
        "chamber_ringing": Pulses(
            "chamber", ignition, swing, 0.0, ring_frequency=CHAMBER_MODE / engine.bore
        ),
        "piston_slap": Pulses("liner", crank.time_at(tdcs + slap_angle), slap, PISTON_CONTACT),
    }


def valve_pulses(
    engine: Engine,
    fault: Fault,
    warmth: float,
    crank: Crank,
    tdcs: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Pulses]:
    """The rocker striking each valve, and the valve striking its seat.

    Both happen where the cam's lift, a parabola near its ends, equals the clearance. A wider gap
    is met higher on the ramp: later on opening, earlier on closing, and faster in both.
    """
    pulses = {}
    for valve in engine.valves:
        change = fault.clearance_change if valve.name in fault.valves else 0.0
        clearance = valve.clearance + change * fault.affected(engine.cylinders)[:, None]
        clearance = np.maximum(clearance + CLEARANCE_PER_KELVIN * warmth, 0)
        on_ramp = np.sqrt(2 * clearance / CAM_ACCELERATION)
        shift = on_ramp - np.sqrt(2 * valve.clearance / CAM_ACCELERATION)
        for event, angle, mass, contact in (
            ("opening", valve.opens + shift, -ROCKER_MASS, OILED_CONTACT),
            ("seating", valve.closes - shift, valve.mass, STEEL_CONTACT),
        ):
            angles = tdcs + angle + rng.normal(0, IMPACT_ANGLE_SCATTER, tdcs.shape)
            speed = CAM_ACCELERATION * on_ramp * crank.speed_at(angles)
            impulse = mass * speed * rng.lognormal(0, IMPACT_SCATTER, tdcs.shape)
            pulses[f"{valve.name}_{event}"] = Pulses(
                valve.name, crank.time_at(angles), impulse, contact
            )
    return pulses


def leak_jets(
    cylinders: Cylinders, fault: Fault, crank: Crank, times: np.ndarray, rng: np.random.Generator
) -> list[Jet]:
    """The hiss of gas through a leaking valve, which follows the pressure across it."""
    if not fault.leak_area:
        return []
    engine = cylinders.engine
    thrust = fault.leak_area * (cylinders.pressure() - cylinders.charge_pressure)
    jets = []
    for index in np.flatnonzero(fault.affected(engine.cylinders)).tolist():
        per_degree = np.roll(thrust[index], round(engine.firing_angles[index]))
        strength = JET_FLUCTUATION * crank.sample(per_degree, times)
        jets += [
            Jet(valve, index, strength * rng.standard_normal(len(times))) for valve in fault.valves
        ]
    return jets
