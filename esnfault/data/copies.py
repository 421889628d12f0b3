"""Finding recordings that share samples, whatever their names, units, rounding or ends."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# A recording is known by the samples around its steepest steps. A copy has the same ones, and a
# part of it has some of them.
SNIPPETS, SNIPPET = 16, 256
# A long one also gives each step that is the steepest for this many snippets either way.
SURROUNDINGS = 4
# Copies differ by their rounding, plus this share of the signal, and never by more than that one.
LEAST_TOLERANCE, MOST_TOLERANCE = 1e-3, 0.15
# Two recordings of one steady tone can be as close, but only copies agree in phase throughout.
LEAST_PHASE_AGREEMENT = 0.7
DIRECTIONS, NEIGHBOURS = 8, 8
# Whole copies correlate at least this well, sample by sample.
LEAST_CORRELATION = 0.98


def fingerprint(samples: np.ndarray) -> np.ndarray:
    """(snippets, SNIPPET) pieces of a (channels, time) recording, each of mean 0 and length 1."""
    snippets = np.concatenate([_snippets(channel) for channel in samples]).astype(np.float64)
    snippets -= snippets.mean(1, keepdims=True)
    sizes = np.linalg.norm(snippets, axis=1)
    return (snippets[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)


def _snippets(channel: np.ndarray) -> np.ndarray:
    blocks = (len(channel) - 1) // SNIPPET - 1
    if blocks < 1:
        return np.pad(channel[:SNIPPET], (0, max(SNIPPET - len(channel), 0)), "mean")[None]
    steps = np.diff(channel[SNIPPET // 2 :][: blocks * SNIPPET + 1]).reshape(blocks, SNIPPET)
    places = np.abs(steps, out=steps).argmax(1)
    heights = steps[np.arange(blocks), places]
    around = sliding_window_view(np.pad(heights, SURROUNDINGS), 2 * SURROUNDINGS + 1)
    (peaks,) = np.nonzero(around.argmax(1) == SURROUNDINGS)
    steepest = np.union1d(np.argsort(-heights)[:SNIPPETS], peaks)
    return channel[(steepest * SNIPPET + places[steepest])[:, None] + np.arange(SNIPPET)]


def originals(
    fingerprints: Sequence[np.ndarray],
    at_one_rate: Sequence[np.ndarray] = (),
    rates: Sequence[float | None] = (),
) -> list[int]:
    """For each recording, the first of those that it shares samples with, through any others.

    Where their `rates` differ, their fingerprints `at_one_rate` show the resampled copies.
    """
    from scipy.sparse import coo_array, csgraph

    links = _links(fingerprints, np.zeros(len(fingerprints)))
    if at_one_rate:
        links = np.hstack([links, _links(at_one_rate, np.array(rates))])
    graph = coo_array((np.ones(links.shape[1]), links), (len(fingerprints),) * 2)
    families = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(families, return_index=True)[1][families].tolist()


def overlapping(signals: Sequence[np.ndarray], firsts: Sequence[int]) -> np.ndarray:
    """Which (channels, time) recordings belong to a family that is not all whole copies."""
    families = [
        first
        for number, (own, first) in enumerate(zip(signals, firsts, strict=True))
        if number != first and not _is_whole_copy(own[0], signals[first][0])
    ]
    return np.isin(firsts, families)


def _is_whole_copy(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) == len(second) and np.corrcoef(first, second)[0, 1] > LEAST_CORRELATION


def _links(fingerprints: Sequence[np.ndarray], rates: np.ndarray) -> np.ndarray:
    """(2, links): pairs of recordings with a snippet in common."""
    from scipy.spatial import KDTree

    snippets = np.concatenate(fingerprints)
    owners = np.repeat(np.arange(len(fingerprints)), [len(each) for each in fingerprints])
    # Copies lie close along any direction, so only near neighbours need comparing in full.
    directions = np.random.default_rng(0).standard_normal((SNIPPET, DIRECTIONS))
    shadows = snippets @ directions / DIRECTIONS**0.5
    rounding, reach = _rounding(snippets), 1.5 * MOST_TOLERANCE
    links = np.empty((2, 0), int)
    for near in KDTree(shadows).query(shadows, NEIGHBOURS, distance_upper_bound=reach)[1].T:
        (one,) = np.nonzero(near < len(snippets))
        one = one[owners[one] != owners[near[one]]]
        is_resampled = rates[owners[one]] != rates[owners[near[one]]]
        rounded = LEAST_TOLERANCE + rounding[one] + rounding[near[one]]
        tolerance = np.where(is_resampled, MOST_TOLERANCE, np.minimum(rounded, MOST_TOLERANCE))
        one = one[np.linalg.norm(snippets[one] - snippets[near[one]], axis=1) <= tolerance]
        one = one[_phase_agreement(snippets[one], snippets[near[one]]) >= LEAST_PHASE_AGREEMENT]
        links = np.hstack([links, [owners[one], owners[near[one]]]])
    return links


def _rounding(snippets: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each snippet, judged by the least step between its values."""
    steps = np.diff(np.sort(snippets))
    return 0.35 * SNIPPET**0.5 * steps.min(1, where=steps > 0, initial=np.inf)


def _phase_agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean cosine of the phase difference over the lower half of the band, which coarse
    rounding spoils least."""
    taper = np.blackman(SNIPPET)
    cross = np.fft.rfft(first * taper) * np.fft.rfft(second * taper).conj()
    return np.cos(np.angle(cross[:, 1 : SNIPPET // 4])).mean(1)
