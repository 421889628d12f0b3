"""Manifests, class folders, CWRU and UCR."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from esnfault.data.catalog import Entry, cwru_entries, find_entries, read_ucr
from esnfault.errors import EsnfaultError

CLEAN = (
    "path,label,sample_rate,rpm,condition,group,split\n"
    "runs/a.wav,normal,25600,1797.5,2500,e1,train\n"
    "runs/b.wav,Düse zu,25600,1500,2500,e2,test\n"
)
SIGNAL = "acc\n" + "0.5\n-0.25\n" * 50


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


@pytest.fixture
def listed(tmp_path):
    fill(tmp_path, {f"runs/{name}.wav": "x" for name in "abcd"})

    def entries(text, encoding="utf-8", name="manifest.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return find_entries(tmp_path)

    return entries


@pytest.fixture
def clean(tmp_path):
    common = {"sample_rate": 25600, "condition": "2500"}
    return [
        Entry(tmp_path / "runs/a.wav", "normal", rpm=1797.5, group="e1", split="train", **common),
        Entry(tmp_path / "runs/b.wav", "Düse zu", rpm=1500, group="e2", split="test", **common),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("7.5", "7,5").replace("2500;e1", "2.500;e1"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace("\n", ",,\n,,\n\n"),
        CLEAN + "Total,,51200,,,,\n",
        "Bench 4, May\n\n" + CLEAN,
        CLEAN.replace("path,label,sample_rate", "File name, LABEL ,Sample Rate (Hz)"),
        CLEAN.replace("split\n", "split\n,,kHz,1/min,,,\n").replace("25600", "25.6"),
        CLEAN.replace("25600", '"25,600"').replace("2500,e2", "2500.0,e2"),
        CLEAN.replace("25600", "25.6 kHz").replace("train", "Training"),
        CLEAN.replace("runs/a", ".\\RUNS\\A").replace("ü", "u\u0308"),
        "\n".join(CLEAN.splitlines()[i] for i in (0, 2, 1)),
    ],
)
def test_manifests_as_people_save_them(listed, clean, text):
    assert listed(text) == clean


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(listed, clean, encoding):
    assert listed(CLEAN, encoding, "labels.csv") == clean


@pytest.mark.parametrize(
    "label", ["正常", "故障1", "€", "износ", "تآكل", "é", "°", "NA", "007", "摩耗 ✅"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_labels_in_any_script(listed, label, encoding):
    assert listed(f"path,label\nruns/a.wav,{label}\n", encoding)[0].label == label


def test_no_header(listed):
    assert [e.label for e in listed("runs/a.wav;ok\nruns/b.wav;worn\n")] == ["ok", "worn"]


def test_workbook_with_merged_cells(listed, clean, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for line in CLEAN.splitlines():
        book.active.append([float(c) if c[0].isdigit() else c for c in line.split(",")])
    book.active.merge_cells("F2:F3")
    book.save(tmp_path / "Manifest.xlsx")
    assert find_entries(tmp_path) == [replace(entry, group="e1") for entry in clean]


def test_spellings_are_merged(listed):
    entries = listed(
        "path,label,group,load\nruns/a.wav,Inner race,E 1,50\nruns/b.wav,inner  RACE,e1,50.0\n"
        "runs/c.wav,Inner race,e1,50.00\nruns/d.wav,innerrace,E1,50\n"
    )
    assert {(e.label, e.group, e.load) for e in entries} == {("Inner race", "e1", "50")}


def test_punctuation_and_exponents_make_no_new_name(listed):
    entries = listed(
        "path,label,load\nruns/a.wav,normal.,5E-01\nruns/b.wav,normal,0.5\n"
        "runs/c.wav,inner_race,.50\nruns/d.wav,inner race,0.5\n"
    )
    assert [e.label for e in entries] == ["normal"] * 2 + ["inner race"] * 2
    assert {e.load for e in entries} == {"0.5"}


@pytest.mark.parametrize("pair", [("A+", "A-"), ("1_1", "11"), ("T-5", "T5"), ("ok", "ok?")])
def test_labels_that_differ_stay_apart(listed, pair):
    entries = listed("path,label\nruns/a.wav,{}\nruns/b.wav,{}\n".format(*pair))
    assert tuple(entry.label for entry in entries) == pair


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("正常", "gbk"), ("失火", "gbk"), ("缸1", "gbk"), ("Stößel", "cp1252"), ("fricção", "cp1252")],
)
def test_one_word_shows_the_encoding(listed, label, encoding):
    text = "path,label\n" + "".join(f"runs/{name}.wav,normal\n" for name in "abc")
    assert listed(f"{text}runs/d.wav,{label}\n", encoding)[-1].label == label


def test_the_header_decides_the_separator(listed):
    entries = listed("path,label,notes\nruns/a.wav,ok,cold; idle\nruns/b.wav,ok,warm; idle\n")
    assert [entry.label for entry in entries] == ["ok", "ok"]


def test_cylinders(listed):
    text = "path,label,Cylinders,cylinder\nruns/a.wav,ok,4.0,\nruns/b.wav,ok,,2\n"
    assert [entry.cylinders for entry in listed(text)] == [4, None]
    assert listed("path,label,cylinder\nruns/a.wav,misfire,2\n")[0].cylinders is None
    for count in ("0", "33", "4.5", "V6", "inf"):
        with pytest.raises(EsnfaultError, match=r"line 2: cylinders must be .* 1 to 32"):
            listed(text.replace("4.0", count))


@pytest.mark.parametrize(
    ("title", "cells", "hours"),
    [
        ("hours", ["0", "1,5"], [0, 1.5]),
        ("hours", ["90 min", "2 d"], [1.5, 48]),
        ("Time [s]", ["1800", ""], [0.5, None]),
        ("time_h", ["3", "100:30"], [3, 100.5]),
        ("time", ["2025-03-02T00:30", "2025-03-01 23:00:00"], [1.5, 0]),
        ("time", ["2025-03-01T12:00+02:00", "2025-03-01T12:00Z"], [0, 2]),
        ("time", ["01.02.2025 10:00", "02.02.2025 11:00"], [0, 25]),
        ("time", ["12/02/2025", "13/02/2025"], [0, 24]),
        ("time", ["2/12/25 1:00 PM", "2/13/25 1:00 AM"], [0, 12]),
        ("hours", ["3 Mar 2025", "04-Mar-25"], [0, 24]),
        ("date;time", ["2025-03-01;23:00", "2025-03-02;01:00"], [0, 2]),
        ("time", ["45726,5", "45727"], [0, 12]),
        ("time", ["1700001800", "1700000000"], [0.5, 0]),
        ("time", ["morning", "after 2 laps"], [None, None]),
        ("time;Time", ["01/02/2025;x", "02/01/2025;y"], [None, None]),
    ],
)
def test_hours(listed, title, cells, hours):
    text = f"path;label;{title}\nruns/a.wav;ok;{cells[0]}\nruns/b.wav;ok;{cells[1]}\n"
    assert [entry.hours for entry in listed(text)] == pytest.approx(hours)


@pytest.mark.parametrize(("cell", "cause"), [("late", "a number"), ("01/02/2025", "day or the")])
def test_bad_hours(listed, cell, cause):
    with pytest.raises(EsnfaultError, match=f"line 2: .*{cause}"):
        listed(f"path,label,hours\nruns/a.wav,ok,{cell}\nruns/b.wav,ok,03/05/2025\n")


@pytest.mark.parametrize(
    "text",
    ["path\nrun 1.wav\n", "file,rpm\nrun 1.wav,\n", "run 1.wav\n", "path,label\nrun 1.wav,\n"],
)
def test_a_manifest_without_labels(tmp_path, text):
    fill(tmp_path, {"run 1.wav": "x", "run 2.wav": "x", "list.csv": text})
    assert find_entries(tmp_path / "list.csv", labelled=False) == [
        Entry(tmp_path / "run 1.wav", "")
    ]
    with pytest.raises(EsnfaultError, match="label"):
        find_entries(tmp_path / "list.csv")


def test_a_flat_folder_or_one_recording(tmp_path):
    fill(tmp_path, {"a.csv": SIGNAL, "day 2/b.wav": "x", "notes.txt": "Run 3\n", "rig.png": "\0"})
    paths = [tmp_path / "a.csv", tmp_path / "day 2/b.wav"]
    assert find_entries(tmp_path, labelled=False) == [Entry(path, "") for path in paths]
    assert find_entries(paths[0], labelled=False) == [Entry(paths[0], "")]


def test_recordings_with_no_or_another_suffix(tmp_path):
    recordings = ["ok/2019.06.03.08.15.00", "ok/run", "worn/a.dat", "worn/b.asc"]
    lookalikes = ["ok/run.bak", "ok/run~", "ok/plot.svg", "ok/levels.json", "worn/heat.log"]
    notes = dict.fromkeys(["ok/TODO", "ok/LICENSE", "worn/rig.dat"], "Rig 4, at 1500 r/min\n" * 9)
    fill(tmp_path, dict.fromkeys(recordings + lookalikes, SIGNAL) | notes | {"ok/photo": "\0\1"})
    soundfile.write(tmp_path / "worn/take.1", np.zeros(100), 8000, format="WAV")
    paths = [tmp_path / name for name in [*recordings, "worn/take.1"]]
    assert [entry.path for entry in find_entries(tmp_path)] == paths
    fill(tmp_path, {"list.csv": "path,label\nok/run,ok\nworn/take.1,worn\n"})
    assert [entry.path for entry in find_entries(tmp_path)] == [paths[1], paths[-1]]
    fill(tmp_path, {"list.csv": "path,label\nok/photo,ok\n"})
    with pytest.raises(EsnfaultError, match="line 2: ok/photo: is not in a known format"):
        find_entries(tmp_path)


def test_all_problems_are_listed_with_their_lines(listed):
    text = (
        "path,label,rpm,split\nruns/x.wav,ok,,\n\nruns/a.wav,,fast,\nruns/b.wav,ok,750.000,dev\n"
        "runs/c.wav,ok,,\n./runs/c.wav,worn,,\nruns/d.wav,ok,1,5,test\n"
    )
    with pytest.raises(EsnfaultError) as refusal:
        listed(text)
    for problem in (
        "line 2: runs/x.wav: no such file",
        "line 4: the label is empty",
        "line 4: rpm must be a number",
        "line 5: rpm '750.000' is ambiguous",
        "line 5: split must be",
        "line 7: ./runs/c.wav is on line 6 too",
        "line 8: has more cells",
    ):
        assert problem in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("group", "gruop"), "meant to be group"),
        (CLEAN.replace("group", "Label"), "two 'label' columns"),
        (CLEAN.replace("label", "kind"), "path and label"),
        ("path,label\n", "no recordings"),
    ],
)
def test_bad_headers(listed, text, cause):
    with pytest.raises(EsnfaultError, match=cause):
        listed(text)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*'19.,,;\n"\\/ -\0#e', "a.wav", "kHz", "test", "x" * 300])))
def test_fuzzed_manifests(tmp_path_factory, pieces):
    folder = tmp_path_factory.getbasetemp() / "fuzzed"
    fill(folder, {"a.wav": "x", "manifest.csv": "path,label,rpm,load\na.wav," + "".join(pieces)})
    try:
        assert all(entry.path.is_file() and entry.label for entry in find_entries(folder))
    except EsnfaultError as error:
        assert str(error).startswith(str(folder))
        assert error.__cause__ is None


def test_class_folders_without_their_strays(tmp_path):
    recordings = ["Worn/c.csv", "ok/a.csv", "ok/day 2/b.CSV", "worn /d.txt"]
    strays = ["ok/.DS_Store", "ok/._a.csv", "ok/~$a.xlsx", "ok/rig.png", "__MACOSX/ok/a.csv"]
    notes = ["ok/README.txt", "ok/notes.csv", "ok/log.txt", "about.txt", "plots/a.png"]
    fill(tmp_path, dict.fromkeys(recordings + strays, SIGNAL) | dict.fromkeys(notes, "Run 3\n"))
    fill(tmp_path, {"ok/z.csv": ""})  # a damaged recording stays, to be reported when it is read
    found = {str(e.path.relative_to(tmp_path)): e.label for e in find_entries(tmp_path)}
    assert sorted(found) == sorted([*recordings, "ok/z.csv"])
    assert set(found.values()) == {"ok", "worn"}


def test_train_and_test_folders(tmp_path):
    fill(tmp_path, {"Train/ok/a.wav": "x", "test/ok/b.wav": "x"})
    assert [(e.label, e.split) for e in find_entries(tmp_path)] == [("ok", "train"), ("ok", "test")]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.wav"], "neither a manifest"),
        (["ok/a.wav", "worn/b.mp3"], "worn holds no recording"),
        (["train/a.wav", "test/b.wav"], "train/CLASS"),
        (["manifest.csv", "manifest.tsv"], "several manifests"),
    ],
)
def test_bad_folders(tmp_path, names, cause):
    fill(tmp_path, dict.fromkeys(names, "x"))
    with pytest.raises(EsnfaultError, match=cause):
        find_entries(tmp_path)


def test_cwru_as_published_or_renamed(tmp_path):
    for name, numbers in {"99": (98, 99), "174": (173,), "3005": (48,), "outer": (158,)}.items():
        variables = {f"X{n:03}_{end}_time": np.ones(9) for n in numbers for end in ("DE", "FE")}
        scipy.io.savemat(tmp_path / f"{name}.mat", variables)
    assert [(e.label, e.load, e.sample_rate, e.channel) for e in cwru_entries(tmp_path)] == [
        ("IR014", "0", 48000, "X173_DE_time"),
        ("B028", "0", 12000, "X048_DE_time"),
        ("normal", "2", 48000, "X099_DE_time"),
        ("OR007@12", "1", 12000, "X158_DE_time"),
    ]


def test_cwru_agrees_with_its_manifest(measured):
    expected = [replace(entry, load=entry.condition) for entry in find_entries(measured / "cwru")]
    assert cwru_entries(measured / "cwru") == expected


@pytest.mark.parametrize(
    "text",
    [
        "-1\t0.5\t1.5\t2.5\n1\t3.5\t4.5\tNaN\n",
        "  -1.0000000e+00   5.0e-01  1.5e+00  2.5e+00\n   1.0000000e+00  3.5e+00  4.5e+00  NaN\n",
        "label,t1,t2,t3\n-1,0.5,1.5,2.5\n\n1,3.5,4.5\n",
        "-1;0,5;1,5;2,5;\n1;3,5;4,5;;\n",
    ],
)
def test_ucr(tmp_path, text):
    fill(tmp_path, {"A_TRAIN.txt": text, "A_TEST.txt": text})
    for source in (tmp_path, tmp_path / "A_TEST.txt"):
        train, labels, test, test_labels = read_ucr(source)
        assert [x.tolist() for x in train + test] == [[0.5, 1.5, 2.5], [3.5, 4.5]] * 2
        assert labels == test_labels == ["-1", "1"]


@pytest.mark.parametrize("cell", ["NaN", "oops", "inf"])
def test_ucr_does_not_drop_a_spoilt_first_series(tmp_path, cell):
    text = f"1\t{cell}\t1.5\t2.5\t0.5\n2\t3.5\t4.5\t1.5\t0.5\n"
    fill(tmp_path, {"A_TRAIN.tsv": text, "A_TEST.tsv": text})
    with pytest.raises(EsnfaultError, match=r"A_TRAIN\.tsv: line 1"):
        read_ucr(tmp_path)


def test_ucr_needs_both_files(tmp_path):
    fill(tmp_path, {"A_TRAIN.tsv": "1\t2\t3\n"})
    with pytest.raises(EsnfaultError, match="NAME_TEST"):
        read_ucr(tmp_path)


def test_forda(measured):
    train, _, test, labels = read_ucr(measured / "FordA")
    expected = np.loadtxt(measured / "FordA/FordA_TEST.tsv")
    np.testing.assert_array_equal(np.c_[np.array(labels, dtype=float), test], expected)
    assert len(train) == 3601
