import json
import shutil
import subprocess
from pathlib import Path

import pytest

from esnfault.cli import compare_plan, jobs
from esnfault.cli.compare_plan import Request, plan_jobs
from esnfault.cli.configuration import Application
from esnfault.experiment.run import plan_of
from esnfault.models.recipes import CONF, RECIPES
from tests.helpers import read_csv, write_classes, write_manifest

TWO_MODELS = ("model=ss_elm,elm", "seed=0,1")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = [
        {"path": f"{label}{speed}.wav", "label": label, "condition": speed}
        for label in ("normal", "knock")
        for speed in (600, 900, 1200)
    ]
    manifest = write_manifest(tmp_path_factory.mktemp("data"), rows)
    return "data=files", f"data.path={manifest}", "data.window=512"


@pytest.fixture(autouse=True)
def without_run_pages(monkeypatch):
    """Drawing takes longer than these tiny fits, and is tested with `train`."""
    monkeypatch.setattr(jobs, "write_run_page", lambda *_: None)


def table(folder):
    return read_csv(Path(folder, "table.csv"))


def scores(folder):
    return {
        row["model"]: (row["accuracy"], row["runs"], row["split_hashes"]) for row in table(folder)
    }


@pytest.mark.parametrize(
    "experiment", sorted({path.stem for path in (CONF / "experiment").glob("*.yaml")} - {"peers"})
)
def test_every_experiment_plans_valid_jobs_on_any_data(data, experiment):
    application = Application()
    request = Request.of(application, [f"experiment={experiment}", *data])
    comparison = plan_jobs(application, request, application.compose(request.shared))
    planned = comparison.configs(Path()).values()
    models = {plan_of(config).name for config in planned}
    assert not any(config["refit"] for config in planned)
    assert models == set(RECIPES) if experiment in ("smoke", "quick") else "deep_esn" in models


@pytest.mark.parametrize(
    ("typed", "seeds"), [("2", [2]), ("1,2", [1, 2]), ("[2,1]", [2, 1]), ("range(3)", [0, 1, 2])]
)
def test_seeds_are_given_as_in_hydra(typed, seeds):
    assert Request.of(Application(), [f"seed={typed}"]).seeds == seeds


def test_a_comparison_resumes_and_a_failure_costs_no_other_job(
    esnfault, data, monkeypatch, request
):
    ran, run = [], jobs.run

    def troubled(config, folder, *objects):
        ran.append(folder)
        if len(ran) == 2:
            raise RuntimeError("<b>boom</b>")
        if len(ran) == 4:
            raise KeyboardInterrupt
        return run(config, folder, *objects)

    monkeypatch.setattr(jobs, "run", troubled)
    esnfault("compare", *data, *TWO_MODELS, status=130)
    (folder,) = Path("runs").iterdir()
    esnfault("table", folder)
    assert [(row["model"], row["runs"], row["notes"]) for row in table(folder)] == [
        ("ss_elm", "2", ""),
        ("elm", "0", "failed (1 of 2); unfinished (1 of 2)"),
    ]
    assert "&lt;b&gt;boom" in (folder / "report.html").read_text()
    request.getfixturevalue("plain_pages")
    assert "2 of 4 jobs to run" in esnfault("compare", *data, *TWO_MODELS).out
    assert len(ran) == 6
    esnfault("compare", *data, *TWO_MODELS, "out=again")
    assert scores("again") == scores(folder)
    assert all(Path("again", f"table.{kind}").stat().st_size for kind in ("md", "tex"))
    other = esnfault("compare", *data, *TWO_MODELS, "model.levels=2", "out=again", status=1)
    assert "other settings or data" in other.err


