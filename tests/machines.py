"""Made-up turning machines. Faults keep their orders at any speed, and resonances their pitch."""

import numpy as np

RATE, WINDOW = 8000, 4096
# The order at which each fault strikes.
STRIKES = {"normal": 0, "outer": 3.57, "inner": 5.43}


def turning(label, rpm, rng, length=WINDOW, machine=0, cylinders=None):
    """`rpm` is one speed, or one for each sample. An engine's `misfire` skips one cylinder."""
    turns = rng.uniform(0, 2) + np.cumsum(np.broadcast_to(rpm, length) / 60 / RATE)
    x = sum(np.sin(2 * np.pi * order * turns + 7 * rng.random()) / order for order in (1, 2, 9, 23))
    events = np.floor(turns * (cylinders / 2 if cylinders else STRIKES[label]))
    strikes = np.diff(events, prepend=events[0])
    if label == "misfire":
        strikes *= events % cylinders > 0
    x = 0.5 * x + 0.3 * rng.standard_normal(length) + 10 * strikes
    shares = np.fft.rfftfreq(length) * 2 / np.random.default_rng(machine).uniform(0.1, 0.9, (4, 1))
    response = 0.5 + (2 / (1 + 30j * (shares - 1))).sum(0)
    return (0.02 * np.fft.irfft(np.fft.rfft(x) * response, length)).astype(np.float32)


def windows(speeds, seed=0, count=3, **options):
    """x, y and rpm: `count` windows at each of the speeds that `speeds` lists for each class."""
    rng = np.random.default_rng(seed)
    y, rpm = zip(*[(label, at) for label in speeds for at in speeds[label]] * count, strict=True)
    x = [turning(label, at, rng, **options) for label, at in zip(y, rpm, strict=True)]
    return np.stack(x), np.array(y), np.array(rpm, float)


def at(*speeds, labels=STRIKES):
    return dict.fromkeys(labels, speeds)
