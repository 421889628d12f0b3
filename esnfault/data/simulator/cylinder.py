"""Inside the cylinders: fuelling, compression, ignition, pressure and torque."""

from dataclasses import dataclass

import numpy as np

from esnfault.data.simulator.spec import BAR, CYCLE, Engine, Fault, OperatingPoint

POLYTROPIC_INDEX = 1.35  # air, less the heat lost to the walls
ROD_TO_CRANK = 3.3
HEATING_VALUE = 42.7e6  # J/kg of diesel fuel
FUEL_DENSITY = 830.0
INDICATED_EFFICIENCY = 0.46
HEAT_KEPT = 0.82  # the walls take the rest; the pressure curve then gives that efficiency
FRICTION_PRESSURE = 1.5 * BAR  # mean effective; all that an unloaded engine works against
CHARGE_TEMPERATURE = 330.0  # K at the start of compression, when warmed up
EVAPORATED_SHARE = 0.5  # of the fuel injected before ignition, what is ready to burn at once
BURN_ANGLE = 12.0  # scale of the whole burn: 90% is over after 47 degrees
# A choked leak passes about 4 g/s per mm^2 near TDC: 3% of the charge in one compression.
CHARGE_LOSS_PER_AREA = 0.03 / 1e-6


@dataclass(frozen=True)
class Cylinders:
    """The mean state of each cylinder during one recording. Arrays are (cylinders, 1)."""

    engine: Engine
    fuel: np.ndarray
    injection_angle: np.ndarray
    injection_pressure: np.ndarray
    charge_pressure: np.ndarray
    charge_temperature: float

    @classmethod
    def at(
        cls, engine: Engine, point: OperatingPoint, fault: Fault, warmth: float = 0.0
    ) -> Cylinders:
        """`warmth` is the engine's temperature above its usual one, in kelvin."""
        affected = fault.affected(engine.cylinders)[:, None]
        brake_work = 4 * np.pi * point.torque / engine.cylinders
        work = brake_work + FRICTION_PRESSURE * engine.swept_volume
        delivery = 1 + affected * (fault.fuel_factor - 1)
        if point.load == 0:
            # No dynamometer holds the speed, so the governor makes up for the missing fuel.
            delivery /= delivery.mean()
        charge_kept = 1 - affected * CHARGE_LOSS_PER_AREA * fault.leak_area
        return cls(
            engine,
            fuel=delivery * work / (INDICATED_EFFICIENCY * HEATING_VALUE),
            injection_angle=point.injection_angle + affected * fault.injection_angle_change,
            injection_pressure=point.injection_pressure
            + affected * fault.injection_pressure_change,
            charge_pressure=point.intake_pressure * charge_kept,
            charge_temperature=CHARGE_TEMPERATURE + warmth,
        )

    @property
    def injection_rate(self) -> np.ndarray:
        """Flow through the nozzle in kg/s, by Bernoulli's equation."""
        return self.engine.nozzle_area * np.sqrt(2 * FUEL_DENSITY * self.injection_pressure)

    @property
    def ignition_delay(self) -> np.ndarray:
        """Seconds from injection to ignition: an Arrhenius law in the compressed air's state."""
        compression = self._compression(self.injection_angle)
        pressure = self.charge_pressure * compression**POLYTROPIC_INDEX
        temperature = self.charge_temperature * compression ** (POLYTROPIC_INDEX - 1)
        # A harder spray has finer drops, which evaporate sooner.
        atomisation = (self.injection_pressure / (1000 * BAR)) ** -0.15
        return 3.5e-3 * (BAR / pressure) * np.exp(2100 / temperature) * atomisation

    def premixed_fuel(self, fuel: np.ndarray, delay: np.ndarray) -> np.ndarray:
        """The mass that burns at once on ignition."""
        return EVAPORATED_SHARE * np.minimum(fuel, self.injection_rate * delay)

    def volume(self, angle: np.ndarray) -> np.ndarray:
        radians = np.radians(angle)
        rod = np.sqrt(ROD_TO_CRANK**2 - np.sin(radians) ** 2)
        travel = (1 - np.cos(radians) + ROD_TO_CRANK - rod) / 2
        return self.engine.swept_volume * (travel + 1 / (self.engine.compression_ratio - 1))

    def pressure_rise(self, fuel: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """The rise from burning `fuel` at constant volume."""
        return (POLYTROPIC_INDEX - 1) * HEAT_KEPT * HEATING_VALUE * fuel / self.volume(angle)

    def pressure(self) -> np.ndarray:
        """Mean pressure (cylinders, 720) at each whole degree after a cylinder's firing TDC."""
        angle = np.arange(-180.0, 180.0)
        burning = np.maximum(angle - self.injection_angle, 0) / BURN_ANGLE
        burnt = self.fuel * burning * np.exp(-burning) / BURN_ANGLE
        polytrope = self._compression(angle) ** POLYTROPIC_INDEX
        heating = np.cumsum(self.pressure_rise(burnt, angle) / polytrope, axis=1)
        blowdown = np.minimum(1, (180 - angle) / 50)  # the exhaust opens about 50 degrees early
        closed = (self.charge_pressure + heating * blowdown) * polytrope
        breathing = np.broadcast_to(self.charge_pressure, closed.shape)
        return np.hstack([closed[:, 180:], breathing, closed[:, :180]])

    def torque_ripple(self) -> np.ndarray:
        """Gas torque less its mean, at each whole degree after cylinder 1's firing TDC."""
        angle = np.arange(CYCLE)
        volume_per_radian = np.degrees(self.volume(angle + 0.5) - self.volume(angle - 0.5))
        each = (self.pressure() - BAR) * volume_per_radian
        shifts = self.engine.firing_angles.round().astype(int)
        torque = np.sum([np.roll(*pair) for pair in zip(each, shifts, strict=True)], axis=0)
        return torque - torque.mean()

    def _compression(self, angle: np.ndarray) -> np.ndarray:
        return self.volume(np.array(180.0)) / self.volume(angle)
