"""Time wavelet-packet energies against PyWavelets, and show how both stages scale."""

import argparse
from functools import partial

import numpy as np
import pywt
import torch

from benchmarks.elm_common import cpu_seconds, print_table
from benchmarks.timing import machine
from esnfault.functional.wavelets import LEVELS, WAVELET
from esnfault.nn.mspca import MSPCA
from esnfault.nn.wavelet_energies import WaveletEnergies

REPEATS = 7
SMALL_BATCH = (200, 1920)


def tree_energies(x: np.ndarray, wavelet: pywt.Wavelet) -> np.ndarray:
    """PyWavelets' packet tree along the last axis, for one cycle or a batch."""
    nodes = pywt.WaveletPacket(x, wavelet, "zero", LEVELS).get_level(LEVELS, "freq")
    energies = np.array([np.einsum("...t,...t", node.data, node.data) for node in nodes]).T
    return energies / energies.sum(-1, keepdims=True)


def compare(count: int, length: int) -> None:
    x, wavelet = torch.randn(count, length), pywt.Wavelet(WAVELET)
    calls = {
        "PyWavelets, a tree a cycle": lambda: [tree_energies(row, wavelet) for row in x.numpy()],
        "PyWavelets, one tree for the batch": partial(tree_energies, x.numpy(), wavelet),
        "esnfault": partial(WaveletEnergies(), x),
    }
    first, *others = (np.asarray(call()) for call in calls.values())
    for energies in others:
        np.testing.assert_allclose(energies, first, rtol=1e-4)
    seconds = cpu_seconds(calls, REPEATS)
    print(f"{count} cycles of {length} float32 samples; all three give the same energies\n")
    print_table(
        ["method", "CPU time", "esnfault's speed-up"],
        (
            [name, taken, f"{taken.median / seconds['esnfault'].median:.1f}x"]
            for name, taken in seconds.items()
        ),
    )


def show_scaling() -> None:
    count, length = SMALL_BATCH
    shapes = {
        f"{count} cycles of {length}": (count, 1, length),
        "10x the cycles": (10 * count, 1, length),
        "10x the length": (count, 1, 10 * length),
    }
    rows = []
    for stage in (WaveletEnergies(), MSPCA()):
        calls = {name: partial(stage, torch.randn(shape)) for name, shape in shapes.items()}
        small, *large = cpu_seconds(calls, REPEATS).values()
        growths = (f"{taken.median / small.median:.1f}x" for taken in large)
        rows.append([type(stage).__name__, small, *growths])
    print_table(["stage", *shapes], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=4000)
    parser.add_argument("--length", type=int, default=1920, help="samples in a cycle")
    options = parser.parse_args()
    if min(options.cycles, options.length) < 1:
        parser.error("--cycles and --length must be at least 1")
    torch.manual_seed(0)
    torch.set_num_threads(1)  # as PyWavelets has
    print(f"{WAVELET}, {LEVELS} levels; {machine()}")
    compare(options.cycles, options.length)
    print()
    show_scaling()


if __name__ == "__main__":
    main()
