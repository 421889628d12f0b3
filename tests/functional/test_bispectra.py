import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault import EsnfaultError
from esnfault.functional import bispectrum
from esnfault.nn import Bispectrum


def spectra(x, n_fft, hop):
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n_fft) / n_fft)
    segments = [x[start : start + n_fft] for start in range(0, len(x) - n_fft + 1, hop)]
    return np.array([np.fft.fft((s - s.mean()) * window) / n_fft for s in segments])


def plain_bispectrum(x, n_fft=256, hop=128):
    sums = (np.arange(n_fft)[:, None] + np.arange(n_fft)) % n_fft
    return np.mean([np.outer(X, X) * X[sums].conj() for X in spectra(x, n_fft, hop)], 0)


def skewed(*shape, seed=0):
    return np.random.default_rng(seed).exponential(size=shape)


def triads(coupled, segments=200, seed=0):
    """Tones at bins 40, 24 and 64, with new phases in each segment."""
    rng, t = np.random.default_rng(seed), 2 * np.pi * np.arange(256) / 256
    a, b, c = rng.uniform(0, 2 * np.pi, (3, segments, 1))
    x = np.cos(40 * t + a) + np.cos(24 * t + b) + np.cos(64 * t + (a + b if coupled else c))
    return torch.tensor((x + 0.1 * rng.standard_normal(x.shape)).ravel())


@given(st.integers(4, 41), st.integers(1, 50), st.integers(0, 200), st.integers(1, 6))
def test_equals_the_definition_for_any_size(n_fft, hop, extra, count):
    x = skewed(count, n_fft + extra, seed=extra)
    expected = np.array([plain_bispectrum(row, n_fft, hop) for row in x])
    np.testing.assert_allclose(bispectrum(torch.tensor(x), n_fft, hop), expected, atol=1e-14)
    half = n_fft // 2 + 1
    onesided = bispectrum(torch.tensor(x), n_fft, hop, onesided=True)
    np.testing.assert_allclose(onesided, expected[:, :half, :half], atol=1e-14)


def test_float32_at_the_papers_size(device):
    x = skewed(1920)
    expected = plain_bispectrum(x)
    found = bispectrum(torch.tensor(x, dtype=torch.float32, device=device))
    assert (found.shape, found.dtype, found.device.type) == (
        (256, 256),
        torch.complex64,
        device.type,
    )
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("bicoherence", [False, True])
def test_unequal_cycles_and_channels_equal_each_alone(device, bicoherence):
    x, lengths = torch.tensor(skewed(3, 2, 300), device=device), torch.tensor([300, 64, 171])
    x[1, :, 64:] = torch.nan
    together = bispectrum(x, 64, 32, lengths=lengths, bicoherence=bicoherence)
    for item, length in enumerate(lengths):
        for channel in range(2):
            alone = bispectrum(x[item, channel, :length], 64, 32, bicoherence=bicoherence)
            torch.testing.assert_close(together[item, channel], alone)


def test_a_list_of_unequal_cycles_equals_each_alone():
    cycles = [skewed(2, 300)[:, ::-1], skewed(2, 100)]
    for transform in (lambda x: bispectrum(x, 64, 32), Bispectrum(64, 32)):
        torch.testing.assert_close(transform(cycles), torch.stack(list(map(transform, cycles))))


def test_a_coupled_triad_peaks_at_its_frequencies(device):
    magnitude = bispectrum(triads(True).to(device), 256, 256, onesided=True).abs()
    assert sorted(divmod(int(magnitude.argmax()), 129)) == [24, 40]
    # A unit cosine under a Hann window has X = 1/4.
    assert magnitude.max().item() == pytest.approx(0.25**3, rel=0.02)


def test_an_uncoupled_triad_and_gaussian_noise_do_not_peak(device):
    noise = torch.tensor(np.random.default_rng(0).standard_normal(256 * 200))
    coupled, uncoupled, gaussian = (
        bispectrum(x.to(device), 256, 256, onesided=True, bicoherence=True)
        for x in (triads(True), triads(False), noise)
    )
    assert coupled[40, 24] > 0.99
    assert uncoupled[40, 24] < 0.2
    assert gaussian[2:-2, 2:-2].max() < 0.3
    assert bispectrum(triads(False), 256, 256).abs().max() < 0.2 * 0.25**3


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_bicoherence_equals_its_definition_in_any_unit(unit):
    x = skewed(500)
    norms = np.cbrt((abs(spectra(x, 32, 16)) ** 3).mean(0))
    sums = (np.arange(32)[:, None] + np.arange(32)) % 32
    expected = abs(plain_bispectrum(x, 32, 16)) / (np.outer(norms, norms) * norms[sums])
    found = bispectrum(torch.tensor(x * unit).float(), 32, 16, bicoherence=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert found.max() <= 1


@pytest.mark.parametrize(("scale", "plain"), [("cbrt", np.cbrt), ("log", np.log), ("none", abs)])
def test_the_module_gives_the_centred_scaled_magnitude(device, scale, plain):
    x = skewed(2, 700)
    expected = [plain(abs(np.fft.fftshift(plain_bispectrum(row)))) for row in x]
    found = Bispectrum(scale=scale).to(device)(torch.tensor(x, device=device))
    np.testing.assert_allclose(found.cpu(), expected, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_module_keeps_its_precision_in_any_unit(unit):
    x = torch.tensor(skewed(2, 700)).float()
    torch.testing.assert_close(Bispectrum()(x * unit) / unit, Bispectrum()(x), rtol=1e-3, atol=1e-5)


def test_gradients_flow():
    x = torch.tensor(skewed(2, 24), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: bispectrum(x, 8, 4), x)
    Bispectrum(8, 4)(x).sum().backward()
    assert x.grad.isfinite().all() and x.grad.abs().sum() > 0


def test_silence_gives_finite_values():
    assert Bispectrum()(torch.zeros(1, 300)).abs().max() < 1e-30
    assert not bispectrum(torch.zeros(300), bicoherence=True).any()


def test_a_signal_shorter_than_a_segment_is_refused():
    with pytest.raises(EsnfaultError, match="255 samples is shorter than one segment"):
        bispectrum(torch.zeros(255))
