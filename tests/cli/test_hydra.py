import argparse
import sys
from pathlib import Path

import pytest
import yaml
from hydra.core.plugins import Plugins

from tests.cli import user_code
from tests.cli.user_code import notes
from tests.helpers import read_csv, result_in

pytestmark = pytest.mark.usefixtures("plain_pages")

CODE = user_code.__name__
WATCHER = f"+hydra.callbacks.mine={{_target_:{CODE}.Watcher,log:scores}}"
each_command = pytest.mark.parametrize("command", ["train", "compare"])


@each_command
def test_hydras_flags_print_and_run_nothing(esnfault, conf, command):
    flag = conf("mine", "defaults: [config, _self_]\nseed: 3\nsplit: {seed: '${seed}'}")
    mine = command, flag, "--config-name", "mine"
    assert yaml.safe_load(esnfault(*mine, "--cfg", "job").out)["split"]["seed"] == "${seed}"
    assert esnfault(*mine, "-c", "job", "--resolve", "-p", "split").out.count("seed: 3") == 1
    hydras = yaml.safe_load(esnfault(*mine, "-c", "hydra", "--resolve", "out=a/${seed}").out)
    assert hydras["run"]["dir"] == "a/3"
    assert "my conf" in esnfault(*mine, "--info", "searchpath").out
    assert "hydra/launcher" in esnfault(command, "--hydra-help").out
    assert "_check_help" not in vars(argparse.ArgumentParser)
    conf("bare", "seed: 1")
    assert "defaults: [config" in esnfault(command, flag, "-cn", "bare", status=1).err
    assert "no such folder" in esnfault(command, "-cd", "nowhere", status=1).err
    assert "--config-dir" in esnfault(command, "-cn", "absent", status=1).err
    assert [path.name for path in Path().iterdir()] == ["my conf"]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("esnfault tr", {"train"}),
        ("esnfault train model=ss", {"model=ss_elm"}),
        ("esnfault train -m model=elm model.hid", {"model.hidden="}),
        ("esnfault compare --dry-run experiment=sm", {"experiment=smoke"}),
        ("esnfault train --config-dir conf model=ou", {"model=ours"}),
        ("esnfault predict mod", set()),
    ],
)
def test_the_shell_gets_completions(esnfault, monkeypatch, line, offered):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/ours.yaml").write_text("name: elm")
    monkeypatch.setenv("COMP_LINE", line)
    found = set(esnfault("-sc", "query=bash").out.split())
    assert found - {"trend"} == offered


def test_completion_installs(esnfault):
    assert "-sc query=bash" in esnfault("train", "--shell-completion", "install=bash").out


def test_out_is_interpolated_wherever_it_is_set(esnfault, conf, tiny):
    esnfault("train", *tiny, "model=ss_elm", "seed=2", "out=a/${model.name}_${seed}")
    flag = conf("experiment/mine", "# @package _global_\nout: b/${model.name}_${seed}")
    esnfault("train", flag, "+experiment=mine", *tiny, "-m", "model=ss_elm,elm", "seed=1")
    conf("rows", "defaults: [config, _self_]\nout: c/${data.name}\ncompare: {rows: {elm: null}}")
    esnfault("compare", flag, "-cn", "rows", *tiny)
    conf("usual", "defaults: [config, _self_]\nhydra: {run: {dir: 'd/${seed}'}}")
    esnfault("train", flag, "-cn", "usual", *tiny, "model=ss_elm")
    folders = {path.parent.as_posix() for path in Path().rglob("result.json")}
    assert folders == {"a/ss_elm_2", "b/ss_elm_1/0", "b/elm_1/1", "c/files/elm/seed0", "d/0"}


@each_command
def test_callbacks_and_loggers_are_made_from_their_targets(esnfault, conf, tiny, command):
    flag = conf(
        "trainer/mine",
        f"""defaults: [default, _self_]
callbacks: [{{_target_: {CODE}.EpochCounter, log: epochs}}]
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${{hydra:runtime.output_dir}}
  name: seed_${{seed}}""",
    )
    network = "model=gru", "model.epochs=2", "trainer=mine", "refit=false", "seed=4"
    esnfault(command, flag, *tiny, *network, WATCHER, "out=run")
    folder = next(Path("run").rglob("result.json")).parent
    assert notes("epochs") == [{"epoch": 0}, {"epoch": 1}]
    assert read_csv(folder / "seed_4/version_0/metrics.csv")
    training = result_in(folder)["training"]
    best = training["history"][training["best_epoch"] - 1]["val_accuracy"]
    assert notes("scores") == [{"model": "gru", "score": pytest.approx(best)}]


def test_a_sweeper_gets_scores_on_data_that_was_neither_learnt_nor_kept_for_testing(
    esnfault, conf, tiny, monkeypatch
):
    monkeypatch.setattr(user_code.Best, "__module__", "hydra_plugins.mine")
    monkeypatch.setitem(sys.modules, "hydra_plugins.mine", user_code)
    Plugins.instance().register(user_code.Best)
    conf("model/blind", f"estimator: {{_target_: {CODE}.Memoriser}}")
    conf("model/centroids", f"estimator: {{_target_: {CODE}.Centroids, log: fits}}")
    flag = conf(
        "hydra/sweeper/best",
        "_target_: hydra_plugins.mine.Best\ntries: [model=blind, model=centroids]\nlog: scores",
    )
    sweep = "train", flag, "-m", *tiny, "hydra/sweeper=best", "out=s"
    esnfault(*sweep)
    esnfault(*sweep)
    # The memoriser would score 1 on what it has learnt.
    assert [each["score"] for each in notes("scores")] == [0.5, 1, 0.5, 1]
    result = result_in("s/1")
    sizes = [result["n_train"], result["n_train"] - result["n_val"]]
    assert [each["shape"][0] for each in notes("fits")] == sizes
