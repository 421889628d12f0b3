"""The check that both sides of a comparison did the same work."""

from typing import Any

import numpy as np

from esnfault.models.inputs import as_array


def require_same(what: str, ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    """Fail the part unless the two agree, to within `tolerance` of the largest value."""
    ours, theirs = as_array(ours), as_array(theirs)
    largest = np.abs(theirs).max()
    if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= tolerance * largest:
        raise AssertionError(f"the two sides do not give the same {what}")
