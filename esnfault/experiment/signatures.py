"""The frequencies that set each fault apart from the healthy class. See docs/verdicts.md."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage, stats
from torch import Tensor

from esnfault.functional.decibels import decibel_spectrum, segment_length
from esnfault.nn.signals import Signals

SEGMENT_PARTS, MOST_N_FFT = 2, 512
MOST_BANDS = 3
FALSE_BAND_RATE = 0.01  # for each fault, over all its frequencies and channels
LEAST_DB = 1.0  # a smaller difference is not worth naming, however certain
MOST_DB = 120.0  # stands for the difference between a live and a flat channel
EMPTY = 1e-8  # of the strongest frequency's power: a filter's stopband holds only leakage
BAND_DROP_DB = 6.0
MOST_DISSENT = 0.25  # the share of conditions in which a band may differ the other way


class Cells(NamedTuple):
    """Sums over the signals of one class, a row for each condition."""

    counts: Tensor  # (conditions, 1, 1)
    power: Tensor  # (conditions, channels, frequencies)
    squares: Tensor

    def rows(self, index: Tensor) -> Cells:
        return Cells(*(field[index] for field in self))

    def pooled(self) -> Cells:
        return Cells(*(field.sum(0, keepdim=True) for field in self))

    def empty(self) -> Tensor:
        return self.power < EMPTY * self.power.amax(-1, keepdim=True)

    def scatter(self) -> tuple[Tensor, int]:
        """Squared deviations from each row's mean, relative to it, and their degrees of freedom."""
        deviations = self.counts * (self.counts * self.squares / self.power.square() - 1)
        return deviations.sum(0).clamp_min(0), int((self.counts - 1).sum())


def fault_signatures(
    x: Signals,
    labels: Tensor,
    classes: Sequence[str],
    healthy: int,
    sample_rate: float | None = None,
    conditions: Tensor | None = None,
) -> dict[str, Any]:
    """Each fault's mean spectrum over the healthy one in dB, and the bands where that stands out.

    Returns JSON values: `unit`, `frequencies`, and under `faults` each name's `difference_db` and
    `bands`. A class with no signals is left out, as are all if there are no healthy ones.
    """
    n_fft = segment_length(x.lengths, SEGMENT_PARTS, MOST_N_FFT)
    step = (sample_rate or 1) / n_fft
    labels = labels.cpu()
    conditions = torch.zeros_like(labels) if conditions is None else conditions.cpu()
    faults = {}
    if (labels == healthy).any():
        known = conditions[labels == healthy].unique()
        sums = {
            label: _sums(x[labels == label], conditions[labels == label], known, n_fft)
            for label in labels.unique().tolist()
        }
        reference = sums.pop(healthy)
        for label, fault in sums.items():
            difference, stands_out = _compare(fault, reference)
            faults[classes[label]] = {
                "difference_db": difference.round(2).tolist(),
                "bands": _bands(difference, stands_out, step),
            }
    return {
        "unit": "Hz" if sample_rate else "cycles per sample",
        "frequencies": [step * number for number in range(1, n_fft // 2 + 1)],
        "faults": faults,
    }


def _sums(x: Signals, conditions: Tensor, known: Tensor, n_fft: int) -> Cells:
    """A row for each of the `known` conditions, and a last one for all the others."""
    rows = torch.searchsorted(known, conditions).where(torch.isin(conditions, known), len(known))
    sums = torch.zeros(len(known) + 1, 2, x.channels, n_fft // 2, dtype=torch.float64)
    done = 0
    for chunk in x.chunks(x.device):
        power = 10 ** (decibel_spectrum(chunk.padded(), n_fft, chunk.lengths).cpu() / 10)
        sums.index_add_(0, rows[done : done + len(chunk)], torch.stack([power, power**2], 1))
        done += len(chunk)
    return Cells(rows.bincount(minlength=len(sums)).double()[:, None, None], *sums.unbind(1))


def _compare(fault: Cells, healthy: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The difference in dB at each frequency, and whether it stands out from the scatter."""
    shared = fault.counts.minimum(healthy.counts).flatten() >= 2
    fault, healthy = (
        each.rows(shared) if shared.any() else each.pooled() for each in (fault, healthy)
    )
    ratios = fault.power / fault.counts / (healthy.power / healthy.counts)
    differences = (10 * ratios.log10()).clamp(-MOST_DB, MOST_DB)
    differences = differences.masked_fill(fault.empty() & healthy.empty(), 0)
    weights = 1 / (1 / fault.counts + 1 / healthy.counts)
    weights = weights / weights.sum()
    difference = (weights * differences).sum(0)
    dissent = (weights * (differences * difference.sign() < -LEAST_DB)).sum(0)
    least = _chance_difference(fault, healthy, weights).clamp_min(LEAST_DB)
    stands_out = (difference.abs() > least) & (dissent <= MOST_DISSENT)
    # At each frequency, the channel that differs most among those that stand out, if any do.
    channel = (difference.abs() + MOST_DB * stands_out).argmax(0, keepdim=True)
    return difference.gather(0, channel)[0].numpy(), stands_out.gather(0, channel)[0].numpy()


def _chance_difference(fault: Cells, healthy: Cells, weights: Tensor) -> Tensor:
    """The largest difference in dB that the scatter of the signals accounts for, by a t-test."""
    scatters = fault.scatter(), healthy.scatter()
    freedom = scatters[0][1] + scatters[1][1]
    if not freedom:
        return torch.full_like(fault.power[0], torch.inf)
    pooled = (scatters[0][0] + scatters[1][0]) / freedom
    variance = torch.zeros_like(pooled)
    for cells, (deviations, own_freedom) in zip((fault, healthy), scatters, strict=True):
        # A few signals can agree by luck, so no class is trusted to scatter less than both do.
        each = pooled.maximum(deviations / max(own_freedom, 1))
        variance += each * (weights.square() / cells.counts).sum()
    critical = float(stats.t.isf(FALSE_BAND_RATE / 2 / pooled.numel(), freedom))
    return critical * 10 / math.log(10) * variance.sqrt()


def _bands(difference: np.ndarray, stands_out: np.ndarray, step: float) -> list[dict[str, float]]:
    """The strongest peaks, each as wide as it stays near its top. A shoulder is not a peak."""
    bands: list[dict[str, float]] = []
    passed = np.zeros_like(stands_out)
    for peak in sorted(np.flatnonzero(stands_out), key=lambda index: -abs(difference[index])):
        heights = difference * np.sign(difference[peak])
        edge = max(heights[peak] - BAND_DROP_DB, heights[peak] / 2)
        runs, _ = ndimage.label(heights >= edge)
        band = np.flatnonzero(runs == runs[peak])
        if not passed[band].any():
            # Index i is bin i + 1, which reaches half a step each way.
            low, high = band[0] + 0.5, min(band[-1] + 1.5, len(difference))
            level = round(float(difference[peak]), 2)
            bands.append({"low": float(low * step), "high": float(high * step), "db": level})
        passed[peak] = True
    return bands[:MOST_BANDS]
