"""Three steps against the least time that this machine's measured ceilings allow them."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

from benchmarks.suite.bench import Bench
from benchmarks.suite.rows import Row, cost
from benchmarks.suite.workloads import (
    PAPER_TRAINING,
    WINDOW,
    tones,
)
from benchmarks.timing import Call, Timing
from esnfault.nn import FixedConv, Readout
from esnfault.nn.bispectrum import BispectrumPlane, BispectrumValues
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Signals


class Work(NamedTuple):
    """A call, the arithmetic that it needs, and the bytes of its input and output."""

    name: str
    call: Call
    dtype: torch.dtype
    operations: float
    traffic: float


def run(bench: Bench) -> Iterator[Row]:
    side, rates = bench.size(8192 if bench.on_gpu else 2048, 128), {}
    for dtype in (torch.float32, torch.float64):
        a, b, out = torch.rand(3, side, side, dtype=dtype, device=bench.device)
        (taken,) = bench.time(partial(torch.mm, a, b, out=out))
        rates[dtype] = 2 * side**3 / taken.fastest
        name = f"ceiling: a {str(dtype).removeprefix('torch.')} matrix product, {side:,} a side"
        yield Row(name, amount=rates[dtype] / 1e9, unit="GFLOP/s")
    source, copy = torch.ones(2, bench.size(2**27, 2**18), device=bench.device)
    bandwidth = 2 * source.nbytes / bench.time(partial(copy.copy_, source))[0].fastest
    name = f"ceiling: a copy of {source.nbytes / 1e6:,.0f} MB, read plus write"
    yield Row(name, amount=bandwidth / 1e9, unit="GB/s")

    for work in _work(bench):
        (taken,) = bench.time(work.call)
        arithmetic, moving = work.operations / rates[work.dtype], work.traffic / bandwidth
        note = (
            f"{arithmetic / taken.median:.1%} of the matrix ceiling, "
            f"{moving / taken.median:.1%} of the memory ceiling"
        )
        yield cost(work.name, taken, Timing.of([max(arithmetic, moving)]), note=note)


def _work(bench: Bench) -> Iterator[Work]:
    count = bench.size(2048, 16)
    x, stage = tones(count)[0].to(bench.device), BispectrumValues()
    bispectra = partial(Pipeline([stage]).to(bench.device).logits, Signals.stack(x[:, None]))
    values, n_fft = bispectra(), stage.n_fft
    segments = count * ((WINDOW - n_fft) // stage.hop_length + 1)
    # A real FFT, then two complex products and a complex sum for each distinct entry.
    operations = segments * (2.5 * n_fft * math.log2(n_fft) + 14 * values.shape[-1])
    name = f"bispectrum, {count:,} x {WINDOW:,}"
    yield Work(name, bispectra, torch.float32, operations, x.nbytes + values.nbytes)

    layers = FixedConv()
    features = partial(Pipeline([BispectrumPlane(), layers]).to(bench.device).logits, values)
    operations = count * _filtering(layers, n_fft)
    name = f"fixed layers, {count:,} images"
    yield Work(name, features, torch.float32, operations, values.nbytes + features().nbytes)

    rows, width = bench.size((PAPER_TRAINING, 1504), (256, 160))
    table, labels = tones(rows, width)
    fit = partial(Readout().fit, table.to(bench.device), torch.from_numpy(labels))
    # Half a Gram matrix, its eigenvectors, and every row's projection for leave-one-out.
    operations = rows * width**2 + 4 * width**3 + 2 * rows * width**2
    name = f"readout's fit, {rows:,} x {width:,}"
    yield Work(name, fit, torch.float64, operations, table.nbytes + 8 * width**2)


def _filtering(layers: FixedConv, side: int) -> int:
    """Operations on one image: two passes of taps for each filter, then pooling for each map."""
    operations = 0
    for taps, maps in ((layers.prewitt, 2), (layers.sobel, 3), (layers.gaussian, 3)):
        filtered = side - taps + 1
        operations += maps * (2 * taps * filtered * (side + filtered) + filtered**2)
        side = filtered // layers.pool
    return operations
