"""MSPCA's gain in signal-to-noise ratio on synthetic impacts in white noise."""

import torch
from torch import Tensor

from benchmarks.elm_common import new_figure, output_folder, print_table, save_figure
from esnfault.nn.mspca import MSPCA

CYCLES = 100
IMPACTS = 5
INPUT_SNRS = (-10, -5, 0, 5, 10, 20)
CASES = (
    (1, {}),
    (1, {"components": "heuristic"}),
    (1, {"copies": 32}),
    (2, {}),
    (4, {}),
    (4, {"components": "heuristic"}),
    (4, {"copies": 8}),
    (8, {}),
)


def noisy_impacts(
    count: int, channels: int, snr_db: float, length: int = 2048
) -> tuple[Tensor, Tensor]:
    """Clean and noisy (count, channels, length) cycles.

    The impacts of a cycle each ring one of its two resonances, which lie anywhere from 0.02 to 0.3
    of the sample rate. Each sensor has its own gain for each resonance, and its own noise.
    """
    generator = torch.Generator().manual_seed(0)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(count, *shape).uniform_(low, high, generator=generator)

    resonance = torch.arange(IMPACTS) % 2
    ages = (torch.arange(length) - uniform(0, 0.9 * length, IMPACTS, 1)).clamp_min(0)
    phases = 2 * torch.pi * uniform(0.02, 0.3, 2, 1)[:, resonance] * ages
    rings = uniform(0.5, 1, IMPACTS, 1) * torch.exp(-ages / (0.02 * length)) * phases.sin()
    clean = uniform(0.3, 1, channels, 2)[..., resonance] @ rings
    noise = torch.randn(clean.shape, generator=generator)
    noise *= clean.norm(dim=-1, keepdim=True) / noise.norm(dim=-1, keepdim=True)
    return clean, clean + noise * 10 ** (-snr_db / 20)


def gain_db(clean: Tensor, noisy: Tensor, denoised: Tensor) -> Tensor:
    """The rise in SNR of each channel of each cycle. Distortion counts as noise."""
    return 20 * ((noisy - clean).norm(dim=-1) / (denoised - clean).norm(dim=-1)).log10()


def mean_gain(channels: int, settings: dict, snr_db: float) -> float:
    clean, noisy = noisy_impacts(CYCLES, channels, snr_db)
    return float(gain_db(clean, noisy, MSPCA(**settings)(noisy)).mean())


def main() -> None:
    folder = output_folder(__doc__)
    rows = [
        [channels, " ".join(f"`{name}={value}`" for name, value in settings.items()) or "defaults"]
        + [f"{mean_gain(channels, settings, snr):.1f}" for snr in INPUT_SNRS]
        for channels, settings in CASES
    ]
    print(f"Mean gain in dB over {CYCLES} cycles, by the input's SNR\n")
    print_table(["sensors", "settings", *(f"{snr} dB" for snr in INPUT_SNRS)], rows)

    figure, axes = new_figure(3, 2, height=4.5, sharex=True, sharey="col")
    for column, channels in zip(axes.T, (1, 4), strict=True):
        clean, noisy = noisy_impacts(1, channels, snr_db=0)
        denoised = MSPCA()(noisy)
        gain = gain_db(clean, noisy, denoised)[0, 0]
        source = "one sensor" if channels == 1 else f"first of {channels} sensors"
        titles = (f"Synthetic impacts, {source}", "In noise, 0 dB", f"After MSPCA, {gain:.1f} dB")
        for axis, title, signal in zip(column, titles, (clean, noisy, denoised), strict=True):
            axis.plot(signal[0, 0], linewidth=0.5)
            axis.set_title(title)
        column[-1].set_xlabel("sample")
    save_figure(figure, folder / "elm_mspca_gain.png")


if __name__ == "__main__":
    main()
