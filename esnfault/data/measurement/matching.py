"""Choosing between readings of a recording, by how well each correlates with other recordings."""

from typing import NamedTuple

import numpy as np

# A correlation that leaves no doubt.
SURE = 0.8


def agreed(values: np.ndarray, quorum: float) -> np.ndarray:
    """The highest value that this share of the others reaches. They lie along the last axis."""
    return np.sort(values)[..., -1 - int(quorum * (values.shape[-1] - 1))]


class Bar(NamedTuple):
    """What another reading must achieve to overrule the stated one."""

    least: float  # its correlation
    share: float  # that it may leave of what the stated reading leaves unexplained

    def is_cleared(self, rival: np.ndarray, stated: np.ndarray) -> np.ndarray:
        return (rival >= self.least) & (1 - rival < self.share * (1 - stated))
