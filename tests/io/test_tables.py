"""Tables as people save them give the clean file's result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esnfault.errors import EsnfaultError
from esnfault.io import read, read_blocks

RATE = 25600
X = (np.random.default_rng(0).normal(size=(2, 700)) * [[1], [900]]).round(3)
HEADER = ["Time [s]", "Düse [m/s²]", "block [g]"]
ROWS = [[f"{i / RATE:.8f}", f"{a:.3f}", f"{b:.3f}"] for i, (a, b) in enumerate(X.T)]


def joined(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def with_commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "run.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def assert_clean(recording):
    np.testing.assert_array_equal(recording.samples, X)
    assert recording.channels == ("Düse", "block")
    assert recording.units == ("m/s²", "g")
    assert (recording.sample_rate, recording.gaps) == (RATE, 0)


FORMS = {
    "plain": joined([HEADER, *ROWS]),
    "semicolons": joined([HEADER, *with_commas(ROWS)], ";", "\r\n"),
    "tabs": joined([HEADER, *ROWS], "\t"),
    "spaces": joined([HEADER, *ROWS], "   "),
    "spaces and decimal commas": joined([HEADER, *with_commas(ROWS)], " "),
    "old Mac": joined([HEADER, *ROWS], end="\r"),
    "quoted commas": joined([[f'"{c}"' for c in row] for row in [HEADER, *with_commas(ROWS)]]),
    "thousands": joined([HEADER, *([t, a, f"{float(b):,.3f}"] for t, a, b in ROWS)], "\t"),
    "titles": "Rig 4, run 7\nOperator,Li\nChannels,2\n\n" + joined([HEADER, *ROWS]),
    "padded titles": "Rig 4,,\n2024,,\n,,\n" + joined([HEADER, *ROWS]),
    "comment header": "# " + joined([HEADER, *ROWS]),
    "units row": joined([["Time", "Düse", "block"], ["s", "m/s²", "g"], *ROWS]),
    "wide brackets": joined(
        [["Time\uff08s\uff09", "Düse\u3010m/s²\u3011", "block \uff08g\uff09"], *ROWS]
    ),
    "bracketed units": joined([["t", "Düse", "block"], ["[s]", "[m/s²]", "[g]"], *ROWS]),
    "sensitivities": joined([HEADER, ["Sensitivity", "10.2", "9.8"], *ROWS]),
    "empty rows": joined([HEADER, [], *ROWS[:600], ["", "", ""], [], *ROWS[600:], ["", "", ""]]),
    "trailing separators": joined([[*row, ""] for row in [HEADER, *ROWS]]),
    "empty first column": joined([["", *row] for row in [HEADER, *ROWS]]),
    "padded": joined([HEADER, *ROWS], " , "),
    "footer": joined([HEADER, *ROWS, ["End of data"]]),
    "totals with no label": joined([HEADER, *ROWS, [], ["", "0.1", "0.2"], ["", "3", "4"]]),
    "totals": joined([HEADER, *ROWS, ["Mean", "0.1", "0.2"]]),
    "repeated header": joined([HEADER, *ROWS[:600], HEADER, *ROWS[600:]]),
    "index": joined([["", *HEADER], *([str(i), *row] for i, row in enumerate(ROWS))]),
    "row numbers from R": joined([HEADER, *([str(i), *row] for i, row in enumerate(ROWS, 1))]),
    "labels": joined([[*HEADER, "state", "run"], *([*row, "worn out", "3"] for row in ROWS)]),
    "milliseconds": joined(
        [["time_ms", *HEADER[1:]], *([f"{float(t) * 1e3:.2f}", a, b] for t, a, b in ROWS)]
    ),
    "time stamps": joined(
        [["Stamp", *HEADER[1:]], *([f"2024-05-01 10:15:0{t[:8]}", a, b] for t, a, b in ROWS)]
    ),
    "rate above": "Sampling rate: 25.6 kHz\n" + joined(row[1:] for row in [HEADER, *ROWS]),
    "rate column": joined([[*HEADER[1:], "fs"], *([a, b, "25600"] for _, a, b in ROWS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(saved, form):
    assert_clean(read(saved(FORMS[form])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(saved, encoding):
    assert_clean(read(saved(FORMS["semicolons"], encoding)))


def test_a_header_in_gbk(saved):
    assert read(saved(joined([["时间", "振动", "声音"], *ROWS]), "gbk")).channels == (
        "振动",
        "声音",
    )


@pytest.mark.parametrize("above", ["", "0,1,2\n", "1,2,3\n", "Rig 4\n"])
def test_no_header(saved, above):
    recording = read(saved(above + joined(ROWS)))
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.channels, recording.sample_rate) == (("1", "2"), RATE)


@pytest.mark.parametrize("above", ["", "acc\n", "Sample rate;25600\nacc\n"])
@pytest.mark.parametrize("mark", ".,")
def test_one_column(saved, above, mark):
    text = above + "".join(row[1].replace(".", mark) + "\n" for row in ROWS)
    np.testing.assert_array_equal(read(saved(text)).samples, X[:1])


def test_two_counts_or_one_decimal(saved):
    counts = np.random.default_rng(1).integers(400, 600, (100, 2))
    text = joined(counts.astype(str))
    np.testing.assert_array_equal(read(saved("a,b\n" + text)).samples, counts.T)
    with pytest.raises(EsnfaultError, match="one number or two"):
        read(saved(text))


def test_points_group_thousands_beside_decimal_commas(saved):
    rows = [["acc", "rpm"], *([row[1].replace(".", ",") + "1", "1.500"] for row in ROWS)]
    assert read(saved(joined(rows, ";"))).rpm == 1500


@pytest.mark.parametrize("row", [0, 1, 350, 699])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("cell", ["#DIV/0!", "about 0.5"])
def test_a_spoilt_cell_is_refused_with_its_line(saved, row, column, cell):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    with pytest.raises(EsnfaultError, match=f"line {row + 2}: .* is not a number"):
        read(saved(joined([HEADER, *rows])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (joined([HEADER, *ROWS, ["0.1", "0.2"]]), "line 702 has 2 cells"),
        (joined([HEADER, *ROWS, ["0.1", "0", "2", "3"]]), "line 702 has 4 cells"),
        (joined([["a", "b"], *with_commas(row[1:] for row in ROWS)]), "names 2 columns"),
        (joined([HEADER, *ROWS[:9], ["0.00035", "", "1"], *ROWS[10:]]), "Düse .* at sample 10"),
        (joined([HEADER, *([t, a, b + " g"] for t, a, b in ROWS)]), "unit in the header"),
        (joined([["Frequency [Hz]", "a", "b"], *ROWS]), "spectrum"),
        (joined([HEADER]), "no signal"),
        (joined([HEADER[:1], *(row[:1] for row in ROWS)]), "no sensor signal"),
        ("1.5," * 300_000, "line of over"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(saved, text, cause):
    with pytest.raises(EsnfaultError, match=cause):
        read(saved(text))


def test_gaps_are_counted_and_leave_the_rate(saved):
    recording = read(saved(joined([HEADER, *ROWS[:200], *ROWS[201:400], *ROWS[500:]])))
    assert (recording.sample_rate, recording.gaps) == (RATE, 2)


def test_a_sensor_that_wakes_late_is_streamed_from_the_start(saved):
    path = saved("a,b,c\n" + "1,0,7\n-2,0,7\n" * 100_000 + "1,5,7\n")
    blocks = list(read_blocks(path, frames=50_000))
    assert {block.channels for block in blocks} == {("a", "b")}
    np.testing.assert_array_equal(np.hstack([b.samples for b in blocks]), read(path).samples)


@settings(max_examples=60)
@given(
    delimiter=st.sampled_from(",;\t| "),
    has_commas=st.booleans(),
    style=st.sampled_from([".2f", ".6f", ".4e", ".5g"]),
    has_header=st.booleans(),
    width=st.integers(1, 4),
    length=st.integers(40, 600),
)
def test_any_regular_table(
    tmp_path_factory, delimiter, has_commas, style, has_header, width, length
):
    values = np.random.default_rng(length).normal(size=(length, width))
    rows = [[format(value, style) for value in row] for row in values]
    header = [list("abcd"[:width])] * has_header
    path = tmp_path_factory.getbasetemp() / "regular.txt"
    body = with_commas(rows) if has_commas and delimiter != "," else rows
    path.write_text(joined(header + body, delimiter))
    np.testing.assert_array_equal(read(path).samples, np.array(rows, dtype=float).T)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*'0123456789.,;\t\n\n"-e #:[]', "fs", "time", "nan", "rpm"])))
def test_fuzzed_text_is_read_or_refused_for_a_known_cause(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("".join(pieces))
    try:
        assert np.isfinite(read(path).samples).all()
    except EsnfaultError as error:
        assert str(error).startswith(str(path))
        assert error.__cause__ is None  # a cause would be a crash in our own parsing


def test_a_sample_without_its_time_is_refused(saved):
    with pytest.raises(EsnfaultError, match="line 602: the time is missing"):
        read(saved(joined([HEADER, *ROWS[:600], ["", "0.1", "0.2"], *ROWS[600:]])))


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_a_sensor_with_an_accountants_negatives_is_not_dropped(saved, negative):
    rows = [[t, a, negative.format(b.lstrip("-"))] for t, a, b in ROWS]
    with pytest.raises(EsnfaultError, match="a minus in front"):
        read(saved(joined([HEADER, *rows])))
