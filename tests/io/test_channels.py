"""Which columns are sensors, and how they are chosen."""

import numpy as np
import pytest
import scipy.io
import soundfile

from esnfault.errors import EsnfaultError
from esnfault.io import read, unit_factor

N = 4000
A, B, C = np.random.default_rng(0).uniform(-0.9, 0.9, (3, N))
TICKS, FLAT = np.arange(N), np.zeros(N)
PULSES = 0.8 * (TICKS % 500 < 25)


@pytest.fixture
def saved(tmp_path):
    def save(arrays):
        np.savez(tmp_path / "run.npz", **arrays)
        return tmp_path / "run.npz"

    return save


def test_only_sensors_are_read(saved):
    others = {"Zeit": TICKS / 1e3, "n": TICKS, "label": TICKS // 2000, "gain": FLAT + 2}
    others |= {"Crank": C, "speed [1/min]": 1500 + C - C.mean(), "angle [deg]": TICKS % 720}
    sensors = {"crankcase": A, "crank bearing [g]": B, "acc_1500rpm": A + B, "time_signal": A - B}
    recording = read(saved(others | sensors))
    assert recording.channels == ("crankcase", "crank bearing", "acc_1500rpm", "time_signal")
    assert (recording.sample_rate, recording.rpm) == (1000, pytest.approx(1500))
    np.testing.assert_array_equal(recording.tacho, C)


@pytest.mark.parametrize(
    "channel", ["b c+A", "B  C, a", "2,1", [2, "a"], ("bc", np.int64(1)), "b c [g]+a"]
)
def test_ways_to_ask(saved, channel):
    recording = read(saved({"time": TICKS / 1e3, "a": A, "b c [g]": B}), channel)
    np.testing.assert_array_equal(recording.samples, [B, A])
    assert recording.channels == ("b c", "a")


def test_exact_names_come_first(saved):
    path = saved({"a": A, "A": B, "a+A": C})
    for name, values in (("a", A), ("A", B), ("a+A", C)):
        np.testing.assert_array_equal(read(path, name).samples, [values])


@pytest.mark.parametrize(
    ("channel", "cause"),
    [("z", "channels are a, b.*--channel"), (0, "no channel"), (3, "no channel"), ("a,1", "twice")],
)
def test_bad_requests(saved, channel, cause):
    with pytest.raises(EsnfaultError, match=cause):
        read(saved({"a": A, "b": B}), channel)


@pytest.mark.parametrize("other", [B[:3000], np.c_[B, C]])
def test_unrelated_arrays_are_listed(saved, other):
    path = saved({"first": A, "second": other})
    with pytest.raises(EsnfaultError, match=r"first .*second.*`channel`"):
        read(path)
    np.testing.assert_array_equal(read(path, "second").samples, np.atleast_2d(other.T))


@pytest.mark.parametrize(
    ("arrays", "like", "expected"),
    [
        ({"a": A, "b": B, "c": C}, ("C", "a"), [C, A]),
        ({"a": A, "b": FLAT}, ("b",), [FLAT]),
        ({"X105_FE_time": A, "X105_DE_time": B}, ("X097_DE_time",), [B]),
        ({"z10_2": A, "gain": FLAT}, ("z10_1",), [A]),
        ({"mic": A}, ("1",), [A]),
        ({"data": np.c_[A, FLAT]}, ("a", "b"), [A, FLAT]),
        ({"a": A, "b": B}, ("1", "2"), [A, B]),
        ({"data": np.c_[A, B, C]}, ("3",), [C]),
        ({"data": np.c_[A, B]}, ("1", "2"), [A, B]),
    ],
)
def test_like(saved, arrays, like, expected):
    np.testing.assert_array_equal(read(saved(arrays), like=like).samples, expected)


@pytest.mark.parametrize(
    ("arrays", "like"),
    [
        ({"X105_FE_time": A}, ("X097_DE_time",)),
        ({"acc_y": A}, ("acc_x",)),
        ({"AI1-05": A}, ("AI1-02",)),
        ({"a": A, "b": B}, ("c",)),
        ({"a": A, "b": B}, ("a", "c")),
        ({"data": np.c_[A, B, C]}, ("a", "b")),
    ],
)
def test_unlike(saved, arrays, like):
    with pytest.raises(EsnfaultError, match=r"channels are .*--channel"):
        read(saved(arrays), like=like)


@pytest.mark.parametrize("channel", ["right+left", "RIGHT,Left", "2+1", [2, "left"], "right+spare"])
def test_named_channels_take_the_models_order(saved, channel):
    recording = read(saved({"left": A, "right": B, "spare": A}), channel, like=("Left", "right"))
    np.testing.assert_array_equal(recording.samples, [A, B])


def test_unnamed_channels_keep_the_order_asked_for(saved):
    recording = read(saved({"data": np.c_[A, B]}), "2+1", like=("1", "2"))
    np.testing.assert_array_equal(recording.samples, [B, A])


def test_cwru_channels_are_known_without_their_file_number(saved):
    path = saved({"X105_DE_time": A, "X105_FE_time": B})
    recording = read(path, "FE_time+DE_time", like=("X097_DE_time", "X097_FE_time"))
    assert recording.sensors == ("DE_time", "FE_time")


@pytest.mark.parametrize("marker", [9.9e37, -9.9e37, 9.91e37, 3.4e38, 1e30, 1e20])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_overload_markers_are_refused(saved, marker, dtype):
    path = saved({"a": A, "b": np.where(TICKS % 500 == 9, marker, B).astype(dtype)})
    with pytest.raises(EsnfaultError, match=r"channel b has the overload marker .* at sample 10$"):
        read(path)


def test_a_lone_flat_signal_is_returned(saved):
    np.testing.assert_array_equal(read(saved({"t": TICKS / 1e3, "a": FLAT})).samples, [FLAT])


def test_only_chosen_channels_must_be_finite(saved):
    path = saved({"a": A * 1e19, "b": np.where(TICKS == 9, np.inf, B)})
    assert read(path, "a").channels == ("a",)
    with pytest.raises(EsnfaultError, match="channel b has an infinite value at sample 10"):
        read(path)


@pytest.mark.parametrize(
    ("last", "is_tacho"),
    [
        (PULSES + C / 100, True),
        (np.clip(9 * np.sin(TICKS / 20), -0.9, 0.9), False),
        (0.9 * np.exp(-(((TICKS % 500 - 250) / 20) ** 2)), False),
        (0.9 * (C > 0.7), False),
    ],
    ids=["pulses", "clipped", "cylinder pressure", "irregular"],
)
def test_a_tacho_in_a_wav(tmp_path, last, is_tacho):
    soundfile.write(tmp_path / "a.wav", np.c_[A, last], 8000)
    recording = read(tmp_path / "a.wav")
    assert (recording.tacho is not None, len(recording.channels)) == (is_tacho, 2 - is_tacho)
    told = read(tmp_path / "a.wav", tacho=2)
    assert told.channels == ("1",)
    np.testing.assert_allclose(told.tacho, last, atol=1e-4)


def test_a_given_rate_must_agree(saved):
    assert read(saved({"a": A}), sample_rate=8000).sample_rate == 8000
    path = saved({"a": A, "fs": 44100})
    assert read(path, sample_rate=44000).sample_rate == 44100
    with pytest.raises(EsnfaultError, match=r"44100 Hz.*48000 Hz"):
        read(path, sample_rate=48000)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"f": TICKS / 2, "amplitude": abs(A)}, "spectrum"),
        ({"f": TICKS / 2, "h": A + 1j * B}, "spectrum"),
        ({"fs": 100}, "no signal"),
        ({"x": np.ones((300, 300))}, "at most 128 channels"),
    ],
)
def test_what_is_no_time_signal(saved, arrays, cause):
    with pytest.raises(EsnfaultError, match=cause):
        read(saved(arrays))


