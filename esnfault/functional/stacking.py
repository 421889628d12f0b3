"""Weights for the members of a committee, from their scores on held-out examples."""

import torch
from torch import Tensor

NEWTON_STEPS = 30
STEP_SIZES = (1.0, 0.5, 0.2, 0.05, 0.01, 0.0)


def stack_weights(
    scores: Tensor, labels: Tensor, counts: Tensor, prior: Tensor, stiffness: float
) -> Tensor:
    """The weights w >= 0 with which (members, n, classes) scores sum to the best logits.

    They minimise sum(counts x cross-entropy) + stiffness |w - prior|^2 / 2, which is convex, by
    Newton's method on the weights that are free to move.
    """
    scores, counts, weights = scores.double(), counts.double(), prior.double().clamp_min(0)
    scores = scores - scores.gather(2, labels.expand(len(scores), -1)[..., None])
    sizes = scores.new_tensor(STEP_SIZES)[:, None]
    for _ in range(NEWTON_STEPS):
        chances = torch.tensordot(weights, scores, 1).softmax(1)
        expected = (scores * chances).sum(2)
        slope = expected @ counts + stiffness * (weights - prior)
        spread = ((scores - expected[..., None]) * (chances * counts[:, None]).sqrt()).flatten(1)
        is_free = (weights > 1e-6) | (slope < 0)
        curvature = spread @ spread.T * (is_free & is_free[:, None])
        curvature.diagonal().add_(stiffness)
        trials = (weights - sizes * torch.linalg.solve(curvature, slope)).clamp_min(0)
        losses = torch.tensordot(trials, scores, 1).logsumexp(2) @ counts
        losses += stiffness / 2 * (trials - prior).square().sum(1)
        weights = trials[losses.argmin()]
        if losses[-1] - losses.min() < 1e-6:
            break
    return weights.to(prior)


def relative_errors(scores: Tensor, labels: Tensor, counts: Tensor, doubt: float) -> Tensor:
    """Each member's errors as a share of a guess's, at most 1.

    Both get `doubt` more errors, so that a few examples without any do not pass for proof.
    """
    errors = (scores.argmax(2) != labels).to(counts) @ counts
    guessed = counts.sum() * (1 - 1 / scores.shape[2])
    return ((errors + doubt) / (guessed + doubt + 1e-9)).clamp_max(1)
