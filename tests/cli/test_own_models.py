import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import esnfault as package
from tests.cli.user_code import notes
from tests.helpers import read_csv, result_in, write_classes

pytestmark = pytest.mark.usefixtures("plain_pages")

CODE = "tests.cli.user_code"
CENTROIDS = f"name: centroids\nestimator: {{_target_: {CODE}.Centroids, log: fits}}"
NETWORK = f"name: mine\nnetwork: {{_target_: {CODE}.Small, width: 3}}"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package that registers a network and a stage. Gives the file of its entry points."""
    folder = tmp_path / "site" / "mine-1.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: mine\nVersion: 1")
    (folder / "entry_points.txt").write_text(
        f"[esnfault.networks]\nsmall = {CODE}:Small\n[esnfault.stages]\nSquash = {CODE}:Squash"
    )
    monkeypatch.syspath_prepend(folder.parent)
    return folder / "entry_points.txt"


def test_an_estimator_is_scored_once_and_not_saved(esnfault, conf, tiny):
    flag = conf("model/centroids", CENTROIDS)
    changes = "seed=7", "model.estimator.bands=8"
    printed = esnfault("train", flag, "model=centroids", *tiny, *changes, "out=run").out
    assert notes("fits") == [{"shape": [32, 1, 512], "bands": 8, "seed": 7}]
    assert result_in("run")["accuracy"] == 1 and not result_in("run")["refit"]
    assert "not saved" in printed and not Path("run/model.safetensors").exists()


def test_an_estimator_gets_cycles_of_one_length_and_seeds_within_it(esnfault, conf):
    flag = conf(
        "model/forest",
        """estimator:
  _target_: sklearn.pipeline.make_pipeline
  _args_:
    - _target_: sklearn.preprocessing.FunctionTransformer
      func: {_target_: numpy.squeeze, _partial_: true, axis: 1}
    - {_target_: sklearn.ensemble.ExtraTreesClassifier, n_estimators: 3}""",
    )
    cycles = "data.engine=three_cylinder", "data.cycles=2", "data.recordings=2"
    esnfault("train", flag, "-m", "model=forest", *cycles, "seed=0,0,1", "out=s")
    first, again, other = (Path(f"s/{job}/predictions.csv").read_text() for job in range(3))
    assert first == again != other and "cycles" in result_in("s/0")["windows"]


def test_a_network_is_saved_only_if_its_class_is_registered(esnfault, conf, tiny, installed):
    command = "train", conf("model/mine", NETWORK), "model=mine", *tiny, "model.epochs=2"
    esnfault(*command, "refit=false", "model.network.width=5", "out=run")
    (row, *_) = read_csv("run/verdicts.csv")
    recording = Path(tiny[1].partition("=")[2], row["recording"])
    (verdict,) = json.loads(esnfault("predict", "run", recording, "--json").out)
    probability = verdict["probabilities"][row["nearest_class"]]
    assert probability == pytest.approx(float(row["probability"]))
    assert CODE.encode() not in Path("run/model.safetensors").read_bytes()
    assert package.load("run").model_.pipeline.stages[-1].network[0].out_channels == 5

    installed.write_text("")
    assert "no installed package" in esnfault("predict", "run", recording, status=1).err
    assert "not saved" in esnfault(*command, "out=run", "overwrite=true").out
    assert not Path("run/model.safetensors").exists()


def test_a_model_can_chain_our_stages_and_a_packages(esnfault, conf, tiny, installed):
    flag = conf("model/chain", "stages: [Gain, LogSpectrum, Standardize, Squash, Readout]")
    esnfault("train", flag, "model=chain", *tiny, "model.softness=3", "out=run")
    assert result_in("run")["model"] == "chain" and result_in("run")["accuracy"] == 1
    assert package.load("run").model_.pipeline.stages[-2].softness == 3


def test_a_users_file_goes_before_ours_and_can_build_on_ours(esnfault, conf, tiny):
    conf("model/esn", CENTROIDS)
    flag = conf("model/narrow", "defaults: [elm, _self_]\nhidden: 7")
    esnfault("compare", flag, "model=esn,narrow", "seed=0", *tiny, "model.levels=2", "out=c")
    model = result_in("c/narrow/seed0")["config"]["model"]
    assert (model["hidden"], model["levels"], len(notes("fits"))) == (7, 2, 1)


def test_an_experiment_ranks_models_over_its_data_sets(esnfault, conf, tiny):
    write_classes(Path("second rig"), length=4096)
    conf("model/centroids", CENTROIDS)
    conf("model/blind", f"estimator: {{_target_: {CODE}.Memoriser}}")
    flag = conf(
        "experiment/mine",
        f"""# @package _global_
compare:
  seeds: [0, 1]
  rows: {{blind: null, centroids: null, spectrum_ridge: null}}
  data:
    rig: [data=files, "{tiny[1]}"]
    car: [data=files, data.path=second rig]""",
    )
    command = "compare", flag, "experiment=mine", "data.window=512", "model.estimator.bands=12"
    printed = esnfault(*command, "out=c").out
    assert {(each["seed"], each["bands"]) for each in notes("fits")} == {(0, 12), (1, 12)}
    rows = read_csv("c/table.csv")
    assert [(row["data"], row["runs"]) for row in rows] == [("rig", "2")] * 3 + [("car", "2")] * 3
    counts = [float(rows[3][f"recordings_{each}"]) for each in ("right", "wrong", "unknown")]
    assert counts == [1, 2, 0] and "1 / 2 / 0" in printed
    ranks = {row["model"]: float(row["mean_rank"]) for row in read_csv("c/ranks.csv")}
    assert ranks == {"centroids": 1.5, "spectrum_ridge": 1.5, "blind": 3}
    assert "0 of 12 jobs" in esnfault(*command, "out=c").out
    assert "its own data sets" in esnfault(*command, tiny[1], status=1).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("estimator: {_target_: nowhere.Model}", "nowhere.Model cannot be imported"),
        ("estimator: forest", "must name a class by _target_"),
        ("estimator: {_target_: builtins.dict}", "must have fit and predict"),
        (f"estimator: {{_target_: {CODE}.Centroids, bandz: 3}}", "bandz"),
        ("estimator: {_target_: sklearn.svm.SVC}", "fails to fit on (n, channels, time)"),
        (f"{CENTROIDS}\nnetwork: {{_target_: {CODE}.Small}}", "keep one"),
        ("stages: [Gain, os.system]", "no installed package"),
        ("name: mine", "model must be one of"),
        ("estimator: {", "mine.yaml"),
    ],
)
def test_a_wrong_model_file_gets_one_clear_error(esnfault, conf, tiny, text, cause):
    printed = esnfault("train", conf("model/mine", text), "model=mine", *tiny, status=1)
    assert printed.err.count("\n") == 1 and cause in printed.err
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize("command", ["train model=minirocket", "compare experiment=peers"])
def test_the_peers_need_their_extra(esnfault, tiny, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "aeon", None)
    printed = esnfault(*command.split(), *tiny, status=1).err
    assert printed.count("\n") == 1 and ".[peers]" in printed


@pytest.mark.skipif(not find_spec("aeon"), reason="the peers extra is not installed")
def test_a_peer_tells_the_classes_apart(esnfault, tiny):
    esnfault("train", "model=quant", *tiny, "out=run")
    assert result_in("run")["accuracy"] > 0.8
