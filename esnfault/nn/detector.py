"""Normal or abnormal, learnt from healthy signals alone. See docs/verdicts.md."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.decibels import FLAT_DB, decibel_spectrum, segment_length
from esnfault.functional.folds import make_folds
from esnfault.functional.held_out import across_folds, rms_distances, spread_out
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training

CLASSES = ("normal", "abnormal")

SEGMENT_PARTS, MOST_N_FFT = 8, 1024
NEIGHBOURS = 10
BLOCKS = 10
FEWEST_EXAMPLES, MOST_EXAMPLES = 5, 1024
# Keep the score finite when training signals repeat exactly.
LEAST_DISTANCE_DB, LEAST_TAIL = 1e-2, 1e-2


class Detector(Stage):
    """Signals to (n, 2) logits for normal and abnormal, equal at the threshold.

    The measure is the distance from a signal's log spectrum to the mean of the nearest healthy
    ones, so that each speed and load is judged against its like. `fit` treats every signal as
    healthy, whatever its label.

    Args:
        false_alarm_rate: the share of new healthy signals that may be called abnormal.
    """

    reads_signals = True
    spectra: Tensor
    folds: Tensor
    positions: Tensor  # of the kept spectra, among all the signals seen
    count: Tensor
    threshold: Tensor
    tail: Tensor

    def __init__(self, false_alarm_rate: float = 0.05) -> None:
        super().__init__()
        self.false_alarm_rate = checks.positive("false_alarm_rate", false_alarm_rate, 0.5)
        self.register_fitted("spectra", "folds", "positions", "count", "threshold", "tail")

    @torch.no_grad()
    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        _require_enough(len(x))
        n_fft = segment_length(x.lengths, SEGMENT_PARTS, MOST_N_FFT)
        spectra, folds, positions = self._sample(x, training, n_fft, 0)
        return self._calibrate(spectra, folds, positions, len(x))

    @torch.no_grad()
    def partial_fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        """Add healthy signals, and set the threshold afresh."""
        if not self.spectra.numel():
            return self.fit(x, labels, training)
        require(len(x), "there are no signals to learn from")
        self._require_channels(x.channels)
        seen = int(self.count)
        spectra, folds, positions = self._sample(x, training, self.n_fft, seen)
        spectra = torch.cat([self.spectra, spectra])
        folds = torch.cat([self.folds, folds + self.folds.max() + 1])
        positions = torch.cat([self.positions, positions])
        kept = spread_out(positions, MOST_EXAMPLES)
        return self._calibrate(spectra[kept], folds[kept], positions[kept], seen + len(x))

    @property
    def n_fft(self) -> int:
        return 2 * self.spectra.shape[-1]

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.spectra)
        self._require_channels(x.shape[1])
        spectra = decibel_spectrum(x, self.n_fft, lengths)
        measure = self._measure(spectra, rms_distances(spectra, self.spectra))
        score = ((measure - self.threshold) / self.tail).to(x.dtype)
        return torch.stack([-score, score], 1) / 2

    def diagnostics(self) -> dict[str, Any]:
        return {"threshold_db": float(self.threshold.exp())}

    def _sample(
        self, x: Signals, training: Training | None, n_fft: int, seen: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The spectra, folds and positions of the signals worth keeping."""
        device = self.spectra.device
        chosen = spread_out(seen + torch.arange(len(x)), MOST_EXAMPLES)
        spectra = torch.cat(
            [
                decibel_spectrum(chunk.padded().to(device), n_fft, chunk.lengths).float()
                for chunk in x[chosen].chunks(device)
            ]
        )
        # A dropout in the training data must not make silence normal.
        live = (spectra > FLAT_DB).flatten(1).any(1)
        chosen = chosen[live.cpu()]
        _require_enough(seen + len(chosen))
        # Held out whole, a condition's only recording would show how far one speed is from the
        # next, and a threshold that high lets faults through.
        groups, conditions = (training or Training()).ties(len(x))
        folds = make_folds(groups[chosen], conditions[chosen], blocks=BLOCKS)
        return spectra[live], folds.to(device), (seen + chosen).to(device)

    def _measure(self, spectra: Tensor, distances: Tensor) -> Tensor:
        """The log of each spectrum's distance in dB from the mean of its neighbours."""
        nearest = distances.topk(min(NEIGHBOURS, len(self.spectra) // 4 + 1), largest=False)
        usable = nearest.values.isfinite()[..., None, None]
        expected = (self.spectra[nearest.indices] * usable).sum(1) / usable.sum(1)
        distance = (spectra - expected).square().mean((1, 2)).sqrt()
        return distance.clamp_min(LEAST_DISTANCE_DB).log()

    def _calibrate(self, spectra: Tensor, folds: Tensor, positions: Tensor, count: int) -> Self:
        distances = rms_distances(spectra, spectra)
        # A signal given twice would vouch for itself from another fold, and lower the threshold.
        is_first = ~(distances < LEAST_DISTANCE_DB).tril(-1).any(1)
        if is_first.sum() >= FEWEST_EXAMPLES and len(folds[is_first].unique()) > 1:
            spectra, folds, positions = spectra[is_first], folds[is_first], positions[is_first]
            distances = distances[is_first][:, is_first]
        self.spectra, self.folds, self.positions = spectra, folds, positions
        self.count = positions.new_tensor(count)
        distances = across_folds(distances, folds, folds)
        measures = self._measure(spectra, distances).sort(descending=True).values
        top = max(len(measures) // 4, 2)
        self.tail = (measures[:top].mean() - measures[top]).clamp_min(LEAST_TAIL)
        # A new signal passes the k-th largest of n with a chance of k / (n + 1).
        rank = self.false_alarm_rate * (len(measures) + 1)
        if rank >= 1:
            self.threshold = measures.quantile(1 - (rank - 1) / (len(measures) - 1))
        else:
            # Too few signals to show so rare an event: take the tail to be exponential.
            self.threshold = measures[0] - self.tail * math.log(rank)
        self.threshold = self.threshold.clamp_min(math.log(2 * LEAST_DISTANCE_DB))
        return self

    def _require_channels(self, channels: int) -> None:
        trained = self.spectra.shape[1]
        require(channels == trained, f"the model has {trained} channels, the data {channels}")


def _require_enough(count: int) -> None:
    require(
        count >= FEWEST_EXAMPLES,
        f"a detector needs at least {FEWEST_EXAMPLES} healthy windows that are not silent, not "
        f"{count}: give more recordings or use a shorter window",
    )
