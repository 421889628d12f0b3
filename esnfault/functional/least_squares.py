"""Ridge regression in float64, through one decomposition that serves every ridge."""

from typing import NamedTuple

import torch
from torch import Tensor

from esnfault.functional.chunking import MAX_EIGENPROBLEMS, in_chunks

ROWS_PER_CHUNK = 2048
COLUMNS_PER_BLOCK = 128
# Up to this width an SVD costs no more than the Gram matrix's eigenvectors, and is more exact.
SVD_WIDTH = 128
# Candidates for the ridge, as multiples of the mean eigenvalue of X'X.
RIDGE_GRID = torch.logspace(-7, 3, 31, dtype=torch.float64)
# Computing a feature leaves it with the error of about this many roundings.
ROUNDINGS = 16


class Summary(NamedTuple):
    """All that least squares needs of X = U S V' and Y, in at most min(rows, columns) rows.

    Regression on (`rows`, `targets`) equals that on (X, Y), also with more data stacked below.
    """

    rows: Tensor  # S V', (rank, features)
    targets: Tensor  # U'Y, (rank, outputs)

    @property
    def eigenvalues(self) -> Tensor:
        return self.rows.square().sum(1)

    def weights(self, ridge: float) -> Tensor:
        """(features, outputs). A ridge of 0 gives the pseudo-inverse solution."""
        return self.rows.T @ (self.targets / (self.eigenvalues + ridge)[:, None])

    def above_rounding(self, dtype: torch.dtype, count: int) -> Summary:
        """Without the directions that hold only the rounding of `count` rows of features.

        With little ridge, the weights would be fitted to that noise. Each direction is measured
        against the columns that make it up, so that a feature in a small unit is kept.
        """
        squares, eigenvalues = self.rows.square(), self.eigenvalues
        # The largest singular value of a matrix of noise, over the norm of one of its columns.
        reach = 1 + (squares.shape[1] / count) ** 0.5
        noise = (reach * _relative_error(dtype)) ** 2 * (squares @ squares.sum(0)) / eigenvalues
        kept = eigenvalues > noise
        return Summary(self.rows[kept], self.targets[kept])


def _relative_error(dtype: torch.dtype) -> float:
    """Half-precision features are taken to be computed in float32, and rounded once."""
    computed = torch.promote_types(dtype, torch.float32)
    return max(torch.finfo(dtype).eps, ROUNDINGS * torch.finfo(computed).eps)


def true_precision(x: Tensor) -> torch.dtype:
    """The type of `x`, or float32 for float64 values that were once rounded to it."""
    is_widened = x.dtype == torch.float64 and all(
        torch.equal(chunk.float().double(), chunk) for chunk in x.split(ROWS_PER_CHUNK)
    )
    return torch.float32 if is_widened else x.dtype


def _lower_gram(x: Tensor) -> Tensor:
    """X'X on and below the diagonal, which is all that `eigh` reads, at half the cost."""
    width = x.shape[1]
    gram = x.new_zeros(width, width, dtype=torch.float64)
    for chunk in x.split(ROWS_PER_CHUNK):
        chunk = chunk.double()
        for start in range(0, width, COLUMNS_PER_BLOCK):
            end = start + COLUMNS_PER_BLOCK
            gram[start:end, :end].addmm_(chunk[:, start:end].T, chunk[:, :end])
    return gram


def summarise(x: Tensor, y: Tensor, exact: bool = False) -> Summary:
    """Decompose (n, features) `x` with (n, outputs) `y`. Directions lost in rounding are dropped.

    `exact` avoids squaring the condition number, which matters with little or no ridge.
    """
    y = y.double()
    tolerance = torch.finfo(torch.float64).eps * max(x.shape)
    if exact or x.shape[1] <= SVD_WIDTH:
        left, singular, right = torch.linalg.svd(x.double(), full_matrices=False)
        kept = singular > tolerance * singular[0]
        return Summary((singular[:, None] * right)[kept], (left.T @ y)[kept])
    is_wide = len(x) < x.shape[1]
    values, vectors = torch.linalg.eigh(_lower_gram(x.T if is_wide else x))
    kept = values > tolerance * values[-1]
    basis, singular = vectors.T[kept], values[kept].sqrt()[:, None]
    if is_wide:
        return Summary(basis @ x.double(), basis @ y)
    pairs = zip(x.split(ROWS_PER_CHUNK), y.split(ROWS_PER_CHUNK), strict=True)
    moments = torch.stack([rows.double().T @ targets for rows, targets in pairs]).sum(0)
    return Summary(singular * basis, basis @ moments / singular)


