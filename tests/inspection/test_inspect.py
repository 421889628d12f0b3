import base64
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from esnfault.cli.main import main
from esnfault.data.quality import clipped_samples, find_dropouts
from esnfault.data.simulator import simulate
from esnfault.errors import EsnfaultError
from esnfault.inspection import sources as inspection_sources
from esnfault.inspection.findings import inspect_path
from esnfault.inspection.page import as_text
from esnfault.io import read_blocks


def noise(seed=0, length=3000):
    return 0.1 * np.random.default_rng(seed).standard_normal(length)


def write_wav(path, samples, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path


def write_csv(path, **columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.7g", ",", header=",".join(columns), comments="")
    return path


@pytest.fixture(scope="module")
def engine():
    return next(simulate(tacho=True, cycles=8, start="aligned"))


def test_a_file_is_described_and_drawn_under_runs(engine, tmp_path, monkeypatch, capsys):
    (tmp_path / "data").mkdir()
    columns = {"head [g]": engine.samples[0], "tacho": engine.samples[1]}
    path = write_csv(tmp_path / "data" / "run.csv", **columns)
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(path), "--sample-rate", "25600"]) == 0
    printed = capsys.readouterr().out
    assert "head [g]; and a tacho" in printed and "No problems found" in printed
    assert f"{engine.samples.shape[1]:,} samples" in printed
    assert f"{engine.rpm:.0f} r/min at 4 strokes, from the tacho" in printed
    assert list(path.parent.iterdir()) == [path]
    (page,) = Path("runs/inspect").iterdir()
    html = page.read_text(encoding="utf-8")
    assert re.search(r"STFT [\d.]+, Wigner-Ville [\d.]+, CWT [\d.]+, Bispectrum [\d.]+", html)
    sources = re.findall(r'src="([^"]*)"', html)
    assert len(sources) == 3 and all(source.startswith("data:") for source in sources)
    assert b"frequency [Hz]" in base64.b64decode(sources[-1].split(",")[1])


def test_the_speed_comes_from_the_rpm_or_else_the_signal(engine, tmp_path):
    path = write_wav(tmp_path / "run.wav", engine.samples[0] / 2000, engine.sample_rate)
    estimated = inspect_path(path).recordings[0].cycles
    assert "estimated" in estimated.origin
    assert np.diff(estimated.marks) == pytest.approx(120 * 25_600 / engine.rpm, rel=0.01)
    stated = as_text(inspect_path(path, rpm=1500, strokes=2))
    assert "1,024 samples, or 1500 r/min at 2 strokes, as stated" in stated


