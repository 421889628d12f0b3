"""The crank's motion. Everything else takes its timing from this curve."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from esnfault.data.simulator.spec import CYCLE

START_ANGLE = -60.0  # the tacho's mark: early enough to keep cylinder 1's combustion whole
MARGIN_CYCLES = 2  # the engine runs before and after a recording
ANGLE_STEP = 3
SPEED_WANDER = 0.001  # relative; a governor holds a few r/min
WANDER_CYCLES = 2.0
TACHO_VOLTS = 5.0
TACHO_PULSE_ANGLE = 20.0
TACHO_EDGE_SAMPLES = 1.5  # slow enough to locate an edge between samples


@dataclass(frozen=True)
class Crank:
    """Crank angle (degrees after a firing TDC of cylinder 1) against time; any rising curve."""

    angles: np.ndarray
    times: np.ndarray

    def time_at(self, angles: np.ndarray) -> np.ndarray:
        return np.interp(angles, self.angles, self.times)

    def angle_at(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.times, self.angles)

    def speed_at(self, angles: np.ndarray) -> np.ndarray:
        """Degrees a second."""
        return 1 / (self.time_at(angles + 0.5) - self.time_at(angles - 0.5))

    def sample(self, per_degree: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The course in time of a quantity that is given at each whole degree of a cycle."""
        at_angles = per_degree.take(self.angles.round().astype(int) % int(CYCLE))
        return np.interp(times, self.times, at_angles)


def steady_crank(
    rpm: float, cycles: int, torque_ripple: np.ndarray, inertia: float, rng: np.random.Generator
) -> Crank:
    """A crank that passes the mark at time 0 and averages exactly `rpm` over `cycles` cycles."""
    first, last = START_ANGLE, START_ANGLE + cycles * CYCLE
    margin = MARGIN_CYCLES * CYCLE
    angles = np.arange(first - margin, last + margin + 1, ANGLE_STEP)

    energy = np.cumsum(torque_ripple) * np.radians(1)
    ripple = (energy - energy.mean()) / (inertia * (rpm * np.pi / 30) ** 2)
    knots = angles[:: int(CYCLE) // ANGLE_STEP]
    unit_wander = gaussian_filter1d(rng.standard_normal(len(knots)), WANDER_CYCLES)
    unit_wander *= np.sqrt(2 * np.sqrt(np.pi) * WANDER_CYCLES)  # what the smoothing took away
    speed = 1 + ripple[angles.astype(int) % int(CYCLE)]
    speed += SPEED_WANDER * np.interp(angles, knots, unit_wander)

    elapsed = np.cumsum(1 / speed)
    start, end = np.interp([first, last], angles, elapsed)
    return Crank(angles, (elapsed - start) / (end - start) * cycles * 120 / rpm)


def tacho_signal(crank: Crank, times: np.ndarray, sample_rate: int) -> np.ndarray:
    """One pulse a revolution, in volts. It rises through half its height at the mark."""
    angles = crank.angle_at(times)
    past_mark = (angles - START_ANGLE + 180) % 360 - 180
    edge = TACHO_EDGE_SAMPLES * crank.speed_at(angles) / sample_rate
    pulse = np.tanh(past_mark / edge) - np.tanh((past_mark - TACHO_PULSE_ANGLE) / edge)
    return TACHO_VOLTS * pulse / 2
