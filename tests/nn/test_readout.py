import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esnfault.functional import least_squares
from esnfault.nn import Readout

# Narrow ones go through the SVD, tall ones through X'X and wide ones through XX'.
SHAPES = [(60, 10), (10, 60), (400, 300), (50, 300)]


def problem(count, width, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    x = rng.standard_normal((count, width)) + 0.4 * rng.standard_normal((3, width))[labels]
    return x, labels, np.eye(3)[labels]


def plain_ridge(x, y, ridge):
    return np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ y)


@pytest.mark.parametrize("shape", SHAPES)
def test_equals_the_normal_equations(device, shape):
    x, labels, y = problem(*shape)
    stage = Readout(ridge=0.5).fit(torch.tensor(x, device=device), torch.tensor(labels))
    np.testing.assert_allclose(stage.weights.cpu(), plain_ridge(x, y, 0.5), atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_zero_is_the_pseudo_inverse_even_when_rank_deficient(device, shape):
    x, labels, y = problem(*shape)
    x[:, 1], x[:, 2], x[3] = x[:, 0], 0, x[4]
    stage = Readout(ridge=0).fit(torch.tensor(x, device=device), torch.tensor(labels))
    np.testing.assert_allclose(stage.weights.cpu(), np.linalg.pinv(x, 1e-12) @ y, atol=1e-9)
    assert stage(torch.tensor(x, device=device)).isfinite().all()


@pytest.mark.parametrize("shape", [(25, 6), (12, 140), (150, 135)])
def test_leave_one_out_equals_leaving_each_row_out(shape):
    x, _, y = problem(*shape)
    ridges = [0.01, 3.0]
    expected = [
        [x[i] @ plain_ridge(np.delete(x, i, 0), np.delete(y, i, 0), ridge) for i in range(9)]
        for ridge in ridges
    ]
    x, y = torch.tensor(x), torch.tensor(y)
    summary = least_squares.summarise(x, y)
    found = least_squares.leave_one_out(x[:9], y[:9], summary, torch.tensor(ridges, dtype=x.dtype))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("ridge", ["auto", 1.0])
def test_confidence_matches_accuracy_on_new_data(ridge):
    x, labels, _ = (torch.tensor(each) for each in problem(5000, 8))
    confidence, predicted = (
        Readout(ridge, bias=True).fit(x[:1000], labels[:1000])(x[1000:]).softmax(1).max(1)
    )
    accuracy = (predicted == labels[1000:]).double().mean()
    assert 0.5 < accuracy < 0.9 and abs(confidence.mean() - accuracy) < 0.03


def test_updates_at_a_tiny_ridge_equal_the_batch_fit_on_wide_ill_scaled_features():
    x, labels, _ = (torch.tensor(each) for each in problem(400, 200))
    x = x * torch.logspace(0, -8, 200, dtype=x.dtype)
    chunked = Readout(1e-10).fit(x[:150], labels[:150]).partial_fit(x[150:], labels[150:])
    torch.testing.assert_close(chunked.scores(x), Readout(1e-10).fit(x, labels).scores(x))


def test_the_chosen_ridge_beats_none_with_as_many_rows_as_features():
    x, labels, _ = (torch.tensor(each) for each in problem(1200, 200))
    auto, none = (
        (Readout(ridge).fit(x[:200], labels[:200])(x[200:]).argmax(1) == labels[200:])
        .double()
        .mean()
        for ridge in ("auto", 0)
    )
    assert auto > 0.95 and none < 0.7


def test_the_bias_is_not_shrunk():
    x, labels, y = problem(90, 5)
    centred = x - x.mean(0)
    stage = Readout(ridge=2.0, bias=True).fit(torch.tensor(centred), torch.tensor(labels))
    expected = centred @ plain_ridge(centred, y, 2.0) + y.mean(0)
    np.testing.assert_allclose(stage.scores(torch.tensor(centred)), expected, atol=2e-3)


@given(st.sampled_from(SHAPES), st.lists(st.integers(1, 9), min_size=1, max_size=3, unique=True))
def test_fitting_in_chunks_equals_fitting_whole(shape, cuts):
    x, labels, _ = (torch.tensor(each) for each in problem(*shape))
    chunked = Readout(ridge=0.3)
    for rows in torch.arange(len(x)).tensor_split(sorted(cuts)):
        chunked.partial_fit(x[rows], labels[rows])
    torch.testing.assert_close(
        chunked(x), Readout(ridge=0.3).fit(x, labels)(x), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_extra_columns_give_what_a_refit_would(device, shape):
    x, _, y = problem(*shape)
    new = problem(7, shape[1], seed=1)[0]
    extra, extra_new = (np.random.default_rng(2).standard_normal((4, n, 3)) for n in (len(x), 7))
    expected = [
        np.c_[new, more_new] @ plain_ridge(np.c_[x, more], y, 0.2)
        for more, more_new in zip(extra, extra_new, strict=True)
    ]
    x, y, new, extra, extra_new = (
        torch.tensor(a, device=device) for a in (x, y, new, extra, extra_new)
    )
    solver = least_squares.ExtendedRidge(x, y, new, least_squares.summarise(x, y), 0.2)
    np.testing.assert_allclose(solver.predict(extra, extra_new).cpu(), expected, atol=1e-8)


def test_a_table_of_many_chunks_is_fitted_and_scored_whole(device):
    x, labels, y = problem(9000, 300)
    table = torch.tensor(x, dtype=torch.float32, device=device)
    stage = Readout(ridge=0.5).fit(table, torch.tensor(labels))
    np.testing.assert_allclose(stage.scores(table).cpu(), x @ plain_ridge(x, y, 0.5), atol=1e-6)


def low_rank(count, width, rank=12):
    """Features that are mixtures of a few, for `count` training rows and 500 new ones."""
    latent, labels, y = problem(count + 500, rank)
    x = latent @ np.random.default_rng(1).standard_normal((rank, width))
    return x[:count], torch.tensor(labels[:count]), y[:count], x[count:]


@pytest.mark.parametrize("shape", [(80, 60), (40, 400), (400, 300), (3000, 30)])
@pytest.mark.parametrize(("ridge", "unit"), [(0, 1), (0, 1e-9), (1e-12, 1), (1e-3, 1e6)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("parts", [1, 4])
def test_float32_rounding_is_not_fitted_as_rank(shape, ridge, unit, dtype, parts):
    x, labels, y, new = low_rank(*shape)
    rounded, rounded_new = (torch.tensor(each * unit).float().to(dtype) for each in (x, new))
    stage = Readout(ridge)
    for rows in torch.arange(len(x)).tensor_split(parts):
        stage.partial_fit(rounded[rows], labels[rows])
    np.testing.assert_allclose(stage.scores(rounded_new), new @ np.linalg.lstsq(x, y)[0], atol=1e-4)


@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float64, torch.float32)])
def test_updates_of_mixed_precision_keep_to_the_coarser(dtypes):
    x, labels, y, new = low_rank(90, 60)
    stage = Readout(0)
    for rows, dtype in zip(np.split(np.arange(90), 3), [*dtypes, torch.float64], strict=True):
        stage.partial_fit(torch.tensor(x[rows], dtype=dtype), labels[rows])
    np.testing.assert_allclose(stage.scores(new), new @ np.linalg.lstsq(x, y)[0], atol=1e-4)


def test_float32_features_in_small_units_are_not_taken_for_rounding():
    x, labels, y = problem(200, 10)
    table = torch.tensor(x * np.logspace(0, -9, 10)).float()
    stage = Readout(0).fit(table, torch.tensor(labels))
    np.testing.assert_allclose(stage.scores(table), x @ np.linalg.lstsq(x, y)[0], atol=1e-4)


def test_extra_columns_that_add_only_rounding_change_nothing():
    x, labels, y, new = low_rank(80, 20)
    table, new_table = (torch.tensor(each).float() for each in (x, new))
    summary = Readout(0).fit(table, labels).summary
    solver = least_squares.ExtendedRidge(table, torch.tensor(y), new_table, summary, 0)
    found = solver.predict(*(each[None, :, :3] * 0.3 for each in (table, new_table)))
    np.testing.assert_allclose(found[0], new @ np.linalg.lstsq(x, y)[0], atol=1e-4)
