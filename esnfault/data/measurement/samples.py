"""Faults in the samples themselves: gaps, glitches, clipping and dropouts."""

from collections.abc import Iterator

import numpy as np

from esnfault.data.measurement.profile import Profile, Tally
from esnfault.data.measurement.references import Others
from esnfault.data.quality import SLIGHT_CLIPPING, Finding

# A model copes with this many times what is usual in the recordings that it has learnt from.
BEYOND_USUAL = 2
# Of the samples close to the limit, these shares are clipped where peaks would have gone far
# beyond it: impacts. For Gaussian noise that is clipped in 0.3% of its samples, it is 0.08.
CUT_IMPACTS, PERHAPS_CUT_IMPACTS = 0.25, 0.12
FEW_SAMPLES = 20
# The shares of its windows that a recording can lose, and still get any verdict or a healthy one.
MOST_SPOILT, MOST_SPOILT_IF_HEALTHY = 0.25, 0.05
# One break in a long window alters only part of it.
LONGEST_SPOILT = 4096


def sample_findings(profile: Profile, others: Others | None, window: float) -> Iterator[Finding]:
    """`window` is the length in the recording's samples that one break in it spoils."""
    window = min(window, LONGEST_SPOILT)
    if profile.gaps:
        text = f"Its time column has {profile.gaps} gap{'s' * (profile.gaps > 1)}"
        spoilt = profile.gaps * window / profile.length
        yield Finding(f"{text}: samples were dropped.", spoilt > MOST_SPOILT)
    is_silent = all(each.is_flat for each in profile.channels)
    for row, channel in enumerate(profile.channels):
        swings, clipped, dropped = np.zeros((3, 1))
        if others:
            swings, clipped = others.swings[:, row], others.clipped[:, row]
            dropped = others.dropped[:, row]
        if channel.is_flat:
            # The judge itself tells a recording that is silent throughout.
            is_harmless = is_silent or bool(others and not np.median(swings))
            yield Finding(
                f"Channel {channel.name} is flat: silence or a dead sensor.", not is_harmless
            )
            continue
        if channel.glitch:
            yield Finding(f"Channel {channel.name} has {channel.glitch}.", False)
        yield from _clipping(channel, profile.length, float(np.median(clipped)), swings.max())
        yield from _dropouts(channel, profile.length, float(np.median(dropped)), window)


def _clipping(channel: Tally, length: int, usual: float, widest: float) -> Iterator[Finding]:
    share = channel.clipped / length
    text = f"Channel {channel.name} is clipped in {100 * share:.3g}% of its samples"
    is_unusual = share > BEYOND_USUAL * usual
    # Where other recordings swing further, the model may know a fault by just those peaks.
    is_narrow = channel.high - channel.low < 0.9 * widest
    depth = channel.clipped / (channel.close + FEW_SAMPLES)
    if share > SLIGHT_CLIPPING:
        yield Finding(f"{text}: record it again with less gain.", is_unusual)
    elif is_unusual and depth >= (PERHAPS_CUT_IMPACTS if is_narrow else CUT_IMPACTS):
        yield Finding(f"{text}, which cuts off impacts: use less gain.", False, hides_faults=True)


def _dropouts(channel: Tally, length: int, usual: float, window: float) -> Iterator[Finding]:
    if channel.dropped:
        share = channel.dropped / length
        is_unusual = share > BEYOND_USUAL * usual
        yield Finding(
            f"Channel {channel.name} drops out for {channel.dropped:,} samples, first at sample "
            f"{channel.first_dropout:,}: its value is frozen.",
            is_unusual and share + channel.dropouts * window / length > MOST_SPOILT,
            hides_faults=is_unusual and share > MOST_SPOILT_IF_HEALTHY,
        )
