"""What `minimize` and `random_search` promise their callers."""

import itertools
import math
import statistics
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.errors import EsnfaultError
from esnfault.mvo import evaluation_count, minimize, random_search
from esnfault.mvo.problems import sphere

NAN, INF = math.nan, math.inf
ESN_BOX = {"lower": [2, 0, 1e-6], "upper": [15, 1.5, 1], "integer": [1, 0, 0], "log": [0, 0, 1]}


class Spy:
    """A fitness function that keeps the populations it is given."""

    def __init__(self, f=sphere):
        self.f, self.calls = f, []

    def __call__(self, x):
        self.calls.append(x.clone())
        return self.f(x)

    @property
    def points(self):
        return torch.cat(self.calls)


def constant(value):
    return lambda x: torch.full((len(x),), value)


@pytest.fixture(params=["minimize", "random_search"])
def search(request):
    if request.param == "minimize":
        return partial(minimize, universes=12, iterations=10)
    return partial(random_search, evaluations=70, batch_size=12)


@given(st.integers(1, 30), st.integers(1, 30), st.booleans())
def test_the_result_accounts_for_every_evaluation(universes, iterations, collapse):
    f = Spy()
    best = minimize(f, [-3, 1], 4, universes, iterations, collapse=collapse)
    assert (len(f.calls), len(f.calls[0])) == (iterations, universes)
    assert best.evaluations == len(f.points) == evaluation_count(universes, iterations, collapse)
    assert best.spent == list(itertools.accumulate(map(len, f.calls)))
    assert best.history == list(itertools.accumulate((sphere(x).min() for x in f.calls), min))
    assert best.value == best.history[-1] == sphere(best.x)


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1))
def test_points_stay_in_any_box(pairs):
    lower, upper = torch.tensor(pairs, dtype=torch.float64).sort().values.T
    f = Spy(lambda x: x[:, 0])
    minimize(f, lower, upper, 6, 5, improved=False, start=upper)
    assert ((lower <= f.points) & (f.points <= upper)).all()


@given(st.lists(st.floats() | st.sampled_from([0.0, NAN, INF, -INF]), min_size=1, max_size=20))
def test_any_fitness_values_give_the_first_lowest(values):
    values = [*values, INF]
    stream = itertools.cycle(values)
    f = Spy(lambda x: [next(stream) for _ in x])
    best = minimize(f, [0, 0], 1, 8, 6)
    assert best.value == min(value for value in values if not math.isnan(value))
    assert torch.equal(best.x, f.points[values.index(best.value)])
    assert f.points.isfinite().all()


def test_only_the_order_of_the_fitness_values_matters():
    plain, warped = Spy(), Spy(lambda x: sphere(x).log() - 50)
    for f in (plain, warped):
        minimize(f, [-5] * 3, 5, 20, 20)
    assert torch.equal(plain.points, warped.points)


def test_a_run_can_be_replayed_from_its_values(search):
    first = Spy()
    search(first, **ESN_BOX)
    values = (sphere(x) for x in first.calls)
    replay, other_seed = Spy(lambda x: next(values)), Spy()
    search(replay, **ESN_BOX, seed=np.int64(0))
    search(other_seed, **ESN_BOX, seed=1)
    assert torch.equal(first.points, replay.points)
    assert not torch.equal(first.points, other_seed.points)


def test_the_global_generator_is_left_alone(search):
    before = torch.get_rng_state()
    search(sphere, [-1, -1], 1)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_seed_gives_the_same_points_on_every_device(search, device):
    on_cpu, on_device = Spy(lambda x: x[:, 1]), Spy(lambda x: x[:, 1])
    search(on_cpu, **ESN_BOX)
    best = search(on_device, **ESN_BOX, device=device)
    assert best.x.device.type == on_device.points.device.type == device.type
    assert best.x.dtype == on_device.points.dtype == torch.float64
    assert torch.equal(on_cpu.points, on_device.points.cpu())
    assert search(sphere, 0, torch.ones(2, device=device)).x.device.type == device.type


def test_lists_arrays_tensors_and_scalars_are_the_same_bounds(search):
    expected = search(sphere, [-1, -1], [2, 3]).x
    assert torch.equal(search(sphere, -1, np.array([3, 2])[::-1]).x, expected)
    assert torch.equal(search(sphere, torch.tensor([-1, -1]), (2, 3)).x, expected)
    assert search(sphere, -1, 1).x.shape == (1,)


def test_f_may_overwrite_its_argument_and_return_an_array(search):
    def destructive(x):
        values = sphere(x).numpy()
        x.fill_(NAN)
        return values

    assert torch.equal(search(destructive, **ESN_BOX).x, search(sphere, **ESN_BOX).x)


def test_f_may_train_a_model(search):
    weight = torch.ones(2, requires_grad=True)

    def f(x):
        values = sphere(x * weight)
        values.sum().backward()
        return values

    assert not search(f, [1, 1], 2).x.requires_grad
    assert (weight.grad > 0).all()


def test_equal_bounds_pin_a_variable(search):
    f = Spy()
    box = {"integer": [0, 1, 0, 0], "log": [0, 0, 1, 0], "start": [0.1, 7, 0.3, 0]}
    search(f, [0.1, 7, 0.3, -1], [0.1, 7, 0.3, 1], **box)
    assert f.points[:, :3].unique(dim=0).tolist() == [[0.1, 7, 0.3]]