def test_every_problem_of_a_set_is_listed_past_a_bad_file(tmp_path, capsys):
    data = tmp_path / "data"
    dropping = noise(3)
    dropping[1000:1200] = 0
    write_wav(data / "ok" / "a.wav", noise(0))
    write_wav(data / "ok" / "clipped.wav", noise(1).clip(-0.2, 0.2))
    write_wav(data / "ok" / "dead.wav", np.zeros(3000))
    write_wav(data / "ok" / "dropping.wav", dropping)
    write_wav(data / "ok" / "stereo.wav", np.c_[noise(4), noise(5)])
    write_wav(data / "knock" / "fast.wav", noise(6), 16_000)
    write_wav(data / "leak" / "b.wav", noise(7))
    write_wav(data / "leak" / "slow.wav", noise(8), 4000)
    shutil.copy(data / "leak" / "b.wav", data / "ok" / "same.wav")
    (data / "leak" / "a_broken.wav").write_bytes(b"RIFF" * 50)
    assert main(["inspect", str(data), "--out", str(tmp_path / "page.html")]) == 1
    printed, html = capsys.readouterr().out, (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "8 problems:" in printed and re.search(r"\nok +6\n", printed)
    for problem in [
        "a_broken.wav: is damaged",
        "class knock has 16000 Hz, where most recordings have 8000 Hz",
        "slow.wav: different sample rate: 4000 Hz",
        "stereo.wav: different channels",
        "same.wav: is a copy of leak/b.wav, but its label is ok, not leak",
        "clipped.wav: channel 1 is clipped in 4.",
        "dead.wav: channel 1 is flat",
        "dropping.wav: channel 1 drops out for 200 samples, first at sample 1,001",
    ]:
        assert problem in printed and problem in html


def test_gaps_dead_columns_and_a_bad_tacho_are_found(tmp_path):
    time = np.r_[0:1000, 1500:3500] / 1000
    columns = {"x": noise(), "y": np.zeros(3000), "label": np.ones(3000), "tacho": noise(1)}
    dead, tacho, gap = inspect_path(write_csv(tmp_path / "a.csv", time=time, **columns)).problems
    assert "channel y is constant" in dead and "has 1 gap" in gap and "too uneven" in tacho


def test_faults_after_the_first_block_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(inspection_sources, "read_blocks", partial(read_blocks, frames=1000))
    found = inspect_path(write_wav(tmp_path / "a.wav", np.r_[noise(), np.zeros(2000)]))
    assert found.recordings[0].length == 5000
    (problem,) = found.problems
    assert problem.startswith("a.wav: channel 1 drops out for 2,000 samples, first at sample 3,001")


@pytest.mark.parametrize(
    "values",
    [
        noise(length=100_000),
        np.round(30 * noise(length=100_000)),
        np.round(3 * noise(length=100_000)),
        np.round(1000 * np.sin(np.arange(100_000) * 0.0123)),
        np.tile([0.0, 1, 0, -1], 1000),
        np.repeat([20.0, 21, 22, 21], 1000),
    ],
)
def test_coarse_steps_and_tones_are_neither_clipping_nor_dropouts(values):
    assert not clipped_samples(values[None]).any()
    assert len(find_dropouts(values)[0]) == 0


def test_a_manifest_gives_speeds_and_conditions(tmp_path):
    for seed in range(3):
        write_wav(tmp_path / f"{seed}.wav", noise(seed))
    rows = "path,label,rpm,condition\n0.wav,ok,1200,idle\n1.wav,ok,2400,fast\n2.wav,bad,1200,idle\n"
    (tmp_path / "list.csv").write_text(rows)
    for path in (tmp_path, tmp_path / "list.csv"):
        printed = as_text(inspect_path(path))
        assert "400 to 800 samples, or 1200 to 2400 r/min" in printed
        assert re.search(r"\nfast +1\nidle +2\n", printed)


def test_ucr_rows_are_counted_and_compared_across_the_split(tmp_path):
    rows = np.c_[[1, 1, 2, 2], noise(length=400).reshape(4, -1)]
    np.savetxt(tmp_path / "Toy_TRAIN.tsv", rows[:3], "%g", "\t")
    np.savetxt(tmp_path / "Toy_TEST.tsv", rows[2:], "%g", "\t")
    found = inspect_path(tmp_path)
    assert len(found.recordings) == 5
    assert found.problems == [
        "test row 1: is a copy of train row 3, but its split is test, not train"
    ]


def test_a_folder_without_labels_is_read(tmp_path):
    for seed in range(2):
        write_wav(tmp_path / f"{seed}.wav", noise(seed))
    assert [each.name for each in inspect_path(tmp_path).recordings] == ["0.wav", "1.wav"]


def test_users_text_stays_text(tmp_path, capsys):
    name = "<img src=x> $\\frac$ 正常\x1b[2J"
    write_wav(tmp_path / "data" / name / "a.wav", noise(length=100))
    assert main(["inspect", str(tmp_path / "data"), "--out", str(tmp_path / "a.html")]) == 0
    assert "\x1b" not in capsys.readouterr().out
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;" in html and "<img src=x" not in html and "too short" in html


def test_the_page_never_replaces_a_recording(tmp_path, capsys):
    path = write_wav(tmp_path / "a.wav", noise())
    before = path.read_bytes()
    assert main(["inspect", str(path), "--out", str(path)]) == 1
    assert "--out must end in .html" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_nothing_readable_is_an_error(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"")
    with pytest.raises(EsnfaultError, match=r"a\.wav: is empty"):
        inspect_path(tmp_path / "a.wav")
    with pytest.raises(EsnfaultError, match="no such file or folder"):
        inspect_path(tmp_path / "b.wav")


def test_the_cwru_normal_class_is_given_away_by_its_rate(measured, tmp_path):
    for number in (97, 105, 118):
        (tmp_path / f"{number}.mat").symlink_to(measured / "cwru" / f"{number}.mat")
    found = inspect_path(tmp_path)
    assert "CWRU" in found.kind
    (problem,) = found.problems
    assert problem.startswith("class normal has 48000 Hz")


def test_copies_are_found_past_the_first_block_and_at_another_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(inspection_sources, "read_blocks", partial(read_blocks, frames=5000))
    left, right = noise(0, 30_000), noise(1, 30_000)
    write_wav(tmp_path / "long.wav", np.c_[left[:25_000], right[:25_000]])
    write_wav(tmp_path / "end.wav", np.c_[left[24_000:], right[24_000:]])
    write_wav(tmp_path / "clip.wav", -signal.resample_poly(right[13_000:17_000], 3, 2), 12_000)
    assert inspect_path(tmp_path).problems[-2:] == [
        "long.wav: shares samples with end.wav",
        "clip.wav: is a copy of long.wav",
    ]


def test_a_speed_channel_gives_the_cycles_as_it_does_in_training(tmp_path):
    speeds = np.repeat([1500, 2400], 12_800)
    np.savez(tmp_path / "step.npz", acc=noise(length=25_600), rpm=speeds, fs=8000)
    printed = as_text(inspect_path(tmp_path / "step.npz"))
    assert "1500 to 2400 r/min at 4 strokes, from the speed channel" in printed
    assert "1800 r/min at 4 strokes, as stated" in as_text(inspect_path(tmp_path, rpm=1800))


def test_a_manifest_needs_no_labels(tmp_path):
    write_wav(tmp_path / "day1" / "a.wav", noise())
    (tmp_path / "manifest.csv").write_text("path,hours\nday1/a.wav,3\n")
    found = inspect_path(tmp_path)
    assert "manifest" in found.kind and found.recordings[0].entry.label == ""


def test_the_page_replaces_an_earlier_page_but_not_a_users_own(tmp_path, capsys):
    page, data = tmp_path / "page.html", write_wav(tmp_path / "a.wav", noise(length=100))
    command = ["inspect", str(data), "--out", str(page)]
    assert main(command) == main(command) == 0
    page.write_text("<h2>Problems</h2> my notes")
    assert main(command) == 1 and "page.html: was not written by" in capsys.readouterr().err
    assert page.read_text() == "<h2>Problems</h2> my notes"
