import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from esnfault import EsnfaultError
from esnfault.data.catalog import cwru_entries, find_entries
from esnfault.data.copies import find_copies, search
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.data.simulator import simulate
from esnfault.io import read
from tests.helpers import RATE, ringing, write_classes, write_manifest


def machine(seed, length=12_000):
    """Noise through a resonance: every recording has the same spectrum."""
    rng = np.random.default_rng(seed)
    x = signal.lfilter(*signal.iirpeak(700, 4, RATE), rng.normal(size=length))
    return 0.3 * (x + 0.05 * rng.normal(size=length))


def filtered(*design):
    return lambda x: signal.sosfilt(signal.butter(*design, fs=RATE, output="sos"), x)


def noisier(x, decibels=-30):
    rng = np.random.default_rng(list(x[-4:].tobytes()))
    return x + rng.normal(0, x.std() * 10 ** (decibels / 20), len(x))


def search_in(recordings, rates=None):
    return find_copies([np.atleast_2d(each) for each in recordings], rates)


def originals(recordings, rates=None):
    return search_in(recordings, rates).originals.tolist()


def load(path, **settings):
    return load_dataset(DataSettings("files", str(path), **settings))


def save(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, "FLOAT")


# Each with the copy's rate over the original's.
ALTERATIONS = {
    "tiny unit and offset": (lambda x: 1e-9 * x + 5e-6, 1),
    "inverted": (np.negative, 1),
    "high-passed": (filtered(4, 1000, "high"), 1),
    "low-passed and noisier": (lambda x: noisier(filtered(6, 500)(x), -50), 1),
    "band-passed": (filtered(4, [400, 1200], "band"), 1),
    "delayed by a long filter": (lambda x: signal.lfilter(signal.firwin(101, 0.4), 1, x), 1),
    "integrated": (lambda x: np.cumsum(x - x.mean()), 1),
    "noisier": (noisier, 1),
    "eight bits": (lambda x: np.round(127 * x / abs(x).max()), 1),
    "trimmed": (lambda x: x[1717:-2400], 1),
    "upsampled and trimmed": (lambda x: signal.resample_poly(x, 3, 2)[101:-55], 1.5),
    "downsampled and trimmed": (lambda x: signal.resample_poly(x, 441, 800)[33:], 441 / 800),
    "sped up": (lambda x: signal.resample_poly(x, 10, 11), 1),
    "under a wrong rate": (lambda x: x[50:], 1.25),
    "all at once": (
        lambda x: noisier(-signal.resample_poly(filtered(2, 40, "high")(x), 3, 4)[77:], -40),
        0.75,
    ),
}


@pytest.mark.parametrize("way", ALTERATIONS)
def test_altered_copies_are_found_among_like_recordings(way):
    alter, ratio = ALTERATIONS[way]
    own = [machine(0), machine(1), ringing("knock", 9000, np.random.default_rng(0))]
    found = search_in([*own, *map(alter, own)], [RATE] * 3 + [ratio * RATE] * 3)
    assert found.originals.tolist() == [0, 1, 2, 0, 1, 2]
    assert all(link.is_copy for link in found.links)


def test_files_without_a_rate_are_matched_by_sample_and_by_length():
    x, y = machine(0), machine(1)
    copies = [noisier(x)[300:], signal.resample_poly(y, 3, 2), signal.resample_poly(x, 1, 4)[9:]]
    assert originals([x, y, *copies], [RATE, None, None, None, None]) == [0, 1, 0, 1, 0]


def test_channels_match_in_any_order_and_one_shared_channel_makes_no_copy():
    a, b, c, d = map(machine, range(4))
    found = search_in([[a, b], [-b, noisier(a)], [c, d], d[5:], [machine(4), c]])
    assert found.originals.tolist() == [0, 0, 2, 2, 2]
    assert [link.is_copy for link in found.links] == [True, True, False]


