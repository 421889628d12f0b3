"""Clocks and counters are never sensors, and give the rate where they can."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from esnfault.errors import EsnfaultError
from esnfault.io import read, read_blocks

N, RATE = 1500, 500
X = np.random.default_rng(0).normal(size=(2, N)).round(4)
TICKS = np.arange(N)
MOMENTS = [datetime(2024, 12, 31, 23, 59, 59) + timedelta(seconds=n / RATE) for n in range(N)]


@pytest.fixture
def table(tmp_path):
    def save(header, cells, above=""):
        rows = [f"{first},{a},{b}\n" for first, a, b in zip(cells, *X, strict=True)]
        (tmp_path / "a.csv").write_text(
            above + (f"{header},a,b\n" * (header is not None)) + "".join(rows)
        )
        return tmp_path / "a.csv"

    return save


def assert_read(recording, rate=RATE):
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.sample_rate, recording.gaps) == (rate, 0)


def spelled(form):
    return [at.strftime(form).replace("ms", f"{at.microsecond // 1000:03}") for at in MOMENTS]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
        "%d/%m/%Y %H:%M:%S:ms",
        "%m/%d/%Y %I:%M:%S.ms %p",
        "%H:%M:%S.ms",
        "%M:%S.ms",
        "%M:%S:ms",
        '"%d.%m.%Y %H:%M:%S,ms"',
        "%Y%m%d_%H%M%S.ms",
        "%Y-%m-%d_%H-%M-%S-%f",
        "%Y.%m.%d.%H.%M.%S.ms",
    ],
)
def test_time_stamps_that_pass_midnight(table, form):
    assert_read(read(table("when", spelled(form))))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        (None, "%H,%M,%S,%f"),
        (None, "%H,%M,%S,ms"),
        (None, "%H,%M,%S,%f.5"),
        (None, "%H,%M,%S.%f"),
        (None, "%Y,%m,%d,%H,%M,%S,ms"),
        ("Hour,Minute,Second,µ-second", "%H,%M,%S,%f"),
        ("year,month,day,h,min,s,ms", "%Y,%m,%d,%H,%M,%S,ms"),
        ("min,sec", "%M,%S.ms"),
    ],
)
def test_a_clock_over_several_columns(table, header, form):
    path = table(header, spelled(form))
    assert_read(read(path))
    np.testing.assert_array_equal(read(path, 2).samples, X[1:])


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", 1.7e9 + TICKS / RATE),
        ("ts", 1_700_000_000_000 + 2 * TICKS),
        ("timestamp", 1_700_000_000_000_000 + 2000 * TICKS),
        ("time", 1_700_000_000_000_000_000 + 2_000_000 * TICKS),
        ("timestamp", 0.25 + 2 * TICKS),
        ("Time", 45657.5 + TICKS / RATE / 86400),
        ("host time", 1_700_000_000_000.5 + 2 * TICKS),
        ("", TICKS / RATE),
    ],
)
def test_times_without_a_unit(table, header, times):
    assert_read(read(table(header, times)))


@pytest.mark.parametrize(
    ("header", "counts"),
    [
        ("", TICKS % 500),
        ("", np.random.default_rng(0).permutation(N)),
        ("Unnamed: 0", np.random.default_rng(0).permutation(N)),
        (",", [f"{n // 500},{n % 500}" for n in TICKS]),
        ("pkt", TICKS % 256),
        ("alive", TICKS % 4),
        ("ticks", TICKS * 2000 % 2**16),
        ("hour", 9 + (TICKS > 700)),
        (None, TICKS % 256),
    ],
)
def test_counters(table, header, counts):
    assert_read(read(table(header, counts)), None)


def test_a_spoilt_first_row_behind_a_time_stamp_is_refused(table):
    path = table("when", spelled("%H:%M:%S.ms"))
    path.write_text(path.read_text().replace(str(X[0, 0]), "#DIV/0!", 1))
    with pytest.raises(EsnfaultError, match="line 2: '#DIV/0!'"):
        read(path)


def test_small_whole_numbers_are_no_clock(tmp_path):
    counts = np.random.default_rng(0).integers(0, 20, (5, N))
    np.savetxt(tmp_path / "a.csv", counts.T, "%d", ",")
    np.testing.assert_array_equal(read(tmp_path / "a.csv").samples, counts)
    np.savez(tmp_path / "a.npz", h=X[0], m=X[1], s=X[0])
    assert read(tmp_path / "a.npz").channels == ("h", "m", "s")


@pytest.mark.parametrize("rate", [1600, 25600, 51200])
def test_a_time_that_may_be_in_milliseconds_needs_a_unit_or_a_rate(table, rate):
    path = table("time", TICKS * 1e3 / rate)
    with pytest.raises(EsnfaultError, match="seconds or in milliseconds"):
        read(path)
    assert_read(read(path, sample_rate=rate), rate)


def test_a_given_rate_overrides_only_an_inferred_one(table):
    assert read(table("time", TICKS / RATE), sample_rate=800).sample_rate == 800
    assert read(table("when", spelled("%H:%M:%S.ms")), sample_rate=800).sample_rate == 800
    assert read(table("n", TICKS, "dt = 2\n"), sample_rate=RATE).sample_rate == RATE
    for header, above in (("time [s]", ""), ("time", "Sample rate: 500 Hz\n")):
        with pytest.raises(EsnfaultError, match="500 Hz, but 800 Hz was given"):
            read(table(header, TICKS / RATE, above), sample_rate=800)


@pytest.mark.parametrize(
    "above",
    [
        "Sample Interval,2.000e-03\n",
        "HResolution,2E-3,2E-3\n",
        "Sampling rate,kHz,0.5\n",
        "Sample Rate: 0.500kSa/s\n",
        "fs_kHz=0.5\n",
        "dt (us): 2000\n",
        "Device,Sample rate [kHz],Range\nDAQ,0.5,10\n\n",
    ],
)
def test_a_rate_above_the_table(table, above):
    assert_read(read(table("k", TICKS, above)))


def test_a_time_column_corrects_a_rounded_step(table):
    assert_read(read(table("time", TICKS / 25600, "dt: 0.000039\n")), 25600)


@pytest.mark.parametrize("is_numbered", [False, True])
def test_an_oscilloscope_with_its_step_beside_the_units(tmp_path, is_numbered):
    rows = ["CH1,CH2,Start,Increment,", "Volt,Volt,-1.5e+00,2.000000e-03"]
    rows += [f"{a},{b}," for a, b in X.T]
    firsts = ["X", "Sequence", *TICKS]
    text = "".join(f"{n}," * is_numbered + f"{row}\n" for n, row in zip(firsts, rows, strict=True))
    (tmp_path / "a.csv").write_text(text)
    recording = read(tmp_path / "a.csv")
    assert_read(recording)
    assert (recording.channels, recording.units) == (("CH1", "CH2"), ("Volt", "Volt"))


@pytest.mark.parametrize(
    "cell",
    [
        lambda at: at,
        lambda at: at.time(),
        lambda at: at - datetime(2024, 12, 31),
        lambda at: (at - datetime(2024, 12, 31)) / timedelta(1),
    ],
    ids=["date and time", "time", "duration", "time format"],
)
def test_a_workbook_that_passes_midnight(tmp_path, cell):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["time", "a", "b"])
    for row, (at, a, b) in enumerate(zip(MOMENTS, *X, strict=True), 2):
        book.active.append([cell(at), a, b])
        if isinstance(cell(at), float):
            book.active.cell(row, 1).number_format = "hh:mm:ss.000"
    book.save(tmp_path / "a.xlsx")
    assert_read(read(tmp_path / "a.xlsx"))


def test_a_clock_is_joined_in_every_block(tmp_path):
    micros = np.arange(140_000) * 40
    signal = np.resize(X[0], len(micros))
    columns = np.c_[micros * 0 + 9, micros * 0 + 5, micros // 10**6, micros % 10**6, signal]
    np.savetxt(tmp_path / "a.csv", columns, "%g", ",")
    blocks = list(read_blocks(tmp_path / "a.csv", frames=2**17))
    np.testing.assert_array_equal(np.hstack([block.samples for block in blocks]), [signal])
    assert {(block.sample_rate, block.gaps) for block in blocks} == {(25000, 0)}


def test_a_saved_pandas_index(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"a": X[0], "b": X[1]})
    shuffled = frame.set_index(np.random.default_rng(0).permutation(N))
    for table, rate in (
        (shuffled, None),
        (shuffled.rename_axis("key"), None),
        (frame.set_index(TICKS / RATE), RATE),
    ):
        table.to_parquet(tmp_path / "a.parquet")
        assert_read(read(tmp_path / "a.parquet"), rate)
