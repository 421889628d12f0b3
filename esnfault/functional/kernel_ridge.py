"""Kernel ridge regression on landmarks, for several views at once: (views, n, ...) tensors."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from esnfault.functional.least_squares import ROWS_PER_CHUNK

# How far above the data's plane the sphere's centre sits, in units of the data's radius.
HEIGHT = 4.0
# Added to the landmarks' kernel, so that copies among them do no harm.
JITTER = 1e-4


def on_sphere(x: Tensor) -> Tensor:
    """Project centred features of mean square length 1 onto a unit sphere, one dimension up.

    Distances among ordinary points keep their proportions, but far points are drawn in. So the
    kernel never vanishes, and a class that lies far from the rest can still be learnt.
    """
    return F.normalize(F.pad(x, (0, 1), value=HEIGHT), dim=-1)


def distances(points: Tensor, landmarks: Tensor) -> Tensor:
    """(views, n, landmarks) squared distances on the sphere, in about the units of the plane."""
    unit = 2 * (1 + HEIGHT**2)
    return torch.baddbmm(points.new_full((), unit), points, landmarks.mT, alpha=-unit)


def gaussian(squared_distances: Tensor, gamma: float) -> Tensor:
    # Unlike `exp`, `exp2` starts no threads for one window's few values.
    return (squared_distances * (-gamma / math.log(2))).exp2_()


class Basis:
    """Nystrom features, whose dot products are the kernel wherever one point is a landmark.

    The factor is triangular, so appending landmarks only appends features.
    """

    def __init__(self, landmarks: Tensor, gamma: float) -> None:
        self.landmarks, self.gamma = landmarks, gamma
        exact = F.normalize(landmarks.double(), dim=-1)
        kernel = gaussian(distances(exact, exact), gamma)
        kernel.diagonal(dim1=1, dim2=2).add_(JITTER)
        self.factor = torch.linalg.cholesky(kernel.mT).to(landmarks)

    def features(self, points: Tensor) -> Tensor:
        """(views, n, width) to (views, landmarks, n)."""
        kernel = gaussian(distances(points, self.landmarks), self.gamma)
        return torch.linalg.solve_triangular(self.factor, kernel.mT, upper=False)

    def moments(
        self, points: Tensor, targets: Tensor, *known: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """F F' and F Y for the features F of `points` and the (n, outputs) `targets` Y.

        `known` adds further examples, as pairs of ready features and targets. Of F F', which is
        symmetric, each block is computed once.
        """
        gram = points.new_zeros(self.factor.shape)
        products = gram.new_zeros(*gram.shape[:2], targets.shape[1])
        chunks = map(self.features, points.split(ROWS_PER_CHUNK, 1))
        pairs = zip(chunks, targets.split(ROWS_PER_CHUNK), strict=True) if len(targets) else ()
        half = gram.shape[1] // 2
        for features, wanted in itertools.chain(known, pairs):
            gram[:, :half] += features[:, :half] @ features.mT
            gram[:, half:, half:] += features[:, half:] @ features[:, half:].mT
            products += features @ wanted
        gram[:, half:, :half] = gram[:, :half, half:].mT
        return gram, products

    def coefficients(self, weights: Tensor) -> Tensor:
        """Weights on the features to weights on the kernel, which are cheaper to predict with."""
        return torch.linalg.solve_triangular(self.factor.mT, weights, upper=True).contiguous()


def _ridge_factor(gram: Tensor, ridge: Tensor) -> Tensor:
    shifted = gram.clone()
    diagonal = shifted.diagonal(dim1=1, dim2=2)
    # A ridge below the rounding error of the sums would not keep them positive definite.
    diagonal += ridge.maximum(4 * torch.finfo(gram.dtype).eps * diagonal.sum(1, keepdim=True))
    # The transpose is the same matrix, already in the memory order that LAPACK wants.
    return torch.linalg.cholesky(shifted.mT)


def ridge_weights(gram: Tensor, products: Tensor, ridge: Tensor) -> Tensor:
    """(views, landmarks, outputs), from `Basis.moments` and a (views, 1) ridge."""
    return torch.cholesky_solve(products, _ridge_factor(gram, ridge))


def leave_one_out(
    gram: Tensor, products: Tensor, ridge: Tensor, features: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """`ridge_weights`, and (views, n, outputs) predictions, each made without its own example."""
    factor = _ridge_factor(gram, ridge)
    weights = torch.cholesky_solve(products, factor)
    whitened = torch.linalg.solve_triangular(factor, features, upper=False)
    leverages = whitened.square_().sum(1)[..., None]
    return weights, targets - (targets - features.mT @ weights) / (1 - leverages)