def leave_one_out(x: Tensor, y: Tensor, summary: Summary, ridges: Tensor) -> Tensor:
    """(ridges, n, outputs): each of these rows predicted from all the other summarised rows."""
    eigenvalues = summary.eigenvalues[:, None]
    gains = 1 / (eigenvalues + ridges)
    coefficients = (gains[:, :, None] * summary.targets[:, None]).flatten(1)
    projected = x.double() @ summary.rows.T
    residuals = (projected @ coefficients).unflatten(1, (len(ridges), -1)).sub_(y[:, None])
    leverages = projected.square_() @ (gains / eigenvalues)
    return residuals.div_(1 - leverages[..., None]).add_(y[:, None]).transpose(0, 1)


def choose_ridge(x: Tensor, y: Tensor, summary: Summary) -> tuple[float, Tensor]:
    """The ridge with the least leave-one-out error on these rows, and its predictions of them.

    It scales with the square of `x`'s unit.
    """
    ridges = RIDGE_GRID.to(x.device) * summary.eigenvalues.sum() / x.shape[1]
    predictions = leave_one_out(x, y, summary, ridges)
    best = (predictions - y).square_().sum((1, 2)).argmin()
    return float(ridges[best]), predictions[best]


def residual_variance(summary: Summary, ridge: float, count: int, target_energy: float) -> Tensor:
    """The expected squared error on a new row, by generalised cross-validation.

    `count` is the number of rows summarised and `target_energy` the sum of squares of Y. The
    result is NaN or infinite where the fit has no degrees of freedom left.
    """
    unfitted = ridge / (summary.eigenvalues + ridge)
    energies = summary.targets.square().sum(1)
    outside = (target_energy - energies.sum()).clamp_min(0) * (count > len(energies))
    freedom = count - len(energies) + unfitted.sum()
    return count * (outside + (unfitted.square() * energies).sum()) / freedom.square()


class ExtendedRidge:
    """Predictions of ridge regression on [fixed, extra] for many choices of a few extra columns.

    The fixed block is decomposed once. Each choice then costs one thin product and a solve the
    size of its columns (the Schur complement), and gives what a full refit would.
    """

    def __init__(self, x: Tensor, y: Tensor, x_new: Tensor, summary: Summary, ridge: float) -> None:
        eigenvalues = summary.eigenvalues
        self.ridge = ridge
        self.left = (summary.rows / eigenvalues[:, None]) @ x.double().T
        self.kept = eigenvalues / (eigenvalues + ridge)
        self.to_new = (x_new.double() @ summary.rows.T) / (eigenvalues + ridge)
        self.residuals = y.double() - self.left.T @ (self.kept[:, None] * summary.targets)
        self.baseline = self.to_new @ summary.targets

    def predict(self, extra: Tensor, extra_new: Tensor) -> Tensor:
        """(choices, n, columns) and (choices, new, columns) to (choices, new, outputs)."""
        return in_chunks(self._predict, MAX_EIGENPROBLEMS, extra, extra_new)

    def _predict(self, extra: Tensor, extra_new: Tensor) -> Tensor:
        extra_rows = extra.double().mT.contiguous()
        projected = extra_rows @ self.left.T
        gram = extra_rows @ extra_rows.mT
        complement = gram - (projected * self.kept) @ projected.mT
        complement.diagonal(dim1=1, dim2=2).add_(self.ridge)
        # What the fixed block leaves of a column may be its rounding alone, or that of `gram`.
        share = max(_relative_error(extra.dtype) ** 2, _relative_error(gram.dtype))
        noise = share * gram.diagonal(dim1=1, dim2=2).amax(1)
        weights = torch.linalg.pinv(complement, atol=noise, hermitian=True) @ (
            extra_rows @ self.residuals
        )
        unexplained = extra_new.double() - (projected @ self.to_new.T).mT
        return self.baseline + unexplained @ weights
