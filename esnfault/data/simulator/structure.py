"""From forces to one sensor's acceleration, through the modes of the head and block."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal
from scipy.special import factorial

from esnfault.data.simulator.sources import Jet, Pulses
from esnfault.data.simulator.spec import Engine, Mount
from esnfault.errors import require

MODES = 24
LOWEST_MODE, HIGHEST_MODE = 600.0, 14_000.0  # Hz: from block bending to the head's local modes
MODAL_MASS = 80.0  # kg at 1 kHz; a higher mode moves a smaller part of the casting
DAMPING = 0.04  # at 1 kHz, for bolted cast iron; the joints damp higher modes less
SOFTENING_PER_KELVIN = 3e-4  # relative fall in a mode's frequency
WAVE_SPEED = 2500.0  # m/s, bending waves in a thick casting
SPREADING_DISTANCE = 0.1  # amplitude falls with the root of the distance beyond this
JOINT_LAG = 60e-6  # s/m: each wall and gasket on the way takes out high frequencies
# Metres below the sensors, which sit on the cover.
SITE_DEPTHS = {"injector": 0.08, "intake": 0.1, "exhaust": 0.1, "chamber": 0.14, "liner": 0.25}

BACKGROUND_FORCE = 0.05  # N per root Hz at 1000 r/min: gears, bearings, pumps and gas flow
BACKGROUND_DISTANCE = 0.5  # m, down to the crankcase and the timing gears
SENSOR_NOISE = 0.3  # m/s^2 RMS, for a miniature accelerometer and its converter

RING_SECONDS = 0.03  # the lowest mode has fallen by 45 dB
PASSBAND = 0.8  # of the Nyquist frequency, as in an analyser's anti-alias filter
LEAD_SAMPLES = 48  # room for that filter, which has no delay and so starts early
SHIFT_ORDERS = np.arange(8)  # Taylor terms that shift a pulse by half a sample to within 2e-4


class Casting:
    """What temperature leaves alone: the mode shapes, and the routes to one sensor."""

    def __init__(self, engine: Engine, mount: Mount) -> None:
        rate = engine.sample_rate
        self.length = fft.next_fast_len(round(RING_SECONDS * rate) + LEAD_SAMPLES, real=True)
        self.frequencies = fft.rfftfreq(self.length, 1 / rate)
        # Just off zero, where a step's transform is infinite and the acceleration is nil.
        self.s = 2j * np.pi * np.maximum(self.frequencies, 1e-6)
        orders = SHIFT_ORDERS[:, None]
        self.taylor = ((-self.s / rate) ** orders / factorial(orders)).astype(np.complex64)
        past_passband = (2 * self.frequencies / rate - PASSBAND) / (1 - PASSBAND)
        anti_alias = np.cos(np.pi / 2 * past_passband.clip(0, 1)) ** 2
        self.acquisition = anti_alias * np.exp(-self.s * LEAD_SAMPLES / rate)

        # It is the same engine in every recording, so the user's seed plays no part.
        rng = np.random.default_rng(engine.cylinders)
        irregularity = rng.lognormal(0, 0.03, MODES)
        self.natural = np.geomspace(LOWEST_MODE, HIGHEST_MODE, MODES) * irregularity
        wavenumbers = 2 * np.pi * self.natural / WAVE_SPEED
        sensor_phases = rng.uniform(0, 2 * np.pi, (2, MODES))[int(mount.vertical)]
        sensor_position = mount.position * engine.cylinder_pitch
        self.at_sensor = np.cos(wavenumbers * sensor_position + sensor_phases)

        positions = np.arange(engine.cylinders)[:, None] * engine.cylinder_pitch
        self.at_source, self.routes = {}, {}
        for site, depth in SITE_DEPTHS.items():
            phases = rng.uniform(0, 2 * np.pi, MODES)
            self.at_source[site] = np.cos(wavenumbers * positions + phases)
            self.routes[site] = self.route(np.hypot(positions - sensor_position, depth))

    def route(self, distance: float | np.ndarray) -> np.ndarray:
        """Delay, spreading and loss of high frequencies over `distance`, then the acquisition."""
        spreading = np.sqrt(np.minimum(1, SPREADING_DISTANCE / distance))
        delay = np.exp(-self.s * distance / WAVE_SPEED)
        return spreading * delay / (1 + self.s * JOINT_LAG * distance) * self.acquisition

    def accelerances(self, warmth: float) -> np.ndarray:
        """Each mode's acceleration at the sensor per unit force, (modes, frequencies)."""
        kilohertz = self.natural[:, None] / 1000
        omega = 2 * np.pi * self.natural[:, None] * (1 - SOFTENING_PER_KELVIN * warmth)
        damping, mass, s = DAMPING * kilohertz**-0.3, MODAL_MASS / kilohertz, self.s
        resonance = s * s / (s * s + 2 * damping * omega * s + omega**2)
        return self.at_sensor[:, None] / mass * resonance


