"""A wrong sample rate moves all of a machine's resonances by one factor. Its speed does not."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esnfault.data.measurement.matching import Bar, agreed
from esnfault.data.measurement.profile import Profile
from esnfault.data.measurement.references import Others
from esnfault.data.measurement.spectra import BANDS_PER_OCTAVE, REACH, resonances
from esnfault.data.quality import Finding

# A match at just the rate that other recordings have is less likely to be chance.
RATE_IN_USE = Bar(0.52, 0.75)
OTHER_RATE, OTHER_RATE_IN_REST = Bar(0.63, 0.7), Bar(0.6, 0.8)
# Rates from a quarter to four times the stated one, and a little more.
SHIFTS = np.arange(-2 * BANDS_PER_OCTAVE - 2, 2 * BANDS_PER_OCTAVE + 3)
IS_STATED = np.abs(SHIFTS) <= 1
# Resonances count up to this height, so that a match takes several of them.
FULL_RESONANCE_DB = 3.0
# Chance makes resonances this high, in so short a recording, or a match over so few bands.
CHANCE_DB, FEWEST_SAMPLES = 0.5, 8192
FEWEST_BANDS, LEAST_OVERLAP = 2 * BANDS_PER_OCTAVE, 0.6
# No machine's spectrum falls this far within so few bands, and stays there.
CLIFF_DB, CLIFF_BANDS = 30, 8


def rate_ratio(profile: Profile, others: Others, quorum: float) -> float | None:
    """The true rate over the stated one, if the resonances tell it."""
    own = resonances(_below_cliff(profile.floors))
    likeness = agreed(_likeness(own, others.resonances), quorum)
    best, stated = likeness.argmax(), likeness[IS_STATED].max()
    ratio = 2 ** (-SHIFTS[best] / BANDS_PER_OCTAVE)
    in_use = others.sample_rates / (profile.sample_rate or np.nan)
    in_use = in_use[np.abs(np.log2(in_use / ratio)) < 1.5 / BANDS_PER_OCTAVE]
    if len(in_use) and RATE_IN_USE.is_cleared(likeness[best], stated):
        return float(in_use[0])
    if not OTHER_RATE.is_cleared(likeness[best], stated):
        return 1 if stated >= RATE_IN_USE.least else None
    # Unless it points to a rate in use, one resonance is no proof: a fault may ring another.
    is_highest = np.abs(np.arange(own.shape[1]) - np.nanargmax(own, 1)[:, None]) <= REACH
    rest = agreed(_likeness(np.where(is_highest, np.nan, own), others.resonances), quorum)
    is_proven = OTHER_RATE_IN_REST.is_cleared(rest[best], rest[IS_STATED].max())
    return ratio if is_proven and profile.length >= FEWEST_SAMPLES else None


def wrong_rate(profile: Profile, ratio: float) -> Finding:
    stated, true = "", f"{ratio:.2g} times their rate"
    if rate := profile.sample_rate:
        stated, true = f" of {rate:g} Hz", f"{float(f'{rate * ratio:.3g}'):g} Hz"
    return Finding(
        f"Its sample rate{stated} seems wrong: its resonances match those of other recordings "
        f"only at about {true}.",
        True,
    )


def _below_cliff(floors: np.ndarray) -> np.ndarray:
    """With NaN from where a low-pass filter sets in, which would pass for a resonance."""
    highest_above = np.fmax.accumulate(floors[:, ::-1], 1)[:, ::-1]
    falls = (highest_above[:, :-CLIFF_BANDS] - highest_above[:, CLIFF_BANDS:]).min(0)
    is_beyond = np.r_[falls > CLIFF_DB, np.zeros(CLIFF_BANDS, bool)].cumsum() > 0
    return floors if np.isnan(floors[0, ~is_beyond]).all() else np.where(is_beyond, np.nan, floors)


def _likeness(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(shifts, n): the correlation of a recording's resonances with each other recording's.

    A shift is how many bands higher they lie than the other's.
    """
    is_used = ~np.isnan(others[:, 0]).all(0)
    padded = np.pad(own, ((0, 0), (len(SHIFTS) // 2,) * 2), constant_values=np.nan)
    shifted = sliding_window_view(padded, own.shape[1], 1).swapaxes(0, 1)
    (a, has_a), (b, has_b) = (_rows(each.compress(is_used, -1)) for each in (shifted, others))
    count = has_a @ has_b.T
    chance = count * CHANCE_DB**2 + 1
    likeness = a @ b.T / np.sqrt((a**2 @ has_b.T + chance) * (has_a @ b.T**2 + chance))
    return np.where(count >= np.maximum(FEWEST_BANDS, LEAST_OVERLAP * count.max(0)), likeness, 0)


def _rows(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, channels, bands) as n rows with 0 for NaN, and n rows that are 1 elsewhere."""
    rows = heights.reshape(len(heights), -1).clip(-FULL_RESONANCE_DB, FULL_RESONANCE_DB)
    is_known = ~np.isnan(rows)
    return np.where(is_known, rows, 0), is_known.astype(np.float32)
