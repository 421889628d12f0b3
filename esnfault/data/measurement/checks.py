"""From a recording's profile, and those of others, to what is wrong with its measurement."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from esnfault.data.measurement import sensors, shaft
from esnfault.data.measurement.profile import Profile
from esnfault.data.measurement.references import QUORUM, Others, agreed, chosen
from esnfault.data.measurement.samples import sample_findings
from esnfault.data.measurement.spectra import BANDS_PER_OCTAVE, resonances
from esnfault.data.quality import Finding

# For another reading to win: the correlation with other recordings that it must reach, and the
# share that it may leave of what the stated reading leaves unexplained.
SWAPPED, SWAPPED_RESONANCES = (0.4, 0.6), (0.3, 0.75)
OTHER_RATE, OTHER_RATE_IN_REST = (0.68, 0.7), (0.62, 0.8)
OTHER_SPEED = 0.6, 0.8
SURE = 0.8
# In a shorter recording, chance makes resonances.
FEWEST_SAMPLES = 8192
# A dead channel is far smoother than ever and somewhat quiet, or far quieter than ever and either
# somewhat smooth or alone in that.
SMOOTH_SHARE, SMOOTH_DB = 0.4, 0.4
QUIETER_DB, FAR_QUIETER_DB = 6, 20


def check(
    profile: Profile,
    others: Others | None,
    window: float = 0,
    uses_speed: bool = True,
    quorum: float = 0,
) -> list[Finding]:
    """What is wrong with a measurement.

    Args:
        others: recordings by the same sensors, if there are any.
        window: the length of the model's windows, in the recording's samples.
        uses_speed: whether the model's answer depends on the stated speed.
        quorum: the share of the others that must agree. One is enough if they are known to be good.
    """
    findings = list(sample_findings(profile, others, window))
    floors = others.floors[~np.isnan(others.floors).all((1, 2))] if others else np.empty(0)
    is_live = np.array([each.low < each.high for each in profile.channels])
    is_rate_sure = False
    if not np.isnan(profile.floors).all():
        if dead := list(_dead(profile, is_live, floors, quorum)):
            return findings + dead
        if others and len(floors) and is_live.all():
            if swapped := _swapped(profile, floors, quorum):
                return [*findings, swapped]
            if rate_ratio := _rate_ratio(profile, others, quorum):
                if rate_ratio != 1:
                    return [*findings, _wrong_rate(profile, rate_ratio)]
                is_rate_sure = True
    if profile.rpm and (ratio := _speed_ratio(profile, others, quorum)):
        findings.append(
            Finding(
                f"The signal contradicts the stated speed of {profile.rpm:.0f} r/min: it points to "
                f"about {float(f'{profile.rpm * ratio:.3g}'):g} r/min"
                f"{'' if is_rate_sure else ', or to a wrong sample rate'}.",
                not profile.has_tacho and (uses_speed or not is_rate_sure),
            )
        )
    return findings


def check_together(profiles: Sequence[Profile]) -> list[list[Finding]]:
    """The findings for each recording of a data set, with the rest as its references."""
    alike = defaultdict(list)
    for at, each in enumerate(profiles):
        alike[len(each.channels), each.sample_rate is None].append(at)
    findings = {}
    for members in alike.values():
        picked = np.array(members)[chosen(len(members))]
        references = Others.of([profiles[at] for at in picked])
        for at in members:
            others = references.only(picked != at) if at in picked else references
            findings[at] = check(profiles[at], others if len(members) > 1 else None, quorum=QUORUM)
    return [findings[at] for at in range(len(profiles))]


def _wins(rival: np.ndarray, stated: np.ndarray, least: float, share: float) -> np.ndarray:
    return (rival >= least) & (1 - rival < share * (1 - stated))


def _rival(likeness: np.ndarray, is_stated: np.ndarray, *limits: float) -> int | None:
    """The position of the best of several readings, if it clearly beats the stated one."""
    best = int(likeness.argmax())
    return best if _wins(likeness[best], likeness[is_stated].max(), *limits) else None


def _dead(
    profile: Profile, is_live: np.ndarray, floors: np.ndarray, quorum: float
) -> Iterator[Finding]:
    level, texture = sensors.level_and_texture(profile.floors)
    if len(floors):
        levels, textures = sensors.level_and_texture(floors)
        fall, smoothest = -agreed(-levels.T, quorum) - level, -agreed(-textures.T, quorum)
        is_dead = (np.median(levels, 0) - level > QUIETER_DB) & (texture < SMOOTH_SHARE * smoothest)
        is_dead |= (fall > FAR_QUIETER_DB) & (texture < 1.5 * SMOOTH_SHARE * smoothest)
        is_dead |= fall > FAR_QUIETER_DB + max(fall.min(), 0)
    else:
        units = np.array([each.unit or "" for each in profile.channels])
        is_sound = (units == units[:, None]) & (texture > 2 * SMOOTH_DB)
        is_dead = (is_sound & (level > level[:, None] + FAR_QUIETER_DB)).any(1)
        is_dead &= texture < SMOOTH_DB
    for row in np.flatnonzero(is_dead & is_live):
        yield Finding(
            f"Channel {profile.channels[row].name} is dead: it holds little but noise or hum, so "
            "its sensor or the machine is off.",
            bool(len(floors)),
        )


def _swapped(profile: Profile, floors: np.ndarray, quorum: float) -> Finding | None:
    if len(profile.channels) < 2:
        return None

    def readings(own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likeness = sensors.pair_likeness(own, other)
        return agreed(-likeness, quorum), agreed(likeness, quorum)

    swapped, stated = readings(profile.floors, floors)
    if not (is_swapped := _wins(swapped, stated, *SWAPPED)).any():
        return None
    # A fault that grows in one channel also turns a difference round, but moves no resonance.
    has_moved = _wins(
        *readings(resonances(profile.floors), resonances(floors)), *SWAPPED_RESONANCES
    )
    gains = np.where(is_swapped & (has_moved | (swapped > SURE)), swapped - stated, 0)
    if not gains.any():
        return None
    first, second = sorted(np.unravel_index(gains.argmax(), gains.shape))
    return Finding(
        f"Channels {profile.channels[first].name} and {profile.channels[second].name} seem to be "
        "swapped: each has the spectrum that the other has in other recordings. Check the cables.",
        True,
    )


def _rate_ratio(profile: Profile, others: Others, quorum: float) -> float | None:
    """The true rate over the stated one, if the resonances tell it."""
    own, other = resonances(profile.floors), resonances(others.floors)
    likeness = agreed(sensors.shifted_likeness(own, other), quorum)
    if (at := _rival(likeness, sensors.IS_STATED, *OTHER_RATE)) is None:
        return 1 if likeness[sensors.IS_STATED].max() >= OTHER_RATE[0] else None
    ratio = 2 ** (-sensors.SHIFTS[at] / BANDS_PER_OCTAVE)
    usual = others.sample_rates / (profile.sample_rate or np.nan)
    if len(usual := usual[np.abs(np.log2(usual / ratio)) < 1.5 / BANDS_PER_OCTAVE]):
        return float(usual[0])
    # Unless it points to a rate in use, one resonance is no proof: a fault may ring another.
    if profile.length < FEWEST_SAMPLES:
        return None
    rest = agreed(sensors.shifted_likeness(sensors.without_highest(own), other), quorum)
    return ratio if _wins(rest[at], rest[sensors.IS_STATED].max(), *OTHER_RATE_IN_REST) else None


def _wrong_rate(profile: Profile, ratio: float) -> Finding:
    stated, true = "", f"{ratio:.2g} times their rate"
    if rate := profile.sample_rate:
        stated, true = f" of {rate:g} Hz", f"{float(f'{rate * ratio:.3g}'):g} Hz"
    return Finding(
        f"Its sample rate{stated} seems wrong: its resonances match those of other recordings "
        f"only at about {true}.",
        True,
    )


def _speed_ratio(profile: Profile, others: Others | None, quorum: float) -> float | None:
    if not profile.lines.any():
        return None
    if others and len(patterns := others.patterns[others.patterns.any(1)]):
        likeness = agreed(shaft.likeness(profile.lines, patterns), quorum)
        stated, at = (
            likeness[shaft.IS_STATED].max(),
            _rival(likeness, shaft.IS_STATED, *OTHER_SPEED),
        )
        if at is not None and not (shaft.IS_NEAR[at] and stated >= SURE):
            return float(shaft.RATIOS[at])
        if stated >= OTHER_SPEED[0]:
            return None
    # A model that has learnt from such recordings expects it: a gear may lie between.
    is_expected = others and not quorum and others.is_contradicted.mean() > 0.5
    return None if is_expected else shaft.rival_ratio(profile.lines)