_casting = cache(Casting)


class Structure:
    """The paths from every source to one sensor, at one temperature."""

    def __init__(self, engine: Engine, mount: Mount, warmth: float = 0.0) -> None:
        self.casting = _casting(engine, mount)
        self.sample_rate, self.length = engine.sample_rate, self.casting.length
        self.modes = self.casting.accelerances(warmth)
        self.paths = {
            site: self.casting.at_source[site] @ self.modes * route
            for site, route in self.casting.routes.items()
        }

    def ring(self, sources: Iterable[Pulses], samples: int) -> np.ndarray:
        """The acceleration that the pulses cause, from time 0.

        A pulse's response is placed at the nearest sample, and moved the rest of the way by a
        Taylor series in its derivatives. That makes all pulses of a source one matrix product.
        """
        # Pulses outside the recording land in the padding.
        padded = np.zeros(samples + 2 * self.length, np.float32)
        windows = sliding_window_view(padded, self.length, writeable=True)
        taylor = self.casting.taylor
        for pulses in sources:
            spectra = self.paths[pulses.site] * pulses.spectrum(self.casting.s) * self.sample_rate
            derivatives = fft.irfft(spectra.astype(np.complex64)[:, None] * taylor, self.length)
            position = pulses.times * self.sample_rate - LEAD_SAMPLES + self.length
            nearest = position.round()
            require(
                (np.diff(nearest) >= self.length).all(),
                f"the simulator needs engine cycles longer than {RING_SECONDS} s",
            )
            powers = np.vander((position - nearest).ravel(), len(SHIFT_ORDERS), increasing=True)
            weights = powers.reshape(*position.shape, -1) * pulses.sizes[..., None]
            starts = nearest.astype(int).clip(0, samples + self.length)
            for cylinder, cylinder_starts in enumerate(starts):
                responses = weights[cylinder].astype(np.float32) @ derivatives[cylinder]
                windows[cylinder_starts] += responses
        return padded[self.length : -self.length]

    def hiss(self, jet: Jet) -> np.ndarray:
        """The acceleration that a continuous force causes."""
        response = fft.irfft(self.paths[jet.site][jet.cylinder], self.length)
        return signal.oaconvolve(jet.force, response)[LEAD_SAMPLES:][: len(jet.force)]

    def noise(self, rpm: float, samples: int, rng: np.random.Generator) -> np.ndarray:
        """Random forces from the running gear through the same modes, and the sensor's noise."""
        force = BACKGROUND_FORCE * rpm / 1000 * np.sqrt(self.sample_rate / 2)
        path = np.abs(self.casting.route(BACKGROUND_DISTANCE))
        # The forces act everywhere, so modes add in power, with their shapes' mean square of 1/2.
        structural = force * path * np.linalg.norm(self.modes, axis=0) / np.sqrt(2)
        size = fft.next_fast_len(samples, True)
        colour = np.interp(
            fft.rfftfreq(size, 1 / self.sample_rate),
            self.casting.frequencies,
            np.hypot(structural, SENSOR_NOISE) * np.sqrt(size / 2),
        )
        white = rng.standard_normal(2 * len(colour), np.float32).view(np.complex64)
        return fft.irfft(white * colour.astype(np.float32), size)[:samples]
