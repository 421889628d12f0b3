"""The whole product on measured recordings."""

import json
from pathlib import Path

import pytest

pytest.importorskip("hydra")


def train(esnfault, *overrides):
    esnfault("train", *overrides, "out=run")
    return json.loads(Path("run/result.json").read_text())


def verdict(esnfault, *arguments):
    return json.loads(esnfault("predict", "run", *arguments, "--json").out)[0]["verdict"]


def test_deep_esn_on_forda(esnfault, measured):
    found = train(
        esnfault, "model=deep_esn", "data=ucr", f"data.path={measured}/FordA", "refit=false"
    )
    assert (found["n_train"], found["n_test"]) == (3601, 1320)
    assert found["accuracy"] >= 0.95


def test_deep_esn_on_bearings_at_a_new_speed(esnfault, measured):
    folder = measured / "hit_spectraquest"
    found = train(
        esnfault,
        "model=deep_esn",
        "data=files",
        f"data.path={folder}",
        "split.condition=900",
        "refit=false",
    )
    assert found["accuracy"] >= 0.95
    assert verdict(esnfault, folder / "OR5_900.mat", "--sample-rate", 51200) == "OR5"


def test_cwru_as_published(esnfault, measured):
    folder = measured / "cwru"
    found = train(esnfault, "data=cwru", f"data.path={folder}")
    assert len(found["classes"]) == 10 and "12000 Hz from channel DE" in found["windows"]
    assert [verdict(esnfault, folder / f"{name}.mat") for name in (97, 105, 222)] == [
        "normal",
        "IR007",
        "B021",
    ]


def test_engine_sound_in_long_windows(esnfault, measured):
    folder = measured / "si_engine"
    found = train(esnfault, "data=files", f"data.path={folder}")
    assert found["split"]["method"] == "condition" and "43740 samples" in found["windows"]
    assert verdict(esnfault, folder / "lean_2000.wav", "--rpm", 2000) == "lean"
    assert (
        verdict(
            esnfault,
            measured / "hit_spectraquest/IR2_600.mat",
            "--rpm",
            2000,
            "--sample-rate",
            51200,
        )
        == "unknown"
    )
