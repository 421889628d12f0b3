"""Table 1: the functions, the precision reached on them, and the command that prints it."""

import math
import sys

import pytest
import torch
from scipy.optimize import rosen

from benchmarks import mvo_table
from esnfault.mvo import minimize
from esnfault.mvo.problems import PROBLEMS

X = [-12.25, 0.4, 11.3]
Y = [1 + (x + 1) / 4 for x in X]


def sin2(turns):
    return math.sin(math.pi * turns) ** 2


AT_X = {
    "f1": sum(x * x for x in X),
    "f2": 23.95 + 12.25 * 0.4 * 11.3,
    "f3": 12.25**2 + 11.85**2 + 0.55**2,
    "f4": 12.25,
    "f5": rosen(X),
    "f6": 11.75**2 + 0.9**2 + 11.8**2,
    "f7": 12.25**4 + 2 * 0.4**4 + 3 * 11.3**4,
    "f8": sum(-x * math.sin(math.sqrt(abs(x))) for x in X),
    "f9": sum(x * x + 20 * sin2(x) for x in X),
    "f10": 20
    + math.e
    - 20 * math.exp(-0.2 * math.hypot(*X) / math.sqrt(3))
    - math.exp(sum(1 - 2 * sin2(x) for x in X) / 3),
    "f11": 1
    + math.hypot(*X) ** 2 / 4000
    - math.prod(math.cos(x / math.sqrt(i)) for i, x in enumerate(X, 1)),
    "f12": math.pi / 3 * (10 * sin2(Y[0]) + (Y[2] - 1) ** 2)
    + math.pi / 3 * sum((Y[i] - 1) ** 2 * (1 + 10 * sin2(Y[i + 1])) for i in (0, 1))
    + 100 * (2.25**4 + 1.3**4),
    "f13": 0.1 * (sin2(3 * X[0]) + (X[2] - 1) ** 2 * (1 + sin2(2 * X[2])))
    + 0.1 * sum((X[i] - 1) ** 2 * (1 + sin2(3 * X[i + 1])) for i in (0, 1))
    + 100 * (7.25**4 + 6.3**4),
}
OPTIMUM_AT = {"f5": 1, "f6": -0.5, "f8": 420.968746, "f12": -1, "f13": 1}


@pytest.mark.parametrize("name", PROBLEMS)
def test_functions_match_their_formulas_and_minima(name):
    points = torch.tensor([X, [OPTIMUM_AT.get(name, 0)] * 3], dtype=torch.float64)
    at_x, at_optimum = PROBLEMS[name].function(points).tolist()
    assert at_x == pytest.approx(AT_X[name], rel=1e-12)
    assert at_optimum == pytest.approx(-418.982887 * 3 if name == "f8" else 0)


def test_noise_is_seeded_and_fresh_on_each_call():
    origin = torch.zeros(100, 10, dtype=torch.float64)
    fitness = PROBLEMS["f7"].fitness(3)
    noise = fitness(origin)
    assert 0 <= noise.min() < 0.1 and 0.9 < noise.max() < 1
    assert torch.equal(noise, PROBLEMS["f7"].fitness(3)(origin))
    assert not torch.equal(noise, fitness(origin))


@pytest.mark.parametrize(("name", "target"), [("f1", 1e-12), ("f10", 1e-6)])
@pytest.mark.parametrize(("off_centre", "box_centre"), [(0, 0), (0.7, 0), (0.7, 5000)])
def test_the_improved_optimizer_reaches_the_papers_precision(name, target, off_centre, box_centre):
    function, bound = PROBLEMS[name].function, PROBLEMS[name].bound
    optimum = box_centre + off_centre * bound * torch.linspace(-1, 1, 10, dtype=torch.float64)
    best = minimize(lambda x: function(x - optimum), [box_centre - bound] * 10, box_centre + bound)
    assert best.value < target
    torch.testing.assert_close(best.x, optimum, rtol=0, atol=1e-6)


def test_the_original_optimizer_stops_where_the_paper_says():
    assert 1e-4 < minimize(PROBLEMS["f1"].function, [-100] * 10, 100, improved=False).value < 1e-2


def test_the_table_command_writes_its_table_and_plots(tmp_path, monkeypatch, capsys):
    budget = ["--runs", "2", "--universes", "6", "--iterations", "4"]
    monkeypatch.setattr(sys, "argv", ["mvo_table", "--out", str(tmp_path), *budget])
    mvo_table.main()
    table = (tmp_path / "mvo_table.md").read_text(encoding="utf-8")
    assert table in capsys.readouterr().out
    assert all(f"| {name} |" in table for name in PROBLEMS)
    assert "| evaluations | 24 | 250,000 | 16 | 124,805 |" in table
    assert {path.name for path in tmp_path.glob("*.png")} == {"mvo_convergence.png", "mvo_tdr.png"}
