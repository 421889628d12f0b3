"""What a vibration analyst looks at. Each view is an (n, ...) tensor that no gain alters.

All are logarithms, so that a view's features can be compared without being standardised.
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.alignment import envelope_cycles
from esnfault.functional.envelopes import band_envelopes
from esnfault.functional.orders import PADDING, line_spectrum, order_bands
from esnfault.functional.pooling import band_means, band_sums, running_mean, values_at

# 90 dB below the mean of a spectrum.
FLOOR = 1e-9
FLOOR_BANDS, TRANSFER_BANDS = 512, 128
# Speed and load tilt a spectrum, so its broad trend counts by half.
TREND_REACH, TREND_SHARE = 64, 0.5
# Noise has this mean power over the power at its mean logarithm, and seldom 3 times the mean.
NOISE_MEAN, NOISE_PEAK = 1.78, 3.0
BACKGROUND_REACH = 48
# A stated speed may be off by this share. Fewer revolutions than these cannot improve on it.
SPEED_ERROR, SPEED_TRIALS, SPEED_DOUBT, FEWEST_TURNS = 0.05, 101, 20.0, 6
HALF_ORDERS = 64
# Half the width of a line, in orders.
LINE = 0.12
UPPER_BANDS = slice(-3, None)


def _log(powers: Tensor) -> Tensor:
    return (powers + FLOOR).log()


def _even_bands(curves: Tensor, count: int) -> Tensor:
    """Means in `count` equal bands, each of which overlaps its neighbours by half."""
    edges = torch.linspace(0, curves.shape[-1] - 1, count + 2, device=curves.device)
    means = band_means(curves, edges[None])
    return (means[..., 1:] + means[..., :-1]) / 2


def _over_background(spectra: Tensor) -> Tensor:
    logs = _log(spectra)
    return (logs - running_mean(logs, BACKGROUND_REACH)).exp() / NOISE_MEAN


class Spectra:
    """(n, channels, time) signals of variance 1, and the views that need no speed."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.signal = line_spectrum(x) * x.shape[-1]

    @cached_property
    def levels(self) -> Tensor:
        return _even_bands(_log(self.signal), FLOOR_BANDS)

    def floor(self) -> Tensor:
        """The mean of logarithms ignores tones, which follow the speed, and keeps resonances."""
        shape = self.levels - TREND_SHARE * running_mean(self.levels, TREND_REACH)
        return shape - shape.mean(-1, keepdim=True)

    def transfer(self) -> Tensor:
        """The phase from each sensor to the next, which the paths through the machine set."""
        taper = torch.hann_window(self.x.shape[-1], dtype=self.x.dtype, device=self.x.device)
        spectra = torch.fft.rfft(self.x * taper)
        cross = spectra[:, 1:] * spectra[:, :-1].conj()
        phases = torch.view_as_real(cross / (cross.abs() + FLOOR)).movedim(-1, 1)
        return _even_bands(phases, TRANSFER_BANDS)


class Rotation:
    """The views that need the speed, as the (n, 1) stated number of `turns` in each signal."""

    def __init__(self, spectra: Spectra, turns: Tensor) -> None:
        self.spectra = spectra
        self.envelopes = band_envelopes(spectra.x)
        slower = F.adaptive_avg_pool1d(self.envelopes.flatten(1, 2), self.envelopes.shape[-1] // 2)
        self.rhythms = line_spectrum(slower.sqrt()).unflatten(1, self.envelopes.shape[1:3])
        self.tones = _over_background(spectra.signal)
        self.beats = _over_background(self.rhythms * self.rhythms.shape[-1])
        self.turns = torch.where(turns < FEWEST_TURNS, turns, self._refined(turns))

    def orders(self) -> Tensor:
        """The signal's lines: in quarter orders to 16, and in whole ones up to a gear's mesh."""
        lines = (self.tones - NOISE_PEAK).clamp_min(0)
        fine, coarse = (order_bands(lines, self.turns, *each) for each in ((1 / 4, 64), (1, 128)))
        return (torch.cat([fine, coarse[..., 8:]], -1) / 10).log1p()

    def impacts(self) -> Tensor:
        """The envelopes' lines, in eighths of an order to 12."""
        lines = (self.beats - NOISE_PEAK).clamp_min(0)
        return (order_bands(lines, self.turns, 1 / 8, 96) / 10).log1p()

    def modulation(self) -> Tensor:
        """The envelopes' whole spectra, with the humps of impacts that keep no strict time."""
        bands = order_bands(self.rhythms, self.turns, 1 / 8, 97) / self.turns[..., None, None].to(
            self.rhythms
        )
        return _log(bands[..., 1:] + bands[..., :-1])

    def shaft(self) -> Tensor:
        """The first three orders, where unbalance and misalignment show, over the noise floor."""
        lines = self._half_orders(self.spectra.signal)[..., 1:6:2]
        return _log(lines) - self.spectra.levels.mean(-1, keepdim=True)

    def cycles(self) -> tuple[Tensor, Tensor]:
        return envelope_cycles(self.envelopes, self.turns)

    def firing(self, cylinders: Tensor) -> Tensor:
        """How unlike the cylinders are, in the upper bands, which depend least on the engine."""
        lines = self._half_orders(self.rhythms[:, :, UPPER_BANDS])
        firing, others = self._firing_orders(cylinders)
        once = _log(lines[..., 0]) - _mean(_log(lines), firing)
        share = _log((lines * others).sum(-1)) - _log((lines * firing).sum(-1))
        return torch.stack([once, share], -1).mean(2)

    def imbalance(self, cylinders: Tensor) -> Tensor:
        """The other half orders over the firing ones, in the signal and in each envelope."""
        lines = self._half_orders(self.spectra.signal)[:, :, None], self._half_orders(self.rhythms)
        logs, (firing, others) = _log(torch.cat(lines, 2)), self._firing_orders(cylinders)
        return _mean(logs, others) - _mean(logs, firing)

    def _firing_orders(self, cylinders: Tensor) -> tuple[Tensor, Tensor]:
        halves = torch.arange(1, HALF_ORDERS + 1, device=cylinders.device)
        cylinders = cylinders.view(-1, 1, 1, 1)
        is_firing, is_low = halves % cylinders == 0, halves <= (2 * cylinders).clamp_min(16)
        return is_firing & is_low, ~is_firing & is_low

    def _half_orders(self, spectra: Tensor) -> Tensor:
        centres = torch.arange(1, HALF_ORDERS + 1, device=spectra.device) / 2
        edges = torch.stack([centres - LINE, centres + LINE], 1).flatten()
        return band_sums(spectra, PADDING * self.turns * edges)[..., ::2].clamp_min(0)

    def _refined(self, turns: Tensor) -> Tensor:
        """The nearby speed whose half orders meet the most lines."""
        errors = torch.linspace(-SPEED_ERROR, SPEED_ERROR, SPEED_TRIALS, device=turns.device)
        trials = turns * (1 + errors)
        comb = PADDING * trials[..., None] * torch.arange(1, 33, device=turns.device) / 2
        lines = ((each + 1).log().flatten(1, -2).mean(1) for each in (self.tones, self.beats))
        met = sum(values_at(each, comb.flatten(1)).view_as(comb).mean(-1) for each in lines)
        return trials.gather(1, (met - SPEED_DOUBT * errors**2).argmax(1, keepdim=True))


def _mean(values: Tensor, is_counted: Tensor) -> Tensor:
    return (values * is_counted).sum(-1) / is_counted.sum(-1).clamp_min(1)
