"""What commands do to files that are not theirs, and what a kill leaves."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl

import esnfault as package
from esnfault.cli.configuration import Application
from esnfault.experiment import run as running
from esnfault.ownership import is_own, working_in
from tests.helpers import read_csv, result_in

RUN_FILES = "report.html result.json job.json failure.json model.safetensors predictions.csv"
MINE = '{"format_version": 1, "config": {"mine": true}}'
SAVED = Path(__file__).parents[1] / "saved" / "v1"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def plant(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(MINE)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("train", name) for name in [*RUN_FILES.split(), "verdicts.csv"]),
        *(("train model=gru", name) for name in ("metrics.csv", "refit/checkpoint.pt")),
        ("train -m", "multirun.yaml"),
        *(("compare seed=0", f"table.{kind}") for kind in ("csv", "md", "tex")),
        *(("compare seed=0", name) for name in ("report.html", "elm/seed0/job.json")),
    ],
)
def test_a_users_file_is_refused_before_the_work(esnfault, tiny, monkeypatch, command, name):
    monkeypatch.setattr(running, "fit_model", None)
    plant(f"out/{name}")
    before, (verb, *rest) = contents("out"), command.split()
    printed = esnfault(verb, *tiny, "model=elm", *rest, "out=out", status=1).err
    assert printed.count("\n") == 1 and name in printed and contents("out") == before


def test_overwrite_replaces_them_and_leaves_no_old_logs(esnfault, tiny, plain_pages):
    plant(*(f"out/{name}" for name in [*RUN_FILES.split(), "metrics.csv", "checkpoint.pt"]))
    esnfault("train", *tiny, "model=gru", "model.epochs=1", "out=out", "overwrite=true")
    assert MINE.encode() not in contents("out").values()
    esnfault("train", *tiny, "model=elm", "out=out", "overwrite=true")
    assert not list(Path("out").rglob("metrics.csv"))


def test_an_interrupted_network_goes_on_from_its_own_files(
    esnfault, tiny, plain_pages, monkeypatch
):
    def interrupt(self, trainer, module):
        trainer.save_checkpoint(self.path)
        raise KeyboardInterrupt

    command = "train", *tiny, "model=gru", "model.epochs=2", "refit=false", "out=run"
    with monkeypatch.context() as patch:
        patch.setattr("esnfault.baselines.checkpoint.ResumePoint.on_train_epoch_end", interrupt)
        esnfault(*command, status=130)
    esnfault(*command)
    assert result_in("run")["resumed"] and not Path("run/checkpoint.pt").exists()


def test_files_that_only_look_like_a_sweeps_stay(esnfault, tiny, plain_pages):
    names = "search-a.jsonl", "checkpoint.pt", "metrics.csv", ".a.part", "a.features", "size.lock"
    plant(*(f"s/{folder}/{name}" for folder in ("0", ".feature-cache") for name in names))
    plant("s/1/failure.json")
    before = contents("s")
    sweep = "train", "-m", *tiny, "model=elm", "seed=0,1", "cache.max_gb=0.00001", "out=s"
    assert "1/failure.json: was not written" in esnfault(*sweep, status=1).err
    assert before.items() < contents("s").items() and not result_in("s/0")["resumed"]


def test_each_command_replaces_its_own_page_and_no_other(esnfault, tiny):
    recording = next(Path(tiny[1].partition("=")[2]).rglob("*.wav"))
    esnfault("train", *tiny, "model=ss_elm", "out=paper/run")
    plant("paper/other/result.json", "paper/other/job.json", "paper/table.tex", "mine.html")
    Path("paper/failure.json").write_text("not even JSON")
    before = contents(".")
    assert "table.tex: was not" in esnfault("table", "paper", status=1).err
    for page in ("mine.html", "paper/run/report.html"):
        assert "was not written" in esnfault("inspect", recording, "--out", page, status=1).err
    assert contents(".") == before
    esnfault("table", "paper", "overwrite=true")
    esnfault("table", "paper")
    assert len(read_csv("paper/table.csv")) == 1
    esnfault("inspect", recording, "--out", "mine.html", "overwrite=true")
    assert is_own(Path("mine.html"), "inspection.html")
    assert is_own(Path("paper/run/report.html"), "run.html")
    Path("paper/failure.json").unlink()
    assert "report.html: was not" in esnfault("train", *tiny, "out=paper", status=1).err


def test_a_saved_model_is_only_replaced_by_the_run_that_left_it(esnfault, tiny, plain_pages):
    for folder in ("kept", "s/0"):
        Path(folder).mkdir(parents=True)
        shutil.copy(SAVED / "elm.safetensors", Path(folder, "model.safetensors"))
    assert "earlier run" in esnfault("train", *tiny, "out=kept", status=1).err
    esnfault("train", "-m", *tiny, "model=ss_elm", "out=s")
    assert package.load("s/0").model == "ss_elm"


def test_a_result_of_the_first_version_is_tabled_without_counts(esnfault, tiny, plain_pages):
    Path("old").mkdir()
    shutil.copy(SAVED / "result.json", "old")
    esnfault("table", "old")
    (row,) = read_csv("old/table.csv")
    assert row["recordings_right"] == "" and float(row["accuracy"]) == result_in("old")["accuracy"]
    esnfault("train", *tiny, "model=ss_elm", "out=new")
    printed = esnfault("table", ".").out
    assert printed.count("Models on") == 2 and "data.start" not in printed


@pytest.mark.parametrize("command", ["train", "train -m", "compare"])
def test_a_folder_that_cannot_be_made_is_named(esnfault, tiny, command):
    plant("file")
    printed = esnfault(*command.split(), *tiny, "model=elm", "out=file/run", status=1).err
    assert printed.count("\n") == 1 and str(Path("file/run")) in printed


def test_two_runs_never_work_in_one_folder(esnfault, tiny):
    with working_in(Path("run")):
        assert "another run is at work" in esnfault("train", *tiny, "out=run", status=1).err


@pytest.fixture
def composed_once(monkeypatch):
    """For a command that is repeated: Hydra takes longer to compose it than the model to fit."""
    load, known = ConfigLoaderImpl.load_configuration, {}

    def recalled(loader, *given, **named):
        if (key := repr((given, named))) not in known:
            known[key] = pickle.dumps(load(loader, *given, **named))
        return pickle.loads(known[key])

    monkeypatch.setattr(ConfigLoaderImpl, "load_configuration", recalled)
    Application()
    monkeypatch.setattr(Application, "_register_defaults", lambda _: None)


@pytest.mark.usefixtures("composed_once")
@pytest.mark.parametrize("command", ["train", "train overwrite=true", "train -m", "compare"])
def test_a_kill_at_any_write_can_be_resumed(esnfault, tiny, plain_pages, monkeypatch, command):
    arguments = *command.split(), *tiny, "model=ss_elm", "out=out"
    if "overwrite" in command:
        esnfault(*arguments, "seed=0")
    states = []

    def watched(act):
        # A kill runs no cleaning up, so it leaves just what the folder holds at that moment.
        def call(*given, **named):
            states.append(contents("out"))
            return act(*given, **named)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        esnfault(*arguments, "seed=1")
    whole = contents("out")
    job = next(path.parent for path in whole if path.name == "result.json")
    states = [state for at, state in enumerate(states) if state not in states[:at]]
    assert len(states) >= 10
    for state in states:
        shutil.rmtree("out")
        for path, content in state.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if job / "report.html" in state:
            assert state[job / "report.html"].endswith(b"%d" % package.load(job).seed)
        if job / "result.json" in state:
            assert result_in(job)["seed"] == package.load(job).seed
        esnfault(*arguments, "seed=1")
        assert contents("out").keys() == whole.keys() and package.load(job).seed == 1


@pytest.mark.parametrize("harm", ["swap", "fail"])
def test_a_far_worse_refit_is_not_saved(esnfault, tiny, plain_pages, monkeypatch, harm):
    refit = running.refit_model

    def harmed(model, data, training):
        running.require(harm == "swap", "the result is not finite")
        return refit(model, replace(data, labels=1 - data.labels), training)

    monkeypatch.setattr(running, "refit_model", harmed)
    printed = esnfault("train", *tiny, "model=spectrum_ridge", "out=run").out
    assert "is the scored one" in printed and not result_in("run")["refit"]
    recording = Path(tiny[1].partition("=")[2], "knock/0.wav")
    assert json.loads(esnfault("predict", "run", recording, "--json").out)[0]["verdict"] == "knock"
