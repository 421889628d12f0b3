import json

import numpy as np
import pytest
import torch
from scipy import signal

from esnfault.experiment.signatures import fault_signatures
from esnfault.nn.signals import Signals

RATE = 8000


def noise(count, length=2048, channels=1, seed=0):
    return torch.randn(count, channels, length, generator=torch.Generator().manual_seed(seed))


def tone(hertz, amplitude=1.0, length=2048):
    return (
        amplitude * torch.sin(2 * torch.pi * hertz / RATE * torch.arange(length).double()).float()
    )


def signatures(fault, healthy, conditions=None, rate=RATE):
    x = Signals.stack(torch.cat([fault, healthy]))
    labels = (torch.arange(len(x)) >= len(fault)).long()
    result = fault_signatures(x, labels, ["fault", "ok"], 1, rate, conditions)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def bands(*arguments):
    return signatures(*arguments)["faults"]["fault"]["bands"]


def assert_at(found, frequencies):
    assert len(found) == len(frequencies)
    for band, hertz in zip(found, frequencies, strict=True):
        assert band["low"] < hertz < band["high"] < band["low"] + 80


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_planted_tones_are_named_strongest_first(unit, device):
    fault = noise(30) + tone(500, 0.5) + tone(3100, 2) + tone(900, 0.3) + 4
    healthy = noise(30, seed=1) + tone(1700, 1)
    found = bands((unit * fault).to(device), (unit * healthy).to(device))
    assert_at(found, [3100, 1700, 500])
    assert [band["db"] > 0 for band in found] == [True, False, True]


def test_the_difference_is_that_of_scipys_spectra():
    fault, healthy = noise(7) + tone(1000), 2 * noise(9, seed=1)
    result = signatures(fault, healthy)
    (hertz, above), (_, below) = (
        signal.welch(x[:, 0].double().numpy(), RATE, nperseg=512) for x in (fault, healthy)
    )
    assert result["unit"] == "Hz"
    np.testing.assert_allclose(result["frequencies"], hertz[1:])
    expected = 10 * np.log10(above.mean(0) / below.mean(0))[1:]
    np.testing.assert_allclose(result["faults"]["fault"]["difference_db"], expected, atol=0.011)


@pytest.mark.parametrize("counts", [(1, 1), (2, 2), (5, 5), (5, 250), (100, 100)])
@pytest.mark.parametrize("length", [128, 1024])
def test_chance_seldom_names_a_band(counts, length):
    pairs = (noise(sum(counts), length, seed=seed).split(counts) for seed in range(20))
    assert sum(bool(bands(*pair)) for pair in pairs) <= 1


def test_five_signals_a_class_are_enough_for_a_clear_tone():
    assert_at(bands(noise(5) + tone(1234), noise(5, seed=1)), [1234])


def test_a_wide_band_is_named_once_with_its_edges():
    sections = signal.butter(12, [1000, 2000], "band", fs=RATE, output="sos")
    fault = noise(50) + 4 * torch.from_numpy(signal.sosfilt(sections, noise(50, seed=2))).float()
    (band,) = bands(fault, noise(50, seed=1))
    assert (band["low"], band["high"]) == pytest.approx((1000, 2000), abs=80)


def test_like_conditions_are_compared():
    conditions = torch.tensor([0] * 10 + [1] * 40 + [2] * 20 + [0] * 40 + [1] * 10)
    x = noise(120) + torch.stack([tone(400), tone(800), tone(1200)])[conditions, None]
    x[:70] += tone(3000, 0.5)
    assert_at(bands(x[:70], x[70:], conditions), [3000])
    assert len(bands(x[:70], x[70:])) == 3


def test_a_band_on_which_conditions_disagree_is_not_named():
    fault, healthy = noise(40), noise(40, seed=1)
    fault[:20] += tone(1000, 3)
    healthy[20:] += tone(1000, 0.5)
    found = bands(fault, healthy, torch.arange(80) // 20 % 2)
    assert not any(band["low"] < 1000 < band["high"] for band in found)


def test_classes_with_no_condition_in_common_are_compared_whole():
    fault, healthy = noise(20) + tone(600), noise(20, seed=1)
    assert signatures(fault, healthy, torch.arange(40) / 7) == signatures(fault, healthy)


def test_a_tone_on_one_channel_keeps_its_height_beside_a_flat_one():
    fault, healthy = noise(30, channels=3), noise(30, channels=3, seed=1)
    fault[:, 1] += tone(2500)
    fault[:, 2] = healthy[:, 2] = 0
    assert bands(fault, healthy) == bands(fault[:, 1:2], healthy[:, 1:2]) != []


def test_nothing_is_named_in_a_filters_stopband():
    taps = signal.firwin(257, 2000, window=("kaiser", 14), fs=RATE)[None, None]
    fault, healthy = (
        torch.from_numpy(signal.fftconvolve(x, taps, "valid")).float()
        for x in (10 * noise(20), noise(20, seed=1))
    )
    result = signatures(fault, healthy)["faults"]["fault"]
    assert result["difference_db"][-60:] == [0] * 60
    assert all(band["high"] < 3000 for band in result["bands"])


def test_without_a_rate_the_unit_is_cycles_per_sample():
    result = signatures(noise(20) + tone(2000), noise(20, seed=1), rate=None)
    (band,) = result["faults"]["fault"]["bands"]
    assert result["unit"] == "cycles per sample" and result["frequencies"][-1] == 0.5
    assert band["low"] < 0.25 < band["high"]


def test_unequal_lengths_and_absent_classes():
    lengths = torch.linspace(40, 6000, 40).long()
    labels = torch.arange(40) % 2 * 2
    items = [
        noise(1, length, seed=length)[0] + tone(1500, label, length)
        for length, label in zip(lengths.tolist(), labels.tolist(), strict=True)
    ]
    x, classes = Signals.join(items, lengths), ["ok", "absent", "fault"]
    faults = fault_signatures(x, labels, classes, 0, RATE, None)["faults"]
    assert list(faults) == ["fault"]
    assert_at(faults["fault"]["bands"], [1500])
    assert fault_signatures(x, labels, classes, 1, RATE, None)["faults"] == {}
