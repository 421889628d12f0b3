"""The deep ESN as its equations read, in ordinary torch, to measure the tuned path against."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from esnfault.functional import filters
from esnfault.nn import Reservoir

IMAGES_PER_BATCH = 32


class PlainDeepESN:
    """Takes `deep_esn`'s settings. It shares only the kernels' taps and the reservoir's weights.

    `batched` broadcasts the bispectrum over a batch of cycles. Without it, a loop takes one cycle
    at a time, which on a CPU is faster: the products then fit in its cache.
    """

    def __init__(self, settings: dict[str, Any], device: torch.device, batched: bool) -> None:
        self.settings, self.device, self.batched = settings, device, batched
        prewitt = torch.outer(*filters.prewitt_taps(settings["prewitt"]))
        sobel = torch.outer(*filters.sobel_taps(settings["sobel"]))
        taps = filters.gaussian_taps(settings["gaussian"], settings["sigma"])
        zeros = torch.zeros_like(sobel)
        wiring = [[sobel, zeros], [zeros, sobel], [sobel, sobel.T]]
        self.first = torch.stack([prewitt, prewitt.T])[:, None].float().to(device)
        self.second = torch.stack([torch.stack(each) for each in wiring]).float().to(device)
        self.third = torch.outer(taps, taps).repeat(3, 1, 1, 1).float().to(device)
        bins = torch.arange(settings["n_fft"], device=device)
        self.sums = (bins[:, None] + bins) % len(bins)
        self.window = torch.hann_window(len(bins), device=device)

    def images(self, cycles: Sequence[Tensor]) -> Tensor:
        n_fft, hop_length = len(self.window), self.settings["hop_length"]
        segments = [cycle.to(self.device).unfold(0, n_fft, hop_length) for cycle in cycles]
        if self.batched:
            batches = [torch.stack(list(alike)) for _, alike in itertools.groupby(segments, len)]
        else:
            batches = [each[None] for each in segments]
        return torch.cat([self._magnitudes(batch) for batch in batches])

    def _magnitudes(self, segments: Tensor) -> Tensor:
        centred = segments - segments.mean(-1, keepdim=True)
        spectra = torch.fft.fft(centred * self.window) / len(self.window)
        products = spectra[..., :, None] * spectra[..., None, :] * spectra.conj()[..., self.sums]
        return torch.fft.fftshift(products.mean(1).abs(), (1, 2)) ** (1 / 3)

    def features(self, cycles: Sequence[Tensor]) -> Tensor:
        batches, pool = [], self.settings["pool"]
        for start in range(0, len(cycles), IMAGES_PER_BATCH):
            batch = cycles[start : start + IMAGES_PER_BATCH]
            x = self.images(batch)[:, None]
            x = F.avg_pool2d(F.conv2d(x, self.first).relu(), pool)
            x = F.avg_pool2d(F.conv2d(x, self.second).relu(), pool)
            batches.append(F.avg_pool2d(F.conv2d(x, self.third, groups=3), pool).flatten(1))
        return torch.cat(batches)

    def fit(self, cycles: Sequence[Tensor], labels: np.ndarray) -> Self:
        x = self.features(cycles)
        spread = x.std(0)
        self.mean, self.spread = x.mean(0), spread.clamp_min(self.settings["floor"] * spread.mean())
        x = (x - self.mean) / self.spread
        self.encoder = self._trained_encoder(x)
        self.reservoir = Reservoir().with_settings(self.settings).fit(self.encoder(x[:1]))
        targets = F.one_hot(torch.from_numpy(labels)).double().to(self.device)
        self.weights = torch.linalg.pinv(self._design(x)) @ targets
        return self

    def predict(self, cycles: Sequence[Tensor]) -> np.ndarray:
        x = (self.features(cycles) - self.mean) / self.spread
        return (self._design(x) @ self.weights).argmax(1).cpu().numpy()

    def _trained_encoder(self, x: Tensor) -> nn.Module:
        torch.manual_seed(0)
        width, hidden = x.shape[1], self.settings["hidden"]
        encoder = nn.Sequential(nn.Linear(width, hidden, bias=False), nn.Sigmoid())
        network = nn.Sequential(encoder, nn.Linear(hidden, width, bias=False)).to(self.device)
        optimizer = torch.optim.Adam(network.parameters(), self.settings["learning_rate"])
        for _ in range(self.settings["epochs"]):
            for rows in torch.randperm(len(x)).split(self.settings["batch_size"]):
                optimizer.zero_grad()
                F.mse_loss(network(x[rows]), x[rows]).backward()
                optimizer.step()
        return encoder.requires_grad_(False)

    def _design(self, x: Tensor) -> Tensor:
        u, reservoir = self.encoder(x), self.reservoir
        state = u.new_zeros(len(u), reservoir.units)
        for _ in range(reservoir.steps):
            drive = u @ reservoir.input_weights.T + state @ reservoir.recurrent_weights.T
            state = (1 - reservoir.leak_rate) * state + torch.tanh(drive)
        return torch.cat([u, state], 1).double()