def test_a_users_sweep_becomes_a_table(esnfault, data, plain_pages):
    printed = esnfault(
        "train", "-m", *data, "model=elm", "model.hidden=0,1,32", "seed=0,1", "out=sweep", status=1
    )
    assert printed.err.count("hidden must be") == 2
    esnfault("table", "sweep")
    rows = {row["model"]: row for row in table("sweep")}
    assert {name: row["runs"] for name, row in rows.items()} == {
        "elm hidden=0": "0",
        "elm hidden=1": "2",
        "elm hidden=32": "2",
    }
    each = [json.loads(Path(f"sweep/{job}/result.json").read_text())["accuracy"] for job in (2, 3)]
    assert float(rows["elm hidden=1"]["accuracy"]) == pytest.approx(sum(each) / 2)
    assert float(rows["elm hidden=1"]["accuracy_std"]) == pytest.approx(
        abs(each[0] - each[1]) / 2**0.5
    )


def test_a_repeated_sweep_keeps_its_runs_and_counts_each_seed_once(esnfault, data, plain_pages):
    sweep = "train", "-m", *data, "model=elm", "seed=0,0,1", "out=sweep"
    esnfault(*sweep)
    kept = Path("sweep/0/result.json").read_bytes()
    shutil.rmtree("sweep/2")
    esnfault(*sweep)
    esnfault("table", "sweep")
    assert Path("sweep/0/result.json").read_bytes() == kept and table("sweep")[0]["runs"] == "2"
    other = "train", "-m", *data, "model=elm", "model.hidden=3", "out=sweep"
    for overwrite in ("false", "true"):
        assert "other settings" in esnfault(*other, f"overwrite={overwrite}", status=1).err


def test_a_row_is_never_named_for_what_it_did_not_do(esnfault, data, plain_pages):
    esnfault("compare", "experiment=paper", *data, "model=esn", "search=none", "out=run")
    assert table("run")[0]["model"] == "esn + imvo (search=none)"
    fixed = esnfault("compare", "experiment=stability", *data, "split=time", status=1)
    assert "the same test set every time" in fixed.err


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.hidden=0", "elm: "),
        ("+compare.rows.a={model:elm,modle:elm}", "each key"),
        ("compare.seeds=3", "must be a list"),
        ("+compare.sweeps.a={setting:data.snr_db,values:3}", "compare.sweeps.a must be"),
    ],
)
def test_a_wrong_experiment_gets_one_clear_error(esnfault, data, override, cause):
    printed = esnfault("compare", *data, "model=elm", override, status=1).err
    assert printed.count("\n") == 1 and cause in printed


def test_a_sweep_takes_hydras_own_name_for_its_folder(esnfault, data):
    esnfault("train", "-m", *data, "model=ss_elm", "hydra.sweep.dir=Jo's, 2")
    assert [path.name for path in Path().iterdir()] == ["Jo's, 2"]
    assert Path("Jo's, 2/0/result.json").exists()


def test_a_row_can_be_added_on_the_command_line(esnfault, data, plain_pages):
    row = '+compare.rows.wide={model:elm,overrides:["model.hidden=300"]}'
    esnfault("compare", "-m", *data, row, "model=wide", "seed=0", "out=run")
    assert (
        json.loads(Path("run/wide/seed0/result.json").read_text())["config"]["model"]["hidden"]
        == 300
    )


