"""The one-sided bispectrum against PyBispectra, which has one thread; so has ours."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.peers import skipped_without
from benchmarks.suite.rows import Row, speed_up
from benchmarks.suite.workloads import (
    tones,
)
from benchmarks.timing import threads
from esnfault.functional.bispectra import HOP_LENGTH, N_FFT, bispectrum


def run(bench: Bench) -> Iterator[Row]:
    x = tones(bench.size(512, 4), 1920)[0]
    name = f"{len(x)} cycles of {x.shape[1]:,}"
    if skipped := skipped_without("pybispectra", name):
        yield skipped
        return
    ours = partial(bispectrum, x.to(bench.device), onesided=True)
    theirs = partial(with_pybispectra, x.numpy())
    reference = theirs()
    filled = ~np.isnan(reference)
    require_same("bispectra", ours().cpu().numpy()[filled], reference[filled])
    with threads(1):
        note = f"the same values on the {filled.mean():.0%} of the plane that PyBispectra fills"
        taken, other = bench.time(ours, theirs, warm=True)
        yield speed_up(name, taken, other, at_least=10, note=note)


def with_pybispectra(x: np.ndarray) -> np.ndarray:
    """A cycle at a time, with its segments as the epochs. Its own FFT has another window."""
    import pybispectra

    pybispectra.set_precision("single")
    segments = np.lib.stride_tricks.sliding_window_view(x, N_FFT, 1)[:, ::HOP_LENGTH]
    window = np.hanning(N_FFT + 1)[:-1].astype(np.float32) / N_FFT
    spectra = np.fft.rfft((segments - segments.mean(-1, keepdims=True)) * window)
    frequencies = np.arange(spectra.shape[-1], dtype=np.float32)
    planes = []
    for cycle in spectra:
        peer = pybispectra.Bispectrum(cycle[:, None], frequencies, N_FFT, verbose=False)
        peer.compute(indices=((0,), (0,), (0,)))
        planes.append(peer.results.get_results(copy=False)[0])
    return np.stack(planes)
