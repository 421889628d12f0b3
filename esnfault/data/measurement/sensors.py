"""Dead channels and swapped cables, from the floors of the channels' spectra."""

import numpy as np

from esnfault.data.measurement.matching import SURE, Bar, agreed
from esnfault.data.measurement.profile import Profile
from esnfault.data.measurement.references import Others
from esnfault.data.measurement.spectra import level_and_texture, resonances
from esnfault.data.quality import Finding

# A dead channel is far smoother than ever and somewhat quiet. Or it is far quieter than ever, and
# somewhat smoother, or white, or the only one to be so quiet.
SMOOTHER, FAR_SMOOTHER = 0.6, 0.4
QUIETER_DB, FAR_QUIETER_DB = 6, 20
WHITE_DB = 1.5
# With nothing to compare with: the textures of electrical noise, and of any machine.
NOISE_DB, MACHINE_DB = 0.4, 0.8

SWAPPED, RESONANCES_SWAPPED = Bar(0.4, 0.6), Bar(0.3, 0.75)
# Two channels that differ by this little may do so by chance, and must not correlate well.
CHANCE_DB = 2.0
# A channel's gain is more easily changed than its spectrum, so it counts less.
GAIN_WEIGHT = 0.5


def dead_channels(profile: Profile, others: Others | None, quorum: float) -> list[Finding]:
    level, texture = level_and_texture(profile.floors)
    if others:
        fall = -agreed(-others.levels.T, quorum) - level
        smoothest = -agreed(-others.textures.T, quorum)
        is_quiet = np.median(others.levels, 0) - level > QUIETER_DB
        # A healthy machine is the quietest, and a long recording the smoothest.
        is_quiet &= (fall > QUIETER_DB) | (texture < NOISE_DB)
        is_dead = is_quiet & (texture < FAR_SMOOTHER * smoothest)
        is_white = np.nanstd(profile.floors, -1) < WHITE_DB
        is_dead |= (fall > FAR_QUIETER_DB) & ((texture < SMOOTHER * smoothest) | is_white)
        is_dead |= fall > FAR_QUIETER_DB + max(fall.min(), 0)
    else:
        units = np.array([each.unit or "" for each in profile.channels])
        is_louder = (units == units[:, None]) & (level > level[:, None] + FAR_QUIETER_DB)
        is_dead = (is_louder & (texture > MACHINE_DB)).any(1) & (texture < NOISE_DB)
    return [
        Finding(
            f"Channel {channel.name} seems dead: little of the machine is heard in it. Check its "
            "sensor, and that the machine runs.",
            others is not None,
        )
        for channel, is_found in zip(profile.channels, is_dead, strict=True)
        if is_found and not channel.is_flat
    ]


def swapped_cables(profile: Profile, others: Others, quorum: float) -> list[Finding]:
    """The pair of channels that most clearly looks swapped, if any does."""
    if len(profile.channels) < 2:
        return []

    def readings(own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likeness = _pair_likeness(own, other)
        return agreed(-likeness, quorum), agreed(likeness, quorum)

    swapped, stated = readings(profile.floors, others.floors)
    if (is_swapped := SWAPPED.is_cleared(swapped, stated)).any():
        # A fault that grows in one channel also turns a difference round, but moves no resonance.
        in_detail = readings(resonances(profile.floors), others.resonances)
        is_swapped &= (swapped > SURE) | RESONANCES_SWAPPED.is_cleared(*in_detail)
    if not is_swapped.any():
        return []
    pair = np.unravel_index((is_swapped * (swapped - stated)).argmax(), stated.shape)
    first, second = (profile.channels[row].name for row in sorted(pair))
    text = f"Channels {first} and {second} seem to be swapped, by their spectra in other recordings"
    return [Finding(f"{text}: check the cables.", True)]


def _pair_likeness(floors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(channels, channels, n): how like that in each other recording a pair's difference is.

    The difference of two channels depends on where they are, and little on what shakes them.
    Swapped cables negate it.
    """
    is_used = ~np.isnan(floors[0])
    floors, others = floors[:, is_used], others[..., is_used]
    is_shared = ~np.isnan(others[:, :1])
    count = is_shared.sum(-1, keepdims=True, dtype=np.float32).clip(1)

    def centred(values: np.ndarray) -> np.ndarray:
        values = np.where(is_shared, values - values.mean(-2, keepdims=True), 0)
        return values - (1 - GAIN_WEIGHT) * values.sum(-1, keepdims=True) / count

    def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        gram = a @ b.mT / count
        own = np.diagonal(gram, axis1=1, axis2=2)
        return own[:, :, None] + own[:, None] - gram - gram.mT

    own, other = centred(floors), centred(others)
    sizes = (products(own, own) + CHANCE_DB**2) * (products(other, other) + CHANCE_DB**2)
    return np.moveaxis(products(own, other) / np.sqrt(sizes), 0, -1)