def test_the_start_is_evaluated_exactly_and_wins_ties(search):
    f = Spy(constant(0.0))
    best = search(f, **ESN_BOX, start=[4, 0.2, 0.2])
    assert f.points[0].tolist() == best.x.tolist() == [4, 0.2, 0.2]


def test_a_start_outside_the_box_moves_into_it(search):
    assert search(constant(0.0), **ESN_BOX, start=[4.4, 9, 0]).x.tolist() == [4, 1.5, 1e-6]


def test_the_search_gathers_around_a_good_start():
    start = torch.tensor([4, 0.2, 1e-3], dtype=torch.float64)
    f = Spy(lambda x: (x != start).any(1))
    minimize(f, **ESN_BOX, universes=10, iterations=100, start=start)
    torch.testing.assert_close(f.calls[-1].median(0).values, start)


def test_integers_get_equal_shares_and_decades_do_too():
    f = Spy()
    box = {"integer": [True, True, False], "log": [False, False, True]}
    random_search(f, [2, -1.5, 1e-4], [5, 2.9, 1], 20_000, **box, batch_size=5000)
    f.calls = [torch.cat([f.points[:, :2], f.points[:, 2:].log10().floor()], dim=1)]
    for column, first in zip(f.points.T, (2, -1, -4), strict=True):
        values, counts = column.unique(return_counts=True)
        assert values.tolist() == list(range(first, first + 4))
        assert (counts / 20_000).tolist() == pytest.approx([0.25] * 4, abs=0.015)


def test_a_mixed_optimum_is_found():
    optimum = torch.tensor([15, 32, 1.05, 3e-5], dtype=torch.float64)
    box = {"integer": [True, True, False, False], "log": [False, True, False, True]}
    best = minimize(
        lambda x: sphere((x / optimum).log()), [2, 1, 0.1, 1e-8], [15, 512, 1.5, 1], 40, 80, **box
    )
    torch.testing.assert_close(best.x, optimum, rtol=1e-3, atol=0)


@pytest.mark.parametrize("failure", [NAN, INF])
def test_the_search_keeps_exploring_until_a_point_works(failure):
    best = minimize(lambda x: torch.where(x[:, 0] > 0.99, x[:, 0], failure), 0, 1, 6, 300)
    assert best.history[0] == INF
    assert best.value == pytest.approx(0.99, abs=1e-6)


@pytest.mark.parametrize(
    ("universes", "iterations", "gain"), [(6, 4, 1.2), (20, 20, 50), (200, 8, 5), (4, 100, 1000)]
)
def test_small_and_lopsided_budgets_beat_random_search(universes, iterations, gain):
    def median(optimizer, *budget):
        runs = (optimizer(lambda x: sphere(x - 3), [-5] * 3, 5, *budget, seed=n) for n in range(21))
        return statistics.median(run.value for run in runs)

    evaluations = evaluation_count(universes, iterations, collapse=True)
    assert gain * median(minimize, universes, iterations) < median(random_search, evaluations)


def test_random_search_does_not_depend_on_its_batches():
    whole, batched = Spy(), Spy()
    random_search(whole, **ESN_BOX, evaluations=45)
    best = random_search(batched, **ESN_BOX, evaluations=45, batch_size=20)
    torch.testing.assert_close(whole.points, batched.points, rtol=1e-15, atol=0)
    assert (best.evaluations, best.spent) == (45, [20, 40, 45])
    assert best.value == sphere(batched.points).min()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lower": [0, 2]}, r"variable 1 has bounds \[2, 1\]: lower is above upper"),
        ({"upper": INF}, "must be finite"),
        ({"lower": NAN}, "must be finite"),
        ({"log": [False, True]}, "variable 1 .* positive bounds"),
        ({"lower": 0.2, "upper": 0.8, "integer": True}, "no integer"),
        ({"lower": [0, 0, 0]}, r"lower of shape \(3,\), upper of shape \(2,\)"),
        ({"integer": [True]}, r"integer of shape \(1,\)"),
        ({"lower": [], "upper": []}, "one value per variable"),
        ({"lower": 0, "upper": [[1, 1]]}, "one value per variable"),
        ({"lower": "low"}, "lower must be real numbers"),
        ({"start": [0.5]}, "start must hold one finite number"),
        ({"start": [0.5, NAN]}, "start must hold one finite number"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"f": lambda x: x}, r"shape \(12,\).* returned shape \(12, 2\)"),
        ({"f": lambda x: x.sum()}, "one value per row"),
        ({"f": lambda x: None}, "f returns must be real numbers"),
        ({"f": lambda x: 1j * sphere(x)}, "f returns must be real numbers"),
        ({"f": constant(NAN)}, "NaN at all"),
    ],
)
def test_bad_input_is_a_clear_error(search, settings, message):
    with pytest.raises(EsnfaultError, match=message):
        search(**{"f": sphere, "lower": [0, 0], "upper": [1, 1], **settings})


@pytest.mark.parametrize("count", [0, -1, 2.5])
@pytest.mark.parametrize("name", ["universes", "iterations", "evaluations"])
def test_a_bad_budget_is_a_clear_error(name, count):
    optimizer = random_search if name == "evaluations" else minimize
    with pytest.raises(EsnfaultError, match=f"{name} must be a whole number of at least 1"):
        optimizer(sphere, 0, 1, **{name: count})
