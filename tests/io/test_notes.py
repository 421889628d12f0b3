"""Rates, units, scales, names and speeds, wherever a file keeps them."""

import io
import struct

import numpy as np
import pytest
import scipy.io
import soundfile

from esnfault.errors import EsnfaultError
from esnfault.io import read, read_blocks

N, RATE = 2560, 25600
X = np.random.default_rng(0).normal(size=(2, N))
T = np.arange(N) / RATE


def structs(*items):
    return np.array([tuple(item.values()) for item in items], [(key, "O") for key in items[0]])


def write_tdms(path, channels, group=None):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(path) as writer:
        objects = [nptdms.ChannelObject("run", name, *rest) for name, rest in channels.items()]
        writer.write_segment([nptdms.GroupObject("run", group), *objects])
    return path


@pytest.mark.parametrize(
    "notes",
    [
        {"fs_kHz": 25.6},
        {"dt_ms": 1e3 / RATE},
        {"Tinterval": 1 / RATE, "Length": N},
        {"fs": "25.6 kHz"},
        {"fs": 25.6, "fs_unit": "kHz"},
        {"fs": 25.6, "units": "kHz"},
        {"dt": 1e6 / RATE, "time_unit": "µs"},
        {
            "setup": {
                "sample_rate": {"value": 25.6, "unit": "kHz"},
                "load": {"value": 2, "unit": "N"},
            }
        },
        {
            "setup": structs(
                {"Name": "Fs", "Value": 25.6, "Unit": "kHz"},
                {"Name": "Gain", "Value": 2, "Unit": "V"},
            )
        },
        {"header": {"scope": {"XIncrement": 1 / RATE}}},
        {"t": T * 1e3, "t_unit": "ms"},
    ],
    ids=str,
)
def test_a_rate_carries_its_unit_and_lends_it_to_no_signal(tmp_path, notes):
    scipy.io.savemat(tmp_path / "a.mat", {"acc": X[0]} | notes)
    recording = read(tmp_path / "a.mat")
    assert (recording.sample_rate, recording.channels, recording.units) == (RATE, ("acc",), (None,))


def test_hdf5_attributes(tmp_path):
    counts = (X[0] * 1000).astype("i2")
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["acc"] = counts
        file["acc"].attrs.update(scale_factor=[0.001], add_offset=2.0, _FillValue=-32768)
        for name, value, unit in (
            ("dt", 1e3 / RATE, "ms"),
            ("speed", 25, "rps"),
            ("gain", 9, "mV"),
        ):
            file.create_dataset(name, data=value).attrs["units"] = unit
    recording = read(tmp_path / "a.h5")
    np.testing.assert_allclose(recording.samples, [counts / 1000 + 2])
    assert (recording.sample_rate, recording.rpm, recording.units) == (RATE, 1500, (None,))
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "a") as file:
        file["acc"][4] = -32768
    with pytest.raises(EsnfaultError, match="missing value at sample 5"):
        read(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("own", "group", "rate"),
    [
        ({"wf_increment": 1e3 / RATE, "wf_xunit_string": "ms"}, {}, RATE),
        ({"wf_increment": 1e6 / RATE}, {"wf_xunit_string": "µs"}, RATE),
        ({"wf_increment": 1 / RATE, "unit_string": "ms"}, {}, RATE),
        ({}, {"Sample Rate": 25.6, "Sample Rate Unit": "kHz"}, RATE),
        ({"wf_increment": 0.5, "wf_xunit_string": "deg"}, {}, None),
    ],
)
def test_tdms_steps(tmp_path, own, group, rate):
    assert read(write_tdms(tmp_path / "a.tdms", {"a": (X[0], own)}, group)).sample_rate == rate


def test_a_tdms_scale_is_applied_or_refused(tmp_path):
    linear = {"NI_Scale[0]_Scale_Type": "Linear", "NI_Scale[0]_Linear_Slope": 2.0}
    linear["NI_Scale[0]_Linear_Y_Intercept"] = 1.0
    long = np.resize(X[0], 2**17 + 9)
    channels = {"a": (long, linear), "b": (long, {"NI_Scale[0]_Scale_Type": "MapRanges"})}
    path = write_tdms(tmp_path / "a.tdms", channels)
    np.testing.assert_allclose(read(path, "a").samples, [2 * long + 1])
    blocks = [block.samples for block in read_blocks(path, "a", frames=2**17)]
    np.testing.assert_allclose(np.hstack(blocks), [2 * long + 1])
    with pytest.raises(EsnfaultError, match=r"b has a scale that cannot be applied \(MapRanges"):
        read(path)


