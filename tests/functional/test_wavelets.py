import json

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.errors import EsnfaultError
from esnfault.functional.wavelets import merge_bands, packet_energies, split_bands
from esnfault.nn.wavelet_energies import WaveletEnergies

WAVELETS = st.sampled_from(["haar", "db2", "db4", "db9", "db38", "sym5", "coif3"])


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def tree_energies(signal, wavelet, levels):
    nodes = pywt.WaveletPacket(signal, wavelet, "zero", levels).get_level(levels, "freq")
    energies = np.array([node.data @ node.data for node in nodes])
    return energies / energies.sum()


@given(WAVELETS, st.integers(1, 300))
def test_one_level_is_pywavelets_dwt(wavelet, length):
    x = noise(3, length)
    expected = np.stack(pywt.dwt(x.numpy(), wavelet, "zero"), -1)
    bands = split_bands(x, wavelet)
    np.testing.assert_allclose(bands[:, : expected.shape[1]], expected, atol=1e-12)
    assert not bands[:, expected.shape[1] :].any()


@given(WAVELETS, st.integers(1, 300))
def test_merging_undoes_splitting(wavelet, length):
    x = noise(2, 3, length)
    low, high = split_bands(x, wavelet).unbind(-1)
    torch.testing.assert_close(merge_bands(low, high, wavelet, length), x, atol=1e-10, rtol=0)


@given(WAVELETS, st.integers(1, 7), st.integers(1, 700))
def test_energies_are_those_of_pywavelets_packet_tree(wavelet, levels, length):
    x = noise(2, length)
    expected = [tree_energies(row, wavelet, levels) for row in x.numpy()]
    np.testing.assert_allclose(packet_energies(x, wavelet, levels), expected, atol=1e-12)


def test_defaults_in_float32_over_several_chunks(device):
    x = noise(150, 2, 1921, dtype=torch.float32)
    expected = [[tree_energies(row, "db4", 3) for row in item] for item in x.double().numpy()]
    energies = WaveletEnergies()(x.to(device))
    assert energies.dtype == torch.float32
    np.testing.assert_allclose(energies.cpu(), expected, rtol=1e-5)


@pytest.mark.parametrize("levels", [3, 5])
def test_a_tone_falls_in_the_band_of_its_frequency(levels):
    bands = torch.arange(2**levels)
    tones = torch.sin(torch.pi * (bands[:, None] + 0.5) / 2**levels * torch.arange(4000))
    assert torch.equal(packet_energies(tones, "db10", levels).argmax(1), bands)


def test_a_padded_batch_gives_what_each_item_gives_alone(device):
    x, lengths = noise(4, 2, 200).to(device), torch.tensor([200, 1, 37, 128])
    alone = [packet_energies(item[:, :length]) for item, length in zip(x, lengths, strict=True)]
    x[2, :, 37:] = torch.nan
    torch.testing.assert_close(
        WaveletEnergies()(x, lengths), torch.stack(alone), atol=1e-14, rtol=0
    )


def test_a_broken_item_does_not_reach_its_neighbours():
    x = noise(3, 64)
    expected = packet_energies(x)
    x[1] = torch.nan
    torch.testing.assert_close(packet_energies(x)[::2], expected[::2])


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e9, 1e30])
def test_the_unit_does_not_matter(unit, device):
    x = noise(3, 500, dtype=torch.float32).to(device)
    torch.testing.assert_close(packet_energies(x * unit), packet_energies(x), atol=1e-6, rtol=0)


def test_silence_gives_equal_shares(device):
    assert packet_energies(torch.zeros(100, device=device)).tolist() == [1 / 8] * 8


def test_gradients_reach_the_signal():
    assert torch.autograd.gradcheck(packet_energies, noise(2, 20).requires_grad_())


def test_settings_are_json():
    stage = WaveletEnergies(np.str_("sym5"), np.int64(4))
    assert json.dumps(stage.settings()) == '{"wavelet": "sym5", "levels": 4}'


@pytest.mark.parametrize(
    "settings",
    [{"wavelet": name} for name in ("db99", "bior2.2", "dmey", "morl", 4)]
    + [{"levels": levels} for levels in (0, 11, 2.5)],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(EsnfaultError, match=f"{next(iter(settings))} must be"):
        WaveletEnergies(**settings)


@pytest.mark.parametrize("lengths", [[10, 11], [0, 10], [10]])
def test_bad_lengths_are_refused(lengths):
    with pytest.raises(EsnfaultError, match="lengths must hold"):
        packet_energies(noise(2, 10), lengths=torch.tensor(lengths))
