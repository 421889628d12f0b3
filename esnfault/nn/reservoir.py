"""The leaky echo state reservoir."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.reservoirs import (
    Feedback,
    input_matrix,
    leaky_state,
    leaky_states,
    recurrent_matrix,
)
from esnfault.functional.segments import as_signal
from esnfault.functional.sparse import as_sparse, sparse_product
from esnfault.nn.stage import Stage, Training, as_table

MAX_UNITS = 8192
# Sparser draws are nearly always empty, and would be redrawn for ever.
MIN_DENSITY = 1e-3
# Sequences run in chunks whose temporaries, a few for each step, stay in the cache.
WORKING_COPIES = 16
# Up to this density, skipping the zeros beats a dense product.
SPARSE_DENSITY = 0.25


class Reservoir(Stage):
    """x <- (1 - leak_rate) x + tanh(W_in u + W x), from x = 0, with u held for `steps` (Eq. 17).

    Maps u, (n, features), to [u; x], (n, features + units). No state is kept between calls. The
    weights depend only on the seed and the width of u, so a first call can stand in for `fit`.
    Sequences, (n, steps, features), have a new u at each step and give the last [u; x]; `states`
    gives x at every step.

    Args:
        spectral_radius: of W (Eq. 14).
        density: the share of W that is not zero.
        input_density: the same for W_in, whose largest singular value is 1 (Eq. 16).
    """

    optional_as = "reservoir"
    input_weights: Tensor
    recurrent_weights: Tensor

    def __init__(
        self,
        units: int = 4,
        spectral_radius: float = 0.2,
        leak_rate: float = 0.2,
        density: float = 0.1,
        input_density: float = 0.1,
        steps: int = 3,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.units = checks.whole("units", units, 1, MAX_UNITS)
        self.spectral_radius = checks.number("spectral_radius", spectral_radius)
        self.leak_rate = checks.number("leak_rate", leak_rate, 0, 1)
        self.density = checks.number("density", density, MIN_DENSITY, 1)
        self.input_density = checks.number("input_density", input_density, MIN_DENSITY, 1)
        self.steps = checks.whole("steps", steps, 1, 10_000)
        self.seed = checks.whole("seed", seed, 0)
        self.register_fitted("input_weights", "recurrent_weights")

    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        x, generator = as_signal(x), self.generator(self.seed)
        x = as_table(x[:, 0] if x.ndim == 3 else x)
        recurrent = recurrent_matrix(self.units, self.density, generator)
        inputs = input_matrix(self.units, x.shape[1], self.input_density, generator)
        self.recurrent_weights = (self.spectral_radius * recurrent).to(x)
        self.input_weights = inputs.to(x)
        return self

    def forward(self, u: Tensor) -> Tensor:
        u = as_signal(u)
        if u.ndim == 3:
            state = self.last_states(u)
            return torch.cat([u[:, -1].to(state), state], 1)
        if not self.input_weights.numel():
            self.fit(u)
        u = self.matching(u, self.input_weights.T)
        drive = u @ self.input_weights.T
        state = leaky_state([drive] * self.steps, self.recurrent_weights, self.leak_rate)
        return torch.cat([u, state], 1)

    def states(self, sequences: Tensor) -> Tensor:
        """x after each step of each sequence: (n, steps, features) to (n, steps, units)."""
        runs = self._runs(sequences)
        states = self.input_weights.new_empty(*sequences.shape[:2], self.units)
        for rows, run in runs:
            for step, state in enumerate(run):
                states[rows, step] = state.T
        return states

    def last_states(self, sequences: Tensor) -> Tensor:
        """x at the end of each sequence, without keeping the rest: (n, units)."""
        return torch.cat([deque(run, maxlen=1)[0].T for _, run in self._runs(sequences)])

    def _runs(self, sequences: Tensor) -> list[tuple[slice, Iterator[Tensor]]]:
        """For each chunk of the sequences, its (units, chunk) states in turn."""
        require(
            sequences.ndim == 3 and 0 not in sequences.shape and sequences.is_floating_point(),
            "a reservoir runs over floats of shape (n, steps, features), "
            f"not {sequences.dtype} of shape {tuple(sequences.shape)}",
        )
        if not self.input_weights.numel():
            self.fit(sequences)
        features, expected = sequences.shape[2], self.input_weights.shape[1]
        require(
            features == expected,
            f"the sequences have {features} features, but the reservoir takes {expected}",
        )
        feedback: Feedback = self.recurrent_weights.matmul
        by_step = sequences.to(self.input_weights.dtype).permute(1, 2, 0)
        # A graph can neither look for the zeros nor have a chunk for each part of any batch.
        if torch.compiler.is_compiling():
            drive = map(self.input_weights.matmul, by_step.unbind())
            return [(slice(None), leaky_states(drive, feedback, self.leak_rate))]
        if self.density <= SPARSE_DENSITY:
            feedback = partial(sparse_product, as_sparse(self.recurrent_weights, sequences.device))
        size = items_per_chunk(WORKING_COPIES * self.units, sequences.device)
        chunks = (slice(start, start + size) for start in range(0, len(sequences), size))
        drives = ((rows, map(self.input_weights.matmul, by_step[..., rows])) for rows in chunks)
        return [(rows, leaky_states(each, feedback, self.leak_rate)) for rows, each in drives]
