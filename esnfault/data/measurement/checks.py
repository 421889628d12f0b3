"""From a recording's profile, and those of others, to what is wrong with its measurement."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from esnfault.data.measurement import shaft
from esnfault.data.measurement.matching import SURE, Bar, agreed
from esnfault.data.measurement.profile import Profile
from esnfault.data.measurement.rate import rate_ratio, wrong_rate
from esnfault.data.measurement.references import Others, chosen
from esnfault.data.measurement.samples import sample_findings
from esnfault.data.measurement.sensors import dead_channels, swapped_cables
from esnfault.data.measurement.spectra import level_and_texture
from esnfault.data.quality import OFF_BELOW_LOUD_DB, Finding

# Among recordings that nobody has vouched for, this share must agree with a reading.
QUORUM = 0.25
OTHER_SPEED = Bar(0.6, 0.8)


def check(
    profile: Profile,
    others: Others | None,
    window: float = 0,
    uses_speed: bool = True,
    quorum: float = 0,
) -> list[Finding]:
    """What is wrong with a measurement.

    A dead channel distorts what is checked after it, and so do swapped cables and a wrong rate.
    Only the first of these is named.

    Args:
        others: recordings by the same sensors, if there are any.
        window: the length of the model's windows, in the recording's samples.
        uses_speed: whether the model's answer depends on the stated speed.
        quorum: the share of the others that must agree. One is enough if they are known to be good.
    """
    findings, rate = list(sample_findings(profile, others, window)), None
    if not np.isnan(profile.floors).all():
        compared = others and others.only(~np.isnan(others.levels[:, 0]))
        if dead := dead_channels(profile, compared, quorum):
            return findings + dead
        if compared and not any(each.is_flat for each in profile.channels):
            if swapped := swapped_cables(profile, compared, quorum):
                return findings + swapped
            if (rate := rate_ratio(profile, compared, quorum)) and rate != 1:
                return [*findings, wrong_rate(profile, rate)]
    if profile.rpm and (ratio := _speed_ratio(profile.lines, others, quorum, bool(rate))):
        text = (
            f"The signal contradicts the stated speed of {profile.rpm:.0f} r/min: it points to "
            f"about {float(f'{profile.rpm * ratio:.3g}'):g} r/min"
            f"{'' if rate else ', or to a wrong sample rate'}."
        )
        findings.append(Finding(text, not profile.has_tacho and (uses_speed or not rate)))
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
            findings[at] = check(profiles[at], references.only(picked != at), quorum=QUORUM)
    return [findings[at] for at in range(len(profiles))]


def dead_among(profiles: Sequence[Profile], quorum: float = QUORUM) -> np.ndarray:
    """Which of these recordings, all by the same sensors, have a channel that seems dead or off."""
    is_dead = np.zeros(len(profiles), bool)
    measured = np.flatnonzero([not np.isnan(each.floors).all() for each in profiles])
    if len(measured) > 1:
        picked = measured[chosen(len(measured))]
        references = Others.of([profiles[at] for at in picked])
        for at in measured:
            own, others = profiles[at], references.only(picked != at)
            fall = (
                np.quantile(references.levels, quorum, 0, method="higher")
                - level_and_texture(own.floors)[0]
            )
            is_dead[at] = fall.max() > OFF_BELOW_LOUD_DB or bool(dead_channels(own, others, quorum))
    return is_dead


def _speed_ratio(
    lines: np.ndarray, others: Others | None, quorum: float, is_same_machine: bool
) -> float | None:
    """The true speed over the stated one, if the lines contradict that."""
    if not lines.any():
        return None
    if others and len(patterns := others.patterns[others.patterns.any(1)]):
        likeness = agreed(shaft.likeness(lines, patterns), quorum)
        best, stated = likeness.argmax(), likeness[shaft.IS_STATED].max()
        is_hunting = shaft.IS_NEAR[best] and stated >= SURE
        # Another machine has another pattern: with fewer cylinders, it seems to run slower.
        is_comparable = is_same_machine or not shaft.is_borne_out(lines)
        if OTHER_SPEED.is_cleared(likeness[best], stated) and is_comparable and not is_hunting:
            return float(shaft.RATIOS[best])
        if stated >= OTHER_SPEED.least:
            return None
    # A model that has learnt from such recordings expects it: a gear may lie between.
    is_expected = others and not quorum and others.is_contradicted.mean() > 0.5
    return None if is_expected else shaft.rival_ratio(lines)