def test_an_array_of_named_structs(tmp_path):
    slow = {"Name": "speed", "Data": np.linspace(1000, 2000, 128), "Unit": "1/min"}
    fast = [{"Name": name, "Data": x, "Unit": "g"} for name, x in zip("ab", X, strict=True)]
    times = ({"Name": "", "Data": t} for t in (T[::20], T))
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"X": structs(*times), "Y": structs(slow, *fast)}})
    recording = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.channels, recording.units) == (("a", "b"), ("g", "g"))
    assert recording.sample_rate == RATE
    np.testing.assert_allclose(recording.speeds[::20], slow["Data"])


def test_structs_with_their_own_times_are_channels_too(tmp_path):
    channels = structs(*({"t": T, "acc": x} for x in X))
    scipy.io.savemat(tmp_path / "a.mat", {"ch": channels})
    recording = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.channels, recording.sample_rate) == (("1", "2"), RATE)


def test_numbered_groups_are_no_channels(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        **{"1": np.rec.fromarrays(X[:1], names="acc"), "2": np.rec.fromarrays(X[1:], names="acc")},
    )
    with pytest.raises(EsnfaultError, match="several arrays"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize("axis", ["ms", "Hz"])
def test_a_struct_that_describes_its_axis(tmp_path, axis):
    signal = {"x_values": {"increment": 1e3 / RATE, "quantity": {"label": axis}}}
    signal["y_values"] = {"values": X.T, "quantity": {"label": "g"}}
    scipy.io.savemat(tmp_path / "a.mat", {"Signal": signal})
    if axis == "Hz":
        with pytest.raises(EsnfaultError, match="spectrum"):
            read(tmp_path / "a.mat")
    else:
        recording = read(tmp_path / "a.mat")
        assert (recording.sample_rate, recording.units) == (RATE, ("g", "g"))


def cells(*items):
    return np.fromiter(items, object).reshape(1, -1)


def element(variables):
    scipy.io.savemat(stream := io.BytesIO(), variables)
    return stream.getvalue()[128:]


def tagged(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def opaque(name, kind, content):
    texts = b"".join(tagged(1, text) for text in (name, b"MCOS", kind))
    return tagged(14, tagged(6, struct.pack("<II", 17, 0)) + texts + element({"x": content}))


def table_store():
    """The cells of a table with a column of durations, laid out as MATLAB saves them."""
    names = b"table\0duration\0data\0varnames\0millis\0".ljust(40, b"\0")
    regions = [
        [0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0],
        [0, 0],
        [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2, 0, 0, 0, 2, 2],
        [0, 0, 2, 3, 1, 0, 4, 1, 1, 0, 1, 5, 1, 2],
    ]
    offsets = 80 + 4 * np.cumsum([0, *map(len, regions), 0, 0, 0])
    index = (
        np.r_[4, 5, offsets].astype("<u4").tobytes()
        + names
        + np.concatenate(regions).astype("<u4").tobytes()
    )
    table, times = (np.array([0xDD000000, 2, 1, 1, n, n], "u4") for n in (1, 2))
    store = [
        np.frombuffer(index, "u1"),
        np.zeros(0),
        cells(times, *X),
        cells("Time", "a", "b"),
        T * 1e3,
    ]
    return table, cells(*store)


def write_table_7(path):
    table, store = table_store()
    fields = tagged(5, struct.pack("<i", 8)) + tagged(1, b"MCOS\0\0\0\0")
    start = tagged(5, struct.pack("<ii", 1, 1)) + tagged(1, b"")
    holder = (
        tagged(6, struct.pack("<II", 2, 0)) + start + fields + opaque(b"", b"FileWrapper__", store)
    )
    content = b"\0\1IM\0\0\0\0" + tagged(14, holder)
    size = tagged(5, struct.pack("<ii", 1, len(content)))
    workspace = tagged(6, struct.pack("<II", 9, 0)) + size + tagged(1, b"") + tagged(2, content)
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
    path.write_bytes(header + opaque(b"run", b"table", table) + tagged(14, workspace))


def write_table_73(path):
    h5py = pytest.importorskip("h5py")

    def put(name, value):
        if isinstance(value, str):
            value, kind = np.array([ord(letter) for letter in value], "u2"), "char"
        elif value.dtype == object:
            references = [put(f"#refs#/{id(value)}_{n}", v) for n, v in enumerate(value.flat)]
            value, kind = np.array(references, h5py.ref_dtype), "cell"
        else:
            kind = "double"
        file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in zip(("run", "#subsystem#/MCOS"), table_store(), strict=True):
            put(name, value)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("write", [write_table_7, write_table_73])
def test_a_matlab_table(tmp_path, write):
    write(tmp_path / "a.mat")
    recording = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.channels, recording.sample_rate) == (("a", "b"), RATE)


def write_lvm(path, steps, columns, times=None):
    text = f"LabVIEW Measurement\t\n***End_of_Header***\t\nDelta_X\t{'\t'.join(steps)}\t\n"
    text += f"***End_of_Header***\nX_Value\t{'\t'.join(columns)}\tComment\n"
    for row in range(N):
        values = (f"{x[row]:.6f}" for x in columns.values() if row < len(x))
        text += "\t".join(["" if times is None else f"{times[row]:.6f}", *values]) + "\n"
    path.write_text(text)
    return path


@pytest.mark.parametrize("rate", [1024, 2560, 5120, 10240, 12800, 25600, 44100, 48000, 1651.6])
def test_an_lvm_step_that_is_rounded(tmp_path, rate):
    steps, path = [f"{1 / rate:.6f}"], tmp_path / "a.lvm"
    if rate == round(rate):
        assert read(write_lvm(path, steps, {"a": X[0]})).sample_rate == rate
    write_lvm(path, steps, {"a": X[0]}, np.arange(N) / rate)
    assert read(path).sample_rate == pytest.approx(rate, 1e-6)


def test_an_lvm_step_that_fits_two_rates(tmp_path):
    path = write_lvm(tmp_path / "a.lvm", ["0.000020"], {"a": X[0]})
    assert [read(path, sample_rate=given).sample_rate for given in (None, 51200)] == [50000, 51200]
    assert read(write_lvm(path, ["0.000020"], {"a": X[0]}, T / 2)).sample_rate == 51200


SLOW_TIMES = T[::128]
SPEEDS = 1000 + 9000 * SLOW_TIMES


def slow_tdms(path):
    steps = [{"wf_increment": step / RATE} for step in (1, 128)]
    write_tdms(path, {"a": (X[0], steps[0]), "rpm": (SPEEDS, steps[1])})


def slow_mdf(path):
    asammdf = pytest.importorskip("asammdf")
    times = np.array([0, 4.9, 5.013, 5.02, 5.07, 5.2])
    with asammdf.MDF(version="4.10") as file:
        file.append([asammdf.Signal(1000 + 9000 * (times - 5), times, "1/min", "nmot")])
        file.append([asammdf.Signal(X[0], 5 + T, "g", "a")])
        file.save(path)


def slow_csv(path):
    speeds = dict(zip(range(0, N, 128), SPEEDS, strict=True))
    path.write_text("a,rpm\n" + "".join(f"{x},{speeds.get(n, '')}\n" for n, x in enumerate(X[0])))


SLOW = {
    ".tdms": slow_tdms,
    ".mf4": slow_mdf,
    ".csv": slow_csv,
    ".npz": lambda path: np.savez(path, a=X[0], rpm=SPEEDS, fs=RATE),
    ".lvm": lambda path: write_lvm(path, ["3.90625E-5", "5E-3"], {"a": X[0], "RPM": SPEEDS}),
    ".wav": lambda path: soundfile.write(path, np.c_[X[0], 1500 + 90 * T], RATE, "DOUBLE"),
}


@pytest.mark.parametrize("suffix", SLOW)
def test_a_speed_with_a_rate_of_its_own(tmp_path, suffix):
    SLOW[suffix](path := tmp_path / f"a{suffix}")
    recording = read(path)
    np.testing.assert_allclose(recording.samples, X[:1], atol=1e-6)
    expected = 1500 + 90 * T if suffix == ".wav" else 1000 + 9000 * T
    np.testing.assert_allclose(recording.speeds[:-128], expected[:-128])
    assert recording.rpm == pytest.approx(expected.mean(), 0.01)


def test_a_slow_speed_reaches_every_block(tmp_path):
    channels = {"a": (np.resize(X[0], 2**18), {}), "rpm": (np.arange(1000.0, 1256), {})}
    path = write_tdms(tmp_path / "a.tdms", channels)
    speeds = np.hstack([block.speeds for block in read_blocks(path, frames=2**17)])
    np.testing.assert_allclose(speeds[::1024], channels["rpm"][0])
