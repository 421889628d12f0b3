"""Which recordings have like landmarks, and how those would align them."""

from collections.abc import Iterator

import numpy as np

# Of a code's 64 bits. A pair's likeness is 1 at this many, and one more for each bit fewer.
MOST_DIFFERENT_BITS = 10
LEAST_LIKENESS = 7  # over all the pairs that give one alignment
NEIGHBOURS, ROTATIONS = 3, 4
LAG_TOLERANCE, RATIO_TOLERANCE = 64, 1e-4


def candidates(marks: np.ndarray, owners: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Two recordings and their (alignments, 2) landmarks, the likeliest of both first.

    `owners` has the number of each track's recording.
    """
    alignments = _alignments(marks, owners)
    recordings = owners[alignments["track"]]
    names = recordings @ [len(owners), 1]
    _, firsts, counts = np.unique(names, return_index=True, return_counts=True)
    alignments, ends = alignments[np.argsort(names, kind="stable")], counts.cumsum()
    for at in np.argsort(firsts):
        yield recordings[firsts[at]].tolist(), alignments[ends[at] - counts[at] : ends[at]]


def _alignments(marks: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Like landmarks vote for a lag in an octave; the best pair of each, by number of votes."""
    pairs = _alike(marks["code"])
    # A landmark that many others resemble, such as a periodic impact, says little about the lag.
    crowds = np.bincount(pairs.ravel())
    first, second = owners[marks["track"][pairs]]
    pairs = np.where(first < second, pairs, pairs[::-1])[:, first != second]
    one, other = marks[pairs]
    likeness = MOST_DIFFERENT_BITS + 1.0 - np.bitwise_count(one["code"] ^ other["code"])
    votes = likeness / crowds[pairs].prod(0)
    ratios = other["scale"] / one["scale"].astype(np.float64)
    keys = [
        one["track"],
        other["track"],
        one["scale"],
        np.round(np.log(ratios) / RATIO_TOLERANCE),
        np.round((other["sample"] - ratios * one["sample"]) / LAG_TOLERANCE),
    ]
    order = np.lexsort([-votes, *keys])
    starts = np.flatnonzero(np.any([np.diff(key[order], prepend=np.nan) != 0 for key in keys], 0))
    votes, likeness = (np.add.reduceat(each[order], starts) for each in (votes, likeness))
    ranked = np.argsort(-votes, kind="stable")
    return marks[pairs.T[order[starts[ranked[likeness[ranked] >= LEAST_LIKENESS]]]]]


def _alike(codes: np.ndarray) -> np.ndarray:
    """(2, pairs) of codes that differ in few bits: a bounded number for each code.

    Like codes sort side by side unless an early bit differs, so the bits take turns in front.
    """
    count, turn = len(codes), 64 // ROTATIONS
    order = np.argsort(codes, kind="stable")
    (repeated,) = np.nonzero(np.diff(codes[order]) == 0)
    found = [order[repeated] * count + order[repeated + 1]]
    distinct = np.delete(order, repeated)
    codes = codes[distinct]
    for _ in range(ROTATIONS):
        codes = codes << turn | codes >> 64 - turn
        order = np.argsort(codes)
        codes, distinct = codes[order], distinct[order]
        for step in range(1, NEIGHBOURS + 1):
            is_near = np.bitwise_count(codes[step:] ^ codes[:-step]) <= MOST_DIFFERENT_BITS
            one, other = distinct[step:][is_near], distinct[:-step][is_near]
            found.append(np.minimum(one, other) * count + np.maximum(one, other))
    return np.stack(np.divmod(np.unique(np.concatenate(found)), max(count, 1)))
