"""Text from serial ports, and files whose writer stopped without closing them."""

import struct

import numpy as np
import pytest
import soundfile

from esnfault.errors import EsnfaultError
from esnfault.io import read, read_blocks

N = 1000
X = np.random.default_rng(0).uniform(-0.9, 0.9, (2, N)).round(3)
STAMPS = [f"15:04:{10 + n / 200:06.3f}" for n in range(N)]


def lines(form):
    return "".join(
        form.format(t=t, a=f"{a:.3f}", b=f"{b:.3f}") + "\n"
        for t, a, b in zip(STAMPS, *X, strict=True)
    )


def assert_holds(path, expected=X):
    np.testing.assert_allclose(read(path).samples, expected, atol=1e-4)
    streamed = np.hstack([block.samples for block in read_blocks(path, frames=300)])
    np.testing.assert_allclose(streamed, expected, atol=1e-4)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "capture").write_text(text)
        return tmp_path / "capture"

    return save


@pytest.mark.parametrize(
    "form",
    [
        "ax:{a},ay:{b}",
        "ax: {a}\tay: {b}",
        "ax={a} ay={b}",
        "ax = {a} g | ay = {b} g",
        ">ax:{a}\n>ay:{b}",
        "ax: {a}\nay: {b}\n",
        '{{"ax":{a},"ay":{b}}}',
        "{t} -> ax:{a},ay:{b}",
        "[{t}] ax:{a} ay:{b}",
        "{t} -> {a},{b}",
        "{t} -> {a} {b}",
        "{t} > {a}\t{b}",
        "[2025-03-04 {t}] {a};{b}",
    ],
)
@pytest.mark.parametrize("above", ["", "Starting\nReady\n"])
def test_lines_from_a_serial_port(saved, form, above):
    path = saved(above + lines(form))
    assert_holds(path)
    recording = read(path)
    assert recording.channels == (("ax", "ay") if "ax" in form else ("1", "2"))
    assert recording.units == (("g", "g") if " g" in form else (None, None))
    assert recording.sample_rate == (200 if "{t}" in form else None)


def test_a_capture_that_starts_and_ends_within_a_line(saved):
    assert_holds(saved("47,ay:0.5\n" + lines("ax:{a},ay:{b}") + "ax:0.1,ay:0."))


@pytest.mark.parametrize("garbled", ["ax:0.1,ay:ovf", "ax:0.1", "ax:0.1ax:0.2,ay:0.3"])
def test_a_garbled_line_is_refused(saved, garbled):
    text = lines("ax:{a},ay:{b}")
    with pytest.raises(EsnfaultError, match="line 1001: "):
        read(saved(f"{text}{garbled}\n{text}"))


@pytest.mark.parametrize("count", [20, N])
@pytest.mark.parametrize("end", ["0.", "0.125", "0.125,", "0.125,-", "0.125,-0.2", "\0" * 50])
def test_a_last_line_that_was_cut_off_is_left_out(saved, count, end):
    rows = lines("{a},{b}").splitlines(keepends=True)[:count]
    assert_holds(saved("a,b\n" + "".join(rows) + end), X[:, :count])


def test_a_whole_last_line_needs_no_line_end(saved):
    assert_holds(saved(lines("{a},{b}").rstrip()))
    assert_holds(saved("".join(f"{a:g},{b:g}\n" for a, b in X.T) + "1,2"), np.c_[X, [1, 2]])


@pytest.mark.parametrize(("missing", "kept"), [(0, N), (803, 899), (4000, 500)])
def test_a_tdms_file_that_was_never_closed(tmp_path, missing, kept):
    nptdms, path = pytest.importorskip("nptdms"), tmp_path / "a.tdms"
    with nptdms.TdmsWriter(path) as writer:
        for half in np.hsplit(X, 2):
            writer.write_segment(
                [nptdms.ChannelObject("run", *pair) for pair in zip("ab", half, strict=True)]
            )
    content = bytearray(path.read_bytes())
    struct.pack_into("<q", content, content.rindex(b"TDSm") + 12, -1)
    path.write_bytes(content[: len(content) - missing])
    assert_holds(path, X[:, :kept])


def test_an_mdf_file_that_was_never_closed(tmp_path):
    asammdf, path = pytest.importorskip("asammdf"), tmp_path / "a.mf4"
    with asammdf.MDF(version="4.10") as file:
        file.append(
            [
                asammdf.Signal(x, np.arange(N) / 200, name=name)
                for name, x in zip("ab", X, strict=True)
            ]
        )
        file.save(path)
    content = bytearray(path.read_bytes())
    # As a logger leaves it: the data last, its length and count not filled in, and a record cut.
    start = content.index(b"##DT")
    data = content[start : start + struct.unpack_from("<Q", content, start + 8)[0]]
    struct.pack_into("<Q", data, 8, 24)
    content += bytes(-len(content) % 8)
    struct.pack_into("<Q", content, content.index(b"##DG") + 40, len(content))
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 0)
    content[:8], content[60] = b"UnFinMF ", 0b101
    path.write_bytes(content + data + b"\1\2\3")
    assert_holds(path)
    assert path.read_bytes() == content + data + b"\1\2\3"


def test_a_flac_of_unknown_length(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", X.T, 8000)
    content = bytearray(path.read_bytes())
    content[21] &= 0xF0
    content[22:42] = bytes(20)  # the count of samples, and their checksum
    path.write_bytes(content)
    assert_holds(path)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
def test_a_wav_of_unknown_length(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", X.T, 8000)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 4, size or 36)
    struct.pack_into("<I", content, 40, size)
    path.write_bytes(content)
    assert_holds(path)
