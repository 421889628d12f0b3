"""Wavelet-packet energies against PyWavelets' packet tree, which has one thread; so has ours."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pywt

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Row, speed_up
from benchmarks.suite.workloads import (
    tones,
)
from benchmarks.timing import threads
from esnfault.functional.wavelets import LEVELS, WAVELET
from esnfault.nn.wavelet_energies import WaveletEnergies


def run(bench: Bench) -> Iterator[Row]:
    x, wavelet = tones(bench.size(4000, 16), 1920)[0], pywt.Wavelet(WAVELET)
    ours = partial(WaveletEnergies().to(bench.device), x.to(bench.device))
    batched = partial(tree_energies, x.numpy(), wavelet)

    def one_by_one() -> list[np.ndarray]:
        return [tree_energies(cycle, wavelet) for cycle in x.numpy()]

    for theirs in (one_by_one, batched):
        require_same("energies", ours(), theirs())
    with threads(1):
        taken, each, whole = bench.time(ours, one_by_one, batched, repeats=7, warm=True)
    size = f"{len(x):,} cycles of {x.shape[1]:,}"
    yield speed_up(f"{size}, against a tree a cycle", taken, each, 10, "the same energies")
    yield speed_up(f"{size}, against one tree for the batch", taken, whole, 10, "the same energies")


def tree_energies(x: np.ndarray, wavelet: pywt.Wavelet) -> np.ndarray:
    """PyWavelets' packet tree along the last axis, for one cycle or a batch."""
    nodes = pywt.WaveletPacket(x, wavelet, "zero", LEVELS).get_level(LEVELS, "freq")
    energies = np.array([np.einsum("...t,...t", node.data, node.data) for node in nodes]).T
    return energies / energies.sum(-1, keepdims=True)
