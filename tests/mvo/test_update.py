"""The schedules and the population move, against the paper's equations written as plain loops."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.mvo import evaluation_count, minimize, schedules
from esnfault.mvo.update import draw, move

INF = math.inf


def paper_wep(step, steps):
    return 0.2 + step * ((1 - 0.2) / steps)


def paper_tdr(step, steps, new):
    if new:
        return 0.36 / math.e ** (20 * (step / steps) ** 2)
    return 1 - step ** (1 / 6) / steps ** (1 / 6)


def paper_size(step, most):
    return most - step if most - step > most / 10 else most // 10


def paper_move(universes, fitness, best, wep, tdr, draws):
    """Eqs. 7 and 8, a variable at a time, with ranks for inflation rates."""
    lb, ub = -1, 1
    exchanges, wormholes, destinations = (numbers.tolist() for numbers in draws)
    kept = sorted(range(len(universes)), key=fitness.__getitem__)[: len(exchanges)]
    ranks = [sum(fitness[k] < fitness[i] for k in kept) for i in kept]
    norm = math.hypot(*ranks)
    slots = []
    for k, rank in zip(kept, ranks, strict=True):
        if fitness[k] < INF:
            slots += [k] * (len(kept) - rank)

    moved = []
    for row, i in enumerate(kept):
        moved.append([])
        for j, z in enumerate(universes[i]):
            r1, r2, r4 = exchanges[row][j], wormholes[row][j], destinations[row][j]
            if norm and r1 < ranks[row] / norm:
                z = universes[slots[int(r4 * len(slots))]][j]
            if r2 < wep:
                # The paper's two signs are one jump: r3 >= 0.5 is r3 < 0.5 with 1 - r4 for r4.
                r3 = r1
                if r3 < 0.5:
                    z = best[j] + tdr * ((ub - lb) * r4 + lb)
                else:
                    z = best[j] - tdr * ((ub - lb) * (1 - r4) + lb)
            moved[-1].append(min(max(z, lb), ub))
    return moved


def uniform(generator, *shape):
    return 2 * torch.rand(shape, generator=generator, dtype=torch.float64) - 1


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


fitness_values = st.floats(allow_nan=False) | st.sampled_from([0.0, -1.0, 1.0, INF, -INF])


@given(
    fitness=st.lists(fitness_values, min_size=4, max_size=20),
    dropped=st.integers(0, 3),
    wep=st.floats(0, 1),
    tdr=st.floats(0, 1),
    seed=st.integers(0, 1000),
)
def test_a_move_follows_the_equations(fitness, dropped, wep, tdr, seed):
    generator = torch.Generator().manual_seed(seed)
    positions, best = uniform(generator, len(fitness), 6), uniform(generator, 6)
    draws = draw(len(fitness) - dropped, 6, generator)
    expected = paper_move(positions.tolist(), fitness, best.tolist(), wep, tdr, draws)
    moved = move(positions, doubles(fitness), best, wep, tdr, draws)
    torch.testing.assert_close(moved, doubles(expected), rtol=0, atol=1e-14)


@pytest.mark.parametrize("new_tdr", [False, True])
@pytest.mark.parametrize("collapse", [False, True])
def test_a_whole_run_follows_the_equations(new_tdr, collapse):
    size = 80  # the shortest run that keeps the paper's decay
    seen = []

    def f(x):
        seen.append(x)
        return (x - 0.3).square().sum(1)

    minimize(f, [-1, -1], 1, size, size, seed=5, new_tdr=new_tdr, collapse=collapse)

    generator = torch.Generator().manual_seed(5)
    torch.testing.assert_close(seen[0], uniform(generator, size, 2))
    best_value, best = INF, None
    for step in range(1, size):
        universes = seen[step - 1].tolist()
        fitness = (seen[step - 1] - 0.3).square().sum(1).tolist()
        if min(fitness) < best_value:
            best_value, best = min(fitness), universes[fitness.index(min(fitness))]
        draws = draw(paper_size(step, size) if collapse else size, 2, generator)
        wep, tdr = paper_wep(step, size), paper_tdr(step, size, new_tdr)
        expected = paper_move(universes, fitness, best, wep, tdr, draws)
        torch.testing.assert_close(seen[step], doubles(expected), rtol=0, atol=1e-14)


def test_schedules_equal_the_papers_at_its_budget():
    for step in range(501):
        assert schedules.wormhole_probability(step, 500) == pytest.approx(paper_wep(step, 500))
        assert schedules.new_distance_rate(step, 500) == pytest.approx(paper_tdr(step, 500, True))
        assert schedules.original_distance_rate(step, 500) == pytest.approx(
            paper_tdr(step, 500, False)
        )
    assert schedules.population_sizes(500, 500, True) == [paper_size(n, 500) for n in range(500)]
    assert evaluation_count(500, 500, collapse=False) == 250_000


@pytest.mark.parametrize(("universes", "iterations"), [(1000, 20), (20, 1000), (50, 50)])
def test_collapse_halves_the_cost_of_any_budget(universes, iterations):
    sizes = schedules.population_sizes(universes, iterations, True)
    assert (sizes[0], sizes[-1]) == (universes, universes // 10)
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) / (universes * iterations) == pytest.approx(0.52, abs=0.02)


def test_a_short_run_is_still_moving_at_its_end():
    assert schedules.population_sizes(6, 4, True) == [6, 5, 3, 2]
    assert schedules.new_distance_rate(3, 4) > 0.1


def test_better_universes_give_more_and_failed_ones_nothing():
    positions = doubles([[0.0], [0.1], [0.2], [0.3], [0.4]]).expand(5, 20_000)
    draws = draw(5, 20_000, torch.Generator().manual_seed(0))
    moved = move(positions, doubles([-7, -2, 1e300, INF, INF]), positions[0], 0, 0, draws)
    assert torch.equal(moved[0], positions[0])
    received = moved[4][moved[4] != 0.4]
    donors, counts = received.unique(return_counts=True)
    assert donors.tolist() == [0.0, 0.1, 0.2]
    assert (counts / len(received)).tolist() == pytest.approx([5 / 12, 4 / 12, 3 / 12], abs=0.02)
