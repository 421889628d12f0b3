"""One window through the default model, against MiniRocket and against real time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.suite.bench import Bench
from benchmarks.suite.peers import minirocket, skipped_without
from benchmarks.suite.rows import Row, speed_up
from benchmarks.suite.workloads import (
    RATE,
    WINDOW,
    fitted,
    tones,
)
from benchmarks.timing import threads
from esnfault import FaultClassifier
from esnfault.models.recipes import DEFAULT_MODEL

BATCH = 256


def run(bench: Bench) -> Iterator[Row]:
    ours = fitted(bench, DEFAULT_MODEL)
    x = np.asarray(tones(bench.size(BATCH, 16), seed=1)[0])
    worker = "the GPU" if bench.on_gpu else "one core"
    for windows in (x[:1], x):
        with threads(1):
            (taken,) = bench.time(partial(ours.verdict, windows))
        yield Row(
            f"{RATE / 1000:g} kHz sensors that {worker} follows, {len(windows)} at a time",
            amount=windows.size / RATE / taken.median,
            unit="sensors",
            note="full verdicts, with the check for unfamiliar windows",
        )
    for samples in bench.size((WINDOW, 2 * WINDOW), (WINDOW,)):
        yield _against_minirocket(bench, ours, samples)


def _against_minirocket(bench: Bench, ours: FaultClassifier, samples: int) -> Row:
    name = f"one window of {samples:,}, against MiniRocket"
    if skipped := skipped_without("aeon", name):
        return skipped
    x, y = (np.asarray(each) for each in tones(bench.size(64, 16), samples, seed=1))
    peer = minirocket(seed=0)
    with threads(torch.get_num_threads()):
        # MiniRocket's time for a window does not depend on how many it was fitted on.
        peer.fit(x[:, None], y)
        calls = (partial(each.predict, x[:1, None]) for each in (ours, peer))
        return speed_up(name, *bench.time(*calls, repeats=100), at_least=2)