@pytest.mark.parametrize(
    ("numbers", "own", "rate"),
    [((98, 99), 99, 48000), ((175, 217), 175, 48000), ((173,), 173, 48000), ((56,), 56, 12000)],
)
def test_cwru_quirks(tmp_path, numbers, own, rate):
    scipy.io.savemat(tmp_path / "a.mat", {f"X{n:03}_DE_time": A * n for n in numbers})
    recording = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(recording.samples, [A * own])
    assert recording.sample_rate == rate


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("g", "m/s²", 9.80665),
        ("M/S^2", "mm/s2", 1000),
        ("m s-2", "[m/s/s]", 1),
        ("mV", "Volts", 1e-3),
        ("µm", "mm", 1e-3),
        ("MPa", "mPa", 1e9),
        ("in/sec", "mm/s", 25.4),
        ("counts", "Counts", 1),
        (None, "g", 1),
    ],
)
def test_unit_factor(source, target, factor):
    assert unit_factor(source, target) == pytest.approx(factor)


@pytest.mark.parametrize("pair", [("g", "Pa"), ("V", "g"), ("mm/s", "mm/s²"), ("counts", "dB")])
def test_inconvertible_units(pair):
    with pytest.raises(EsnfaultError, match="cannot convert"):
        unit_factor(*pair)