@settings(max_examples=15)
@given(st.integers(200, 6000), st.integers(100, 190), st.integers(0, 99))
def test_shuffled_pieces_with_short_overlaps_form_chains(length, overlap, seed):
    hop = length - overlap
    wholes = [machine([seed, side], 8 * hop + length) for side in range(2)]
    order = np.random.default_rng(seed).permutation(16)
    found = search_in([wholes[at % 2][at // 2 * hop :][:length] for at in order])
    assert (found.originals == found.originals[0]).tolist() == (order % 2 == order[0] % 2).tolist()
    assert len(found.links) == 14 and found.overlaps.all()


def test_overlapping_pieces_that_were_filtered_apart_form_a_chain():
    whole, alter = machine(0), filtered(2, 100, "high")
    pieces = [noisier(alter(whole[start:][:2048]), -40) for start in range(0, 10_000, 1024)]
    assert set(originals(pieces)) == {0}


def test_clips_are_found_anywhere_in_a_long_recording():
    long, rng = machine(0, 10**6), np.random.default_rng(0)
    clips = [-long[at:][:size] for size in (300, 3000, 20_000) for at in rng.integers(9e5, size=4)]
    found = search_in([*clips, long, machine(1, 10**5)])
    assert found.originals.tolist() == [0] * 13 + [13]
    assert all(link.is_copy and not link.is_whole for link in found.links)


def test_a_stretch_spliced_into_another_recording_joins_them_but_is_no_copy():
    x = machine(0, 60_000)
    (link,) = search_in([x, np.r_[machine(1), x[20_000:40_000], machine(2)]]).links
    assert not link.is_copy


def impacts(period, time):
    return np.exp(-(time % period) / 20) * np.sin(1.1 * (time % period))


def on_whole_samples(period, time):
    pulses = np.diff(time // period, prepend=0) > 0
    return np.convolve(pulses, impacts(150, np.arange(150)))[: len(time)]


STEADY = {
    "tone": lambda time: np.sin(0.3 * time),
    "harmonics": lambda time: sum(np.sin(0.071 * k * time + k * k) / k for k in range(1, 30)),
    "sawtooth": lambda time: signal.sawtooth(0.0713 * time),
    "dense impacts": lambda time: impacts(40, time),
    "impacts": lambda time: impacts(267, time),
    "sparse impacts": lambda time: impacts(3000, time),
    "impacts between samples": lambda time: impacts(107.3, time),
    "impacts on whole samples": lambda time: on_whole_samples(107.3, time),
}


@pytest.mark.parametrize("length", [1024, 12_000])
@pytest.mark.parametrize("noise", [0.1, 0.01])
@pytest.mark.parametrize("kind", STEADY)
def test_separate_recordings_of_one_steady_machine_are_not_copies(kind, noise, length):
    rng = np.random.default_rng(0)
    clean = [
        STEADY[kind](start + np.arange(length)) for start in (0, 0, 0, *rng.integers(9999, size=5))
    ]
    noisy = [each + noise * rng.normal(size=length) for each in clean]
    assert originals([*noisy, -noisy[1], noisy[4][200:]]) == [*range(8), 1, 4]


HUM = sum(np.sin(2 * np.pi * 50 * k * np.arange(RATE) / RATE) / k for k in (1, 3, 5))


@pytest.mark.parametrize(
    "make",
    [
        lambda own: np.r_[np.zeros(RATE), own + 1, np.zeros(RATE)],
        lambda own: np.round(3000 * np.r_[HUM, own]),
        lambda own: HUM + 0.1 * own,
        lambda own: own + 1e4 * (np.arange(RATE) == 4000),
        lambda own: np.round(2 * own),
        np.zeros_like,
    ],
    ids=["silence", "hum first", "hum throughout", "a click", "rare steps", "flat"],
)
def test_silence_hum_and_clicks_join_nothing(make):
    assert not search_in([make(machine(seed, RATE)) for seed in range(8)]).links


@pytest.mark.parametrize("x", [HUM, machine(0, 64), np.arange(9000) % 900 == 450])
def test_equal_files_are_whole_copies_however_plain(x):
    (link,) = search_in([1.0 * x, machine(1), machine(2, 5), -2.0 * x]).links
    assert link[:2] == (0, 3) and link.is_whole


@pytest.mark.parametrize("noise", [0.3, 0.05])
def test_different_signals_with_one_noise_added_are_no_copies(noise):
    time, floor = np.arange(12_000), noise * np.random.default_rng(0).normal(size=12_000)
    healthy, other = (np.sin(pitch * time) + floor for pitch in (0.2, 0.5))
    assert not search_in([healthy, other]).links
    for fault in (np.sin(0.9 * time), 3 * impacts(267, time)):
        assert not any(link.is_copy for link in search_in([healthy, healthy + fault]).links)


@pytest.mark.parametrize("length", [512, 2048])
def test_short_pieces_of_one_steady_bearing_are_not_copies(measured, length):
    (x,) = read(measured / "cwru" / "105.mat", "X105_DE_time").samples
    assert not search_in(x[: len(x) // length * length].reshape(-1, length)).links


def test_comparisons_grow_with_the_files_and_not_with_their_pairs(monkeypatch):
    calls, compare = [], search.compare
    monkeypatch.setattr(search, "compare", lambda *pair: calls.append(0) or compare(*pair))
    rng, clean = np.random.default_rng(0), impacts(200, np.arange(1024))
    assert not search_in([clean + 0.02 * rng.normal(size=1024) for _ in range(150)]).links
    assert 0 < len(calls) <= 150 * search.MOST_FAILURES * search.ALIGNMENTS


def test_no_two_simulated_recordings_are_copies():
    assert not search_in([each.samples for each in simulate("three_cylinder")]).links


@pytest.mark.parametrize(
    "name", ["adi_rig", "drone", "femto", "car_misfire", "si_engine", "hit_spectraquest", "cwru"]
)
def test_measured_recordings_are_no_copies_of_each_other(measured, name):
    folder = measured / name
    entries = cwru_entries(folder) if name == "cwru" else find_entries(folder, labelled=False)
    recordings = [read(each.path, each.channel, each.sample_rate) for each in entries]
    samples, rates = (
        [each.samples for each in recordings],
        [each.sample_rate for each in recordings],
    )
    copy = -signal.lfilter([1, 0.5], [1, -0.5], samples[3].astype(float))[:, 99:]
    (link,) = find_copies([*samples, copy], [*rates, rates[3]]).links
    assert link[:2] == (3, len(samples))


@pytest.mark.parametrize("way", ["inverted", "band-passed", "trimmed", "all at once"])
def test_a_copy_under_a_second_label_is_refused(tmp_path, way):
    alter, ratio = ALTERATIONS[way]
    save(write_classes(tmp_path) / "knock" / "first.wav", machine(0))
    save(tmp_path / "normal" / "second.wav", 0.4 * alter(machine(0)), round(ratio * RATE))
    with pytest.raises(EsnfaultError, match=r"second.wav is labelled normal, .*first.wav, which"):
        load(tmp_path, sample_rate=6000)


def test_an_altered_copy_in_the_test_folder_is_refused(tmp_path):
    save(tmp_path / "train" / "knock" / "first.wav", machine(0))
    save(tmp_path / "test" / "knock" / "second.wav", noisier(-machine(0)))
    with pytest.raises(EsnfaultError, match=r"first.wav is in train and .*second.wav in test"):
        load(tmp_path)


def test_labels_may_change_along_overlapping_pieces_and_between_sensors(tmp_path):
    x = machine(0)
    save(tmp_path / "early.wav", x[:8000])
    save(tmp_path / "late.wav", x[4000:])
    save(tmp_path / "both.wav", np.c_[machine(1), noisier(machine(1))])
    rows = [
        {"path": "early.wav", "label": "normal", "channel": 1},
        {"path": "late.wav", "label": "knock", "channel": 1},
        {"path": "both.wav", "label": "normal", "channel": 1},
        {"path": "both.wav", "label": "knock", "channel": 2},
    ]
    assert len(set(load(write_manifest(tmp_path, rows)).context.group.tolist())) == 2
