"""Window means of what is measured along a recording, such as its speed."""

import numpy as np


class Track:
    """Takes a quantity a block at a time, and keeps it only until its windows have been cut."""

    def __init__(self) -> None:
        self.positions, self.sums = np.zeros(1), np.zeros(1)

    def add(self, values: np.ndarray | float, length: float) -> None:
        """The next block's values, or one for the whole block, which is `length` long."""
        values = np.nan_to_num(np.atleast_1d(values))
        step = length / len(values)
        positions = self.positions[-1] + step * np.arange(1, len(values) + 1)
        self.positions = np.concatenate([self.positions, positions])
        self.sums = np.concatenate([self.sums, self.sums[-1] + step * values.cumsum(dtype=float)])

    def means(self, marks: np.ndarray) -> np.ndarray:
        """The mean between each two of these marks. The next call goes on from the last."""
        marks = marks.clip(max=self.positions[-1])
        means = np.diff(np.interp(marks, self.positions, self.sums)) / np.diff(marks)
        kept = max(int(np.searchsorted(self.positions, marks[-1])) - 1, 0)
        self.positions, self.sums = self.positions[kept:], self.sums[kept:]
        return means
