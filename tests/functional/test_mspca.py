import json

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.mspca_gain import gain_db, noisy_impacts
from esnfault.errors import EsnfaultError
from esnfault.functional.mspca import mspca
from esnfault.nn.mspca import MSPCA


def leading_part(rows, rule):
    """PCA by SVD of (observations, columns)."""
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    shares = singular**2 / (singular**2).sum()
    if rule == "kaiser":
        count = (shares > 1 / rows.shape[1]).sum()
    elif rule == "heuristic":
        count = (shares > 0.05).sum()
    else:
        count = rule if rule >= 1 else np.searchsorted(shares.cumsum(), rule) + 1
    axes = axes[: max(count, 1)]
    return rows @ axes.T @ axes


def plain_mspca(item, wavelet, levels, rule, copies):
    """One (channels, time) item, step by step, with the last PCA on the rebuilt samples."""
    time = item.shape[1]
    mean, spread = item.mean(1, keepdims=True), item.std(1, keepdims=True)
    # Room for the filters' tails, in a whole number of the coarsest steps.
    margin = 2**levels * pywt.Wavelet(wavelet).dec_len
    table = np.zeros((time + copies + 2 * margin, len(item) * copies))
    places = [
        (slice(margin + delay, margin + delay + time), channel * copies + delay)
        for channel in range(len(item))
        for delay in range(copies)
    ]
    for span, column in places:
        table[span, column] = ((item - mean) / spread)[column // copies]
    scales = pywt.wavedec(table, wavelet, "zero", levels, axis=0)
    rebuilt = pywt.waverec([leading_part(scale, rule) for scale in scales], wavelet, "zero", axis=0)
    rebuilt = leading_part(rebuilt, rule)
    aligned = np.array([rebuilt[place] for place in places]).reshape(len(item), copies, time)
    return aligned.mean(1) * spread + mean


def cycles(count, channels, length=300):
    return noisy_impacts(count, channels, snr_db=0, length=length)[1] + 0.5


@given(
    st.sampled_from(["haar", "db4", "sym5"]),
    st.integers(1, 5),
    st.sampled_from(["kaiser", "heuristic", 1, 2, 0.8]),
    st.sampled_from([(1, 8), (1, 3), (4, 1), (2, 3)]),
    st.integers(100, 400),
)
def test_matches_a_plain_transcription(wavelet, levels, rule, columns, length):
    channels, copies = columns
    x = cycles(2, channels, length).double()
    expected = [plain_mspca(item, wavelet, levels, rule, copies) for item in x.numpy()]
    np.testing.assert_allclose(mspca(x, wavelet, levels, rule, copies), expected, atol=1e-8)


@pytest.mark.parametrize(("channels", "copies"), [(1, 8), (4, 1)])
def test_defaults_in_float32_over_several_chunks(channels, copies, device):
    x = cycles(70, channels, 1921)
    expected = [plain_mspca(item, "db4", 3, "kaiser", copies) for item in x.double().numpy()]
    denoised = MSPCA()(x.to(device))
    assert denoised.dtype == torch.float32
    np.testing.assert_allclose(denoised.cpu(), expected, atol=1e-3)


@pytest.mark.parametrize("channels", [1, 4])
def test_impacts_in_noise_come_out_cleaner(channels):
    clean, noisy = noisy_impacts(20, channels, snr_db=0)
    assert gain_db(clean, noisy, MSPCA()(noisy)).mean() > 3


@pytest.mark.parametrize("channels", [1, 3])
def test_keeping_every_component_changes_nothing(channels):
    x = cycles(2, channels).double()
    torch.testing.assert_close(mspca(x, components=10**30), x)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_padded_batch_gives_what_each_item_gives_alone(channels, device):
    x, lengths = cycles(4, channels).double().to(device), torch.tensor([300, 1, 37, 128])
    x[2, :, 37:] = torch.nan
    for item, denoised, length in zip(x, MSPCA()(x, lengths), lengths, strict=True):
        alone = mspca(item[None, :, :length])[0]
        torch.testing.assert_close(denoised[:, :length], alone, atol=1e-11, rtol=0)
        assert not denoised[:, length:].any()


@pytest.mark.parametrize("units", [[1e-9], [1e9], [1e-30], [1e30], [1e-9, 1.0, 1e9]])
def test_no_sensors_unit_matters(units, device):
    x, units = cycles(3, len(units)).to(device), torch.tensor(units, device=device)[:, None]
    torch.testing.assert_close(mspca(x * units) / units, mspca(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_a_flat_signal_stays_as_it_is(level, device):
    x = torch.full((2, 1, 100), level, device=device)
    assert torch.equal(mspca(x), x)


def test_a_dead_sensor_stays_dead():
    x = cycles(2, 3)
    x[:, 1] = 0
    denoised = mspca(x)
    assert denoised.isfinite().all()
    assert denoised[:, 1].abs().max() < 1e-30


def test_the_item_and_channel_axes_may_be_left_out():
    x = cycles(3, 1)
    torch.testing.assert_close(mspca(x[:, 0]), mspca(x)[:, 0])
    torch.testing.assert_close(mspca(x[0, 0].numpy()), mspca(x[:1])[0, 0])


def test_it_learns_nothing_and_its_settings_are_json():
    stage = MSPCA(components=np.float64(2), copies=np.int64(4))
    assert not stage.learns()
    assert not stage.state_dict()
    assert json.dumps(stage.settings()).endswith('"components": 2, "copies": 4}')


@pytest.mark.parametrize(
    "settings",
    [{"components": value} for value in ("all", 0, 1.5, True, None)]
    + [{"copies": value} for value in (0, 65, "many")]
    + [{"wavelet": "db0"}, {"levels": 0}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(EsnfaultError, match=f"^{next(iter(settings))} "):
        MSPCA(**settings)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (torch.tensor([1.0, torch.nan, 2.0]), "NaN or infinite"),
        (torch.ones(1, 1025, 10), "at most 1024 columns"),
        (torch.ones(1, 1, 1, 10), "not shape"),
        (torch.ones(1, 1, 0), "no samples"),
    ],
)
def test_bad_signals_are_refused(x, cause):
    with pytest.raises(EsnfaultError, match=cause):
        mspca(x)


def test_a_large_batch_of_eigenproblems_is_solved_in_parts(monkeypatch):
    x = torch.randn(5000, 2, 16, generator=torch.Generator().manual_seed(0))
    eigh, counts = torch.linalg.eigh, []
    monkeypatch.setattr("esnfault.functional.chunking.CPU_ELEMENTS", 2**30)
    monkeypatch.setattr(
        torch.linalg, "eigh", lambda each: counts.append(each.shape[:-2].numel()) or eigh(each)
    )
    torch.testing.assert_close(mspca(x, "haar")[-3:], mspca(x[-3:], "haar"))
    assert max(counts) == 16384
