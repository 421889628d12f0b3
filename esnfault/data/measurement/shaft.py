"""Which speed the lines of a recording point to, as a ratio to the stated one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esnfault.data.measurement.spectra import FIRST_ORDER, STEPS_PER_OCTAVE

# Slip, load and a rounded figure put a true speed this share off the stated one.
TOLERANCE = 0.045
# Beyond 2.4 times the speed lie the orders of bearing faults, whose lines can outshine a shaft's.
SHIFTS = np.arange(-int(1.3 * STEPS_PER_OCTAVE), int(1.25 * STEPS_PER_OCTAVE))
RATIOS = 2 ** (SHIFTS / STEPS_PER_OCTAVE)
IS_STATED = np.abs(np.log(RATIOS)) <= TOLERANCE
# An idling engine hunts, so a speed this close is a rival only if the stated one has no trace.
NEAR = 0.12
IS_NEAR = np.abs(np.log(RATIOS)) <= NEAR
# An engine has lines at half its speed, and at its firing order.
IS_KINDRED = (np.abs(np.log(RATIOS[:, None] / [0.5, 1.5, 2])) <= [NEAR, TOLERANCE, TOLERANCE]).any(
    1
)

HARMONICS = np.rint(STEPS_PER_OCTAVE * np.log2(np.arange(1, 9))).astype(int)
# A line counts up to this height, so that a family takes several of them.
FULL_LINE_DB = 15
CLEAR_FAMILY_DB, FAINT_FAMILY_DB = 4.5, 2.5
# A family is absent beside one that is this many times as strong.
OUTSHONE, OUTSHONE_NEAR = 1.6, 2.0
# The orders from 0.45 to 12 are compared with those of other recordings.
COMPARED = slice(FIRST_ORDER - 166, FIRST_ORDER + 518)
HIGHEST_LINE_DB = 30


def _harmonics(lines: np.ndarray) -> np.ndarray:
    """(ratios, harmonics): the height of each multiple of each speed."""
    heights = lines.astype(np.float32).clip(max=FULL_LINE_DB).mean(0)
    return heights[FIRST_ORDER + SHIFTS[:, None] + HARMONICS]


def rival_ratio(lines: np.ndarray) -> float | None:
    """Another speed that has a clear family of lines, if the stated one has none."""
    harmonics = _harmonics(lines)
    families = harmonics.mean(1)
    # Without its first line and its odd ones, a family is only part of a faster one.
    is_own = (harmonics[:, 0] >= 0.3 * families) & (harmonics[:, ::2].mean(1) >= 0.6 * families)
    least = np.where(IS_NEAR, OUTSHONE_NEAR, OUTSHONE) * families[IS_STATED].max()
    rivals = np.where(is_own & ~IS_KINDRED & (families > least), families, 0)
    if rivals.max() < max(CLEAR_FAMILY_DB, families[IS_NEAR].max()):
        return None
    # An engine's half orders are as good a family as its whole ones: take the nearer.
    return float(RATIOS[np.argmax(rivals * (1 - 0.2 * np.abs(np.log2(RATIOS))))])


def is_borne_out(lines: np.ndarray) -> bool:
    """Whether the stated speed has a family of lines that no other outshines."""
    families = _harmonics(lines).mean(1)
    return families[IS_STATED].max() >= max(FAINT_FAMILY_DB, families[~IS_KINDRED].max() / OUTSHONE)


def pattern(lines: np.ndarray) -> np.ndarray:
    """The lines as a vector of length 1, or zeros unless they bear out the stated speed."""
    compared = lines[:, COMPARED].astype(np.float32).clip(max=HIGHEST_LINE_DB).ravel()
    compared -= compared.mean()
    return compared / np.linalg.norm(compared) if is_borne_out(lines) else np.zeros_like(compared)


def likeness(lines: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """(ratios, patterns): the correlation of the lines with each pattern, at each speed."""
    heights = lines.astype(np.float32).clip(max=HIGHEST_LINE_DB)
    views = sliding_window_view(heights, COMPARED.stop - COMPARED.start, 1)
    shifted = views.swapaxes(0, 1)[COMPARED.start + SHIFTS].reshape(len(SHIFTS), -1)
    shifted -= shifted.mean(1, keepdims=True)
    return shifted @ patterns.T / np.sqrt(np.vecdot(shifted, shifted) + 1)[:, None]
