import itertools
import json
import sys

import numpy as np
import pytest
import torch

from benchmarks import accuracy
from benchmarks.suite import command, peaks, peers, tables
from benchmarks.suite.agreement import require_same
from benchmarks.suite.parts import wavelets
from benchmarks.suite.plain import PlainDeepESN
from benchmarks.suite.results import Part, Results, environment
from benchmarks.suite.rows import Point, Row, cost, memory, speed_up
from benchmarks.suite.workloads import tone_task, tones
from benchmarks.timing import Timing, take_turns, threads
from esnfault.models.classifier import FaultClassifier
from esnfault.models.inputs import as_batch
from esnfault.models.recipes import build_pipeline, model_settings

CPU = torch.device("cpu")
ONE, FOUR = Timing(1, 0.9, 1.1), Timing(4, 3.9, 4.1)


def quick(folder, parts):
    return command.main(["--quick", "--only", parts, "--out", str(folder)])


def results(*rows, quick=False):
    return Results("cpu", quick, {"part": Part("About.", environment(CPU), 1.0, False, list(rows))})


def test_calls_take_turns_after_a_warm_up_that_is_not_counted():
    order, ticks = [], itertools.count()
    calls = [lambda: order.append("a"), lambda: order.append(next(ticks) and "b")]
    timings = take_turns(calls, 2, clock=lambda: next(ticks))
    assert order == ["a", 0, "a", "b", "a", "b"]
    assert timings == [Timing(1, 1, 1), Timing(2, 2, 2)]


def test_threads_are_put_back():
    before = torch.get_num_threads()
    with threads(before + 1):
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before


def test_targets_are_judged_in_their_own_direction():
    assert [speed_up("", ONE, FOUR, bound).met for bound in (4, 5, None)] == [True, False, None]
    assert [cost("", FOUR, ONE, bound).met for bound in (4, 3)] == [True, False]
    assert [memory("", size, 200).met for size in (0, 201, None)] == [True, False, None]
    assert Row("", FOUR, at_most=0.5).met is False


def test_only_a_full_run_gives_verdicts():
    row = speed_up("slow", ONE, FOUR, 5)
    line = "| slow | 1 s (0.9 to 1.1) | 4 s (3.9 to 4.1) | 4x | at least 5x | **missed** |"
    assert line in tables.report(results(row))
    text = tables.report(results(row, quick=True))
    assert "Quick run" in text and "missed" not in text.lower()


def test_saved_results_are_compared_row_by_row(tmp_path, capsys):
    a = results(cost("both", FOUR, ONE, 2), Row("old", ONE, point=Point("s", "fit", 1, 2)))
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    a.save(paths[0])
    results(cost("both", ONE, ONE, 2)).save(paths[1])
    assert Results.load(paths[0]) == a
    assert command.main(["--compare", *map(str, paths)]) == 0
    text = capsys.readouterr().out
    assert "| 0.25x |  | faster, now met |" in text
    assert "| old | 1 s (0.9 to 1.1) | not measured |" in text


@pytest.mark.parametrize("content", ["", "[]", '{"format": 0}', '{"format": 1, "parts": 3}'])
def test_another_file_is_named_and_left_alone(tmp_path, capsys, content):
    (tmp_path / "results.json").write_text(content)
    assert quick(tmp_path, "wavelets") == 1
    assert "results.json: is not a results file" in capsys.readouterr().err
    assert (tmp_path / "results.json").read_text() == content


def test_a_quick_run_does_not_replace_a_full_one(tmp_path, capsys):
    results().save(tmp_path / "results.json")
    assert quick(tmp_path, "wavelets") == 1
    assert "holds a full run on cpu" in capsys.readouterr().err


def test_parts_add_up_in_one_folder_and_a_missing_peer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda module: None)
    assert quick(tmp_path, "wavelets,ceilings") == quick(tmp_path, "reservoir") == 0
    saved = json.loads((tmp_path / "results.json").read_text())
    assert list(saved["parts"]) == ["wavelets", "ceilings", "reservoir"]
    assert saved["parts"]["wavelets"]["environment"]["versions"]["torch"] in torch.__version__
    assert "skipped: `pip install reservoirpy`" in (tmp_path / "results.md").read_text()


def test_a_part_whose_sides_disagree_fails_and_the_next_still_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(wavelets, "LEVELS", 2)
    assert quick(tmp_path, "wavelets,files") == 1
    parts = Results.load(tmp_path / "results.json").parts
    assert "do not give the same energies" in parts["wavelets"].rows[0].note
    assert not parts["files"].failed and parts["files"].rows[0].ratio > 0


def test_nan_is_no_agreement():
    with pytest.raises(AssertionError, match="same values"):
        require_same("values", [1, np.nan], [1, 2])


def test_points_are_plotted(tmp_path):
    rows = [Row("", ONE, point=Point("s", "fit", *size)) for size in ((1, 2), (4, 2), (1, 8))]
    command.plots.draw(rows, tmp_path / "plot.png", quick=True)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read on Linux only")
def test_the_peak_is_the_calls_own(device):
    torch.ones(50_000_000, device=device)
    total, peak = peaks.with_peak(lambda: torch.ones(16_000_000, device=device).sum(), device)
    assert total == 16_000_000 and peak == pytest.approx(64, abs=16)


def test_the_plain_model_has_the_same_features():
    cycles = [cycle[: 600 + 100 * place] for place, cycle in enumerate(tones(3)[0])]
    ours = build_pipeline("deep_esn").part(1, 4).logits(as_batch(cycles, "signals"))
    plain = PlainDeepESN(model_settings("deep_esn"), CPU, batched=True).features(cycles)
    torch.testing.assert_close(plain, ours, rtol=0, atol=1e-4 * float(ours.max()))


def test_accuracy_is_saved_for_each_seed(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda module: None)
    monkeypatch.setattr(accuracy, "cases", lambda *_: [("tones", tone_task(64))])
    options = ["--tasks", "forda", "--models", "spectrum_ridge", "--seeds", "2"]
    accuracy.main([*options, "--out", str(tmp_path)])
    trials = json.loads((tmp_path / "accuracy.json").read_text())["tones"]["trials"]
    x, y, test_x, test_y = tone_task(64)
    expected = FaultClassifier("spectrum_ridge", device="cpu").fit(x, y).score(test_x, test_y)
    assert [each["accuracy"] for each in trials["spectrum_ridge"]] == [expected, expected]


def test_accuracy_is_set_against_the_peers():
    def trials(seconds, *scores):
        return [{"accuracy": a, "calibration_error": 0.02, "seconds": seconds} for a in scores]

    found = {"size": "", "trials": {"ours": trials(2, 0.94, 0.96), "MiniRocket": trials(7, 0.9)}}
    assert next(accuracy.lines("", found))[4:] == ["95.0 ± 1.4", "0.50", "0.020", "2", "3.5x"]
