"""Finding engine cycles in a recording, and resampling them to crank angle.

Marks are the cycles' boundaries: increasing float64 sample positions, one more than there are
whole cycles, and fewer than two when no cycle fits.

To work through a stream, start each block at or before the last mark so far, and pass the marks
so far (the last two suffice), counted from the new block's first sample, as `previous`:

    marks = marks_from_tacho(block, previous=previous)
    start = int(marks[-1])
    carried, previous = block[start:], marks[-2:] - start

The result then begins with `previous[-1]`: no cycle is skipped, and the phase is kept.
"""

from esnfault.data.cycles.angle import to_crank_angle
from esnfault.data.cycles.estimate import estimate_marks
from esnfault.data.cycles.speed import cycle_rpm, cycle_samples, marks_from_speeds
from esnfault.data.cycles.tacho import marks_from_tacho

__all__ = [
    "cycle_rpm",
    "cycle_samples",
    "estimate_marks",
    "marks_from_speeds",
    "marks_from_tacho",
    "to_crank_angle",
]