def test_runs_on_other_data_or_splits_never_share_a_column(esnfault, data, plain_pages):
    esnfault(
        "train",
        "-m",
        *data,
        "model=ss_elm",
        "split=time,condition",
        "data.snr_db=null,0",
        "out=sweep",
    )
    assert esnfault("table", "sweep").out.count("not comparable") == 4
    assert [(row["table"], row["runs"]) for row in table("sweep")] == [
        (str(n), "1") for n in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("are_the_same", [True, False])
def test_rows_with_windows_of_their_own_share_a_table(
    esnfault, monkeypatch, are_the_same, plain_pages
):
    write_classes(Path("long"), ("normal", "knock"), length=24000)
    if not are_the_same:
        monkeypatch.setattr(compare_plan, "recordings_hash", lambda data, _: len(data))
    command = "compare", "model=multiview_esn,ss_elm", "seed=0", "data=files", "data.path=long"
    printed = " ".join(esnfault(*command, "out=c").out.split())
    assert [row["table"] for row in table("c")] == ["1", "1"]
    assert ("each on its own windows" in printed) == are_the_same
    first, second = (
        [row["recording"] for row in read_csv(path)] for path in Path("c").rglob("verdicts.csv")
    )
    assert first == second and "0 of 2 jobs" in esnfault(*command, "out=c").out


def test_stability_redraws_the_split_and_shows_the_papers_figures(esnfault, data):
    small = "model.n_fft=64", "model.hidden=20", "search.iterations=2", "seed=0,1"
    printed = esnfault("compare", "experiment=stability", *data, *small, "out=run").out
    (row,) = table("run")
    assert len(row["split_hashes"].split()) == 2 and row["reported_on_private_data"] == "0.932"
    assert "private data" in printed and "93.70" in printed and "leaky" in " ".join(printed.split())


def test_robustness_holds_out_each_condition_in_turn(esnfault, data):
    esnfault("compare", "experiment=robustness", *data, "model=ss_elm", "out=run")
    values = [
        row["swept_value"] for row in table("run") if row["swept_setting"] == "split.condition"
    ]
    assert values == ["600", "900", "1200"]
    assert "| Model | none | 10 | 5 | 0 | -5 |" in Path("run/table.md").read_text()


def test_a_dry_run_estimates_and_writes_nothing(esnfault, data):
    printed = esnfault("compare", "experiment=paper", *data, "model=gru,esn", "--dry-run").out
    assert "Estimated time" in printed and "gru + imvo" in printed and not list(Path().iterdir())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
@pytest.mark.parametrize("packages", ["", r"\usepackage{graphicx}"])
def test_a_wide_latex_table_compiles_and_fits_the_page(esnfault, data, packages):
    esnfault("train", *data, "model=ss_elm", "out=runs/a")
    path = Path("runs/a/result.json")
    record = json.loads(path.read_text())
    record["config"]["place"] = {"row": "[a]_50% & {b} ^~#$ " * 4}
    path.write_text(json.dumps(record))
    esnfault("table", "runs")
    body = r"\begin{document}\input{runs/table.tex}\end{document}"
    Path("paper.tex").write_text(r"\documentclass{article}" + packages + body)
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "paper.tex"], text=True)
    assert ("Overfull" in log) == (not packages)


def test_marks_and_users_text_in_every_format(esnfault, data):
    esnfault("train", *data, "model=ss_elm", "out=runs/a")
    path = Path("runs/a/result.json")
    record = json.loads(path.read_text())
    record["config"]["place"] = {"row": "=cmd|<i>_50%&\\input{x}"}
    record |= {"confusion": [[16, 0], [16, 0]], "training": {"still_improving": True}}
    path.write_text(json.dumps(record))
    esnfault("table", "runs")
    (row,) = table("runs")
    assert (
        row["model"].startswith("'=cmd") and row["notes"] == "predicts one class; still improving"
    )
    assert r"=cmd\|\<i\>\_50%\&\\input{x}" in Path("runs/table.md").read_text()
    assert r"\_50\%\&\textbackslash{}input\{x\}" in Path("runs/table.tex").read_text()
    assert "<i>" not in Path("runs/report.html").read_text()
    path.write_text(path.read_text()[:-9])
    assert "result.json: damaged" in esnfault("table", "runs", status=1).err
    shutil.rmtree("runs/a")
    assert "holds no runs" in esnfault("table", "runs", status=1).err


def test_a_detector_is_not_passed_off_as_the_model_that_was_asked_for(esnfault, plain_pages):
    write_classes(Path("healthy"), ["normal"])
    esnfault("train", "data=files", "data.path=healthy", "model=elm", "out=runs/a")
    assert "the detector, as only healthy" in esnfault("table", "runs").out
