"""Each format, written by its own library and read back."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import soundfile

from esnfault.errors import EsnfaultError
from esnfault.io import read, read_blocks

RATE = 25600
X = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 3000))
T = np.arange(X.shape[1]) / RATE


def write_audio(path):
    soundfile.write(path, X.T, RATE, "PCM_24")


def write_npy(path):
    np.save(path, np.c_[T, X.T])


def write_npz(path):
    np.savez_compressed(path, data=X, fs=RATE, channels=["a", "b"], units="g")


def write_mat(path):
    run = {"signals": {"a": X[0], "b": X[1], "unit": "g"}, "setup": {"Fs": RATE, "gains": [1, 3]}}
    scipy.io.savemat(path, {"run": run})


def write_hdf5(path):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, values in zip("ab", X, strict=True):
            file.create_dataset(f"run/{name}", data=values).attrs["unit"] = "g"
        file["run"].attrs["sampling_rate"] = RATE


def write_parquet(path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    stamps = np.datetime64("2024-05-01", "ns") + (T * 1e9).astype("timedelta64[ns]")
    parquet.write_table(arrow.table({"when": stamps, "a [g]": X[0], "b [g]": X[1]}), path)


def write_xlsx(path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("data")
    for row in [["Rig 4"], [], ["t", "a", "b"], ["s", "g", "g"], *np.c_[T, X.T].tolist()]:
        sheet.append(row)
    book.save(path)


def write_tdms(path, samples=X):
    nptdms = pytest.importorskip("nptdms")
    notes = {"wf_increment": 1 / RATE, "unit_string": "g"}
    pairs = zip("ab", samples, strict=False)
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("run", name, x, notes) for name, x in pairs])


def write_uff(path, fields=({"rsp_ent_name": "a"}, {"rsp_ent_name": "b"})):
    pyuff = pytest.importorskip("pyuff")
    common = {
        "type": 58,
        "func_type": 1,
        "x": T,
        "abscissa_spacing": 1,
        "ref_node": 0,
        "ref_dir": 0,
    }
    common |= {"abscissa_spec_data_type": 17, "ordinate_axis_units_lab": "g", "rsp_dir": 1}
    common |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0, "rsp_node": 1}
    sets = [common | own | {"data": x} for own, x in zip(fields, X, strict=True)]
    pyuff.UFF(str(path)).write_datasets(sets, "add")


def write_mdf(path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF(version="4.10") as file:
        file.append([asammdf.Signal(x, T, "g", name) for name, x in zip("ab", X, strict=True)])
        file.save(path)


def write_lvm(path):
    text = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n"
    for segment in np.split(X.T, 2):
        text += "\t\nChannels\t2\t\nSamples\t1500\t1500\t\nY_Unit_Label\tg\tg\t\n"
        text += "Delta_X\t3,906250E-5\t3,906250E-5\t\n***End_of_Header***\nX_Value\ta\tb\tComment\n"
        text += "".join(f"\t{a:.7f}\t{b:.7f}\n" for a, b in segment).replace(".", ",")
    path.write_text(text)


WRITERS = {
    ".wav": write_audio,
    ".flac": write_audio,
    ".npy": write_npy,
    ".npz": write_npz,
    ".mat": write_mat,
    ".h5": write_hdf5,
    ".parquet": write_parquet,
    ".xlsx": write_xlsx,
    ".tdms": write_tdms,
    ".uff": write_uff,
    ".mf4": write_mdf,
    ".lvm": write_lvm,
}


@pytest.fixture(params=WRITERS)
def written(request, tmp_path):
    path = tmp_path / f"prüf 1{request.param}"
    WRITERS[request.param](path)
    return path


def test_round_trip(written):
    recording = read(written)
    np.testing.assert_allclose(recording.samples, X, atol=1e-6)
    assert recording.sample_rate == RATE
    is_named = written.suffix not in (".wav", ".flac", ".npy")
    assert recording.channels == (("a", "b") if is_named else ("1", "2"))
    assert recording.units == (("g", "g") if is_named else (None, None))
    blocks = [block.samples for block in read_blocks(written, 2, frames=1024)]
    assert [block.shape[1] for block in blocks] == [1024, 1024, 952]
    np.testing.assert_array_equal(np.hstack(blocks), recording.samples[1:])


@pytest.mark.parametrize("name", ["run", "run.dat", "2025.03.04"])
def test_a_format_is_known_by_its_content(written, name):
    recording = read(written.rename(written.with_name(name)))
    np.testing.assert_allclose(recording.samples, X, atol=1e-6)
    assert recording.sample_rate == RATE


def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(written):
    whole = written.read_bytes()
    for content in (whole[: len(whole) * 4 // 5], whole[:30], b"some words\n" * 40, b""):
        written.write_bytes(content)
        for reader in (read, lambda path: list(read_blocks(path))):
            with pytest.raises(EsnfaultError) as refusal:
                reader(written)
            assert str(refusal.value).startswith(f"{written}: ")


@pytest.mark.parametrize(
    ("subtype", "step"),
    [("PCM_U8", 2**-7), ("PCM_16", 2**-15), ("PCM_32", 2**-30), ("FLOAT", 1e-7), ("DOUBLE", 0)],
)
def test_bit_depths(tmp_path, subtype, step):
    soundfile.write(tmp_path / "a.WAV", X.T, RATE, subtype)
    np.testing.assert_allclose(read(tmp_path / "a.WAV").samples, X, atol=step, rtol=0)


def test_uff_channels_by_node_and_direction(tmp_path):
    fields = [{"rsp_ent_name": "NONE", "id1": "Time", "rsp_dir": axis} for axis in (1, -3)]
    write_uff(tmp_path / "a.uff", fields)
    write_uff(tmp_path / "b.uff", fields[::-1])
    names = read(tmp_path / "a.uff").channels
    assert names == ("node 1 X", "node 1 -Z")
    np.testing.assert_allclose(read(tmp_path / "b.uff", like=names).samples, X[::-1], atol=1e-6)
    np.testing.assert_allclose(read(tmp_path / "a.uff", like=("2",)).samples, X[1:], atol=1e-6)


def test_matlab_73(tmp_path):
    path = tmp_path / "a.mat"
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512) as file:
        file["run/acc"], file["run/fs"] = X[:1], [[RATE]]
        file["run/unit"] = np.array([[ord(letter)] for letter in "m/s^2"], "u2")
        file["run/unit"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    recording = read(path)
    np.testing.assert_array_equal(recording.samples, X[:1])
    assert (recording.channels, recording.units) == (("acc",), ("m/s^2",))
    assert recording.sample_rate == RATE


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".tdms"])
def test_a_stream_holds_only_a_part_of_its_file(tmp_path, suffix):
    path, samples = tmp_path / f"a{suffix}", np.resize(X[0], 2**21)
    if suffix == ".tdms":
        write_tdms(path, [samples])
    else:
        soundfile.write(path, samples, RATE)
    expected = read(path).samples.sum(dtype=float)
    tracemalloc.start()
    total = sum(block.samples.sum(dtype=float) for block in read_blocks(path, frames=2**17))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == pytest.approx(expected)
    assert peak < samples.nbytes / 3


def test_a_table_is_streamed_before_its_end_is_seen(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("0.5\n-0.25\n" * 150_000 + "oops\n1\n")
    blocks = read_blocks(path, frames=2)
    assert next(blocks).samples.tolist() == [[0.5, -0.25]]
    with pytest.raises(EsnfaultError, match="line 300001"):
        read(path)


def test_what_is_not_a_file_of_a_known_format(tmp_path):
    (tmp_path / "a.mp3").write_text("ID3\4\0")
    (tmp_path / "b.wav").mkdir()
    for name, cause in (("a.mp3", "known format"), ("b.wav", "folder"), ("c.wav", "no such file")):
        with pytest.raises(EsnfaultError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", acc=X[0], notes=np.array([Trap()]))
    with pytest.raises(EsnfaultError, match="pickled"):
        read(tmp_path / "a.npy")
    assert read(tmp_path / "a.npz").channels == ("acc",)
    assert not (tmp_path / "sprung").exists()


def test_a_small_file_that_unpacks_beyond_the_limit(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("acc", (2**40,), "f4", chunks=(1024,))
    with pytest.raises(EsnfaultError, match="at most"):
        read(tmp_path / "a.h5")


def test_a_missing_h5py_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "esnfault.io.formats.hdf5", raising=False)
    (tmp_path / "a.h5").write_text("x")
    cause = r"esnfault\[formats\]" if sys.version_info < (3, 15) else "no build for Python 3.15"
    with pytest.raises(EsnfaultError, match=f"h5py.*{cause}"):
        read(tmp_path / "a.h5")


def test_importing_loads_no_format_library():
    code = "import sys, esnfault.io; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "numpy" in loaded.split()
    assert not {"torch", "scipy", "soundfile", "h5py", "pandas"} & set(loaded.split())


@pytest.mark.parametrize(
    ("name", "shape", "rate", "unit"),
    [
        ("cwru/97.mat", (2, 243938), 48000, None),
        ("cwru/105.mat", (3, 121265), 12000, None),
        ("diesel/1500.csv", (5, 44800), None, "m/s²"),
        ("formats/mat/InnerRaceFault_vload_1.mat", (1, 146484), 48828, None),
        ("formats/lvm/long_single_header_multi_ch.lvm", (3, 16384), 1024, "g"),
        ("formats/lvm/no_decimal_separator.lvm", (3, 4), 4000, "g"),
        ("formats/lvm/short.lvm", (2, 10), 25600, "Newtons"),
        ("formats/tdms/raw1.tdms", (7, 2000), 50000, "Volts"),
        ("formats/uff/Sample_UFF58b_bin.uff", (1, 79292), 65536, "Pa"),
        ("formats/uff/time-history-not-all-columns-filled.uff", (1, 13), 20000, "m/s²"),
        ("formats/wav/test-8000Hz-be-3ch-5S-24bit.wav", (3, 5), 8000, None),
        ("formats/wav/test-8000Hz-le-3ch-5S-24bit-rf64.wav", (3, 5), 8000, None),
    ],
)
def test_measured_files(measured, name, shape, rate, unit):
    recording = read(measured / name)
    assert (recording.samples.shape, recording.sample_rate, recording.units[0]) == (
        shape,
        rate,
        unit,
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("uff/sample_dataset58_psd.uff", "spectrum"),
        ("uff/TestLab 161 164 18 15 82.uff", "no signal"),
        ("uff/dataset_milestone_in_header.uff", "promises 2,508,876 points, but only 42"),
        ("lvm/multi_time_column.lvm", "promises 51,200 points, but only 3"),
        ("mdf4/ASAP2_Demo_V171.mf4", "several arrays"),
    ],
)
def test_measured_refusals(measured, name, cause):
    with pytest.raises(EsnfaultError, match=cause):
        read(measured / "formats" / name)
