"""A reservoir over sequences, with its readout, against ReservoirPy; one thread each."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from benchmarks.suite.agreement import require_same
from benchmarks.suite.bench import Bench
from benchmarks.suite.peers import skipped_without
from benchmarks.suite.rows import Row, speed_up
from benchmarks.suite.workloads import (
    CLASSES,
    tones,
)
from benchmarks.timing import threads
from esnfault.nn import Readout, Reservoir

FEATURES = 8
RIDGE = 1.0


def run(bench: Bench) -> Iterator[Row]:
    units, count, steps = bench.size((500, 1000, 200), (20, 16, 10))
    size = f"{units} units, {count:,} sequences of {steps} steps"
    if skipped := skipped_without("reservoirpy", size):
        yield skipped
        return
    flat, labels = tones(count, steps * FEATURES)
    x = flat.view(count, steps, FEATURES)
    on_device, as_numpy = x.to(bench.device), x.double().numpy()
    reservoir = Reservoir(units, 0.4, leak_rate=0.5, input_density=1).fit(on_device[:, 0])
    states = reservoir.leak_rate * reservoir.states(on_device[:8])
    require_same("states", states, peer_of(reservoir).run(as_numpy[:8]))
    for every_step, readout in ((False, "the last state"), (True, "every state")):
        ours = partial(our_scores, reservoir, on_device, labels, every_step)
        theirs = partial(their_scores, reservoir, as_numpy, labels, every_step)
        with threads(1):
            require_same("scores", ours(), theirs(), 1e-3)
            taken, other = bench.time(ours, theirs, repeats=2, warm=True)
        note = "the same states and scores; float32 against ReservoirPy's float64"
        yield speed_up(f"{size}, readout on {readout}", taken, other, at_least=5, note=note)


def peer_of(reservoir: Reservoir) -> Any:
    """ReservoirPy multiplies tanh by the leak rate, so its state is ours times that rate."""
    from reservoirpy import nodes

    leak_rate = reservoir.leak_rate
    recurrent = reservoir.recurrent_weights.double().cpu().numpy() / leak_rate
    inputs = reservoir.input_weights.double().cpu().numpy()
    return nodes.Reservoir(lr=leak_rate, W=sparse.csr_array(recurrent), Win=inputs)


def our_scores(reservoir: Reservoir, x: Tensor, labels: np.ndarray, every_step: bool) -> Tensor:
    states = reservoir.states(x) if every_step else reservoir.last_states(x)[:, None]
    rows, targets = states.flatten(0, 1), torch.from_numpy(labels.repeat(states.shape[1]))
    return Readout(RIDGE).fit(rows, targets).scores(rows)


def their_scores(
    reservoir: Reservoir, x: np.ndarray, labels: np.ndarray, every_step: bool
) -> np.ndarray:
    from reservoirpy import nodes

    states = peer_of(reservoir).run(x)[:, 0 if every_step else -1 :]
    rows = states.reshape(-1, reservoir.units)
    readout = nodes.Ridge(RIDGE * reservoir.leak_rate**2, fit_bias=False)
    return readout.fit(rows, np.eye(CLASSES)[labels.repeat(states.shape[1])]).run(rows)
