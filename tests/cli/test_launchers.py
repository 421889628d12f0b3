import os
import shutil
from pathlib import Path

import pytest

from tests.helpers import read_csv, result_in

pytestmark = pytest.mark.usefixtures("plain_pages")

DOOMED = "estimator: {_target_: tests.cli.user_code.Centroids, dies_at_seed: 0}"


@pytest.mark.parametrize(
    ("launcher", "plugin"),
    [("joblib", "hydra_joblib_launcher"), ("slurm_local", "hydra_submitit_launcher")],
)
def test_a_dead_job_costs_no_other_and_the_rest_score_as_they_do_here(
    esnfault, conf, tiny, monkeypatch, launcher, plugin
):
    pytest.importorskip(f"hydra_plugins.{plugin}")
    if launcher == "slurm_local":
        # Otherwise submitit waits 15 s for a dead job's result, in which the others finish.
        monkeypatch.setattr("submitit.Job._results_timeout_s", 0)
    common = conf("model/doomed", DOOMED), *tiny, "model=doomed"
    esnfault("compare", *common, "seed=1", "out=here")
    printed = esnfault("compare", *common, "seed=0,1", f"launcher={launcher}", "out=far", status=1)
    assert "1 of 2 jobs failed" in printed.err
    (row,) = read_csv("far/table.csv")
    assert (row["runs"], row["notes"]) == ("1", "failed (1 of 2)")
    here, far = (Path(out, "doomed/seed1/predictions.csv").read_text() for out in ("here", "far"))
    assert here == far and "was killed" in Path("far/doomed/seed0/failure.json").read_text()
    share = max(os.process_cpu_count() // 2, 1) if launcher == "joblib" else 1
    assert result_in("far/doomed/seed1")["threads"] == share


@pytest.mark.skipif(bool(shutil.which("srun")), reason="this machine has Slurm")
@pytest.mark.parametrize("command", ["train -m", "compare"])
def test_slurm_that_is_not_there_gets_one_error(esnfault, tiny, command):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    printed = esnfault(*command.split(), *tiny, "model=elm", "launcher=slurm", status=1)
    assert printed.err.count("\n") == 1 and "needs Slurm" in printed.err
    assert not printed.out and not list(Path().iterdir())
