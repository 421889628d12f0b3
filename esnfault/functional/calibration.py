"""Turning held-out scores into logits, with every class counting the same."""

import torch
from torch import Tensor

BISECTIONS = 24
LOG_SHARPNESS = (-3.0, 9.0)


def balanced_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """A shuffle that takes the classes in turn, so that every head of it is as even as can be."""
    labels = labels.cpu()
    shuffle = torch.randperm(len(labels), generator=generator)
    grouped, positions = labels[shuffle].sort(stable=True)
    turns = torch.arange(len(labels)) - torch.searchsorted(grouped, grouped)
    return shuffle[positions[turns.argsort(stable=True)]]


def class_shares(labels: Tensor) -> Tensor:
    """A weight for each example. They sum to 1, and to the same for each class that is present."""
    shares = 1 / labels.bincount()[labels]
    return shares / shares.sum()


def fit_sharpness(scores: Tensor, labels: Tensor) -> Tensor:
    """The factor that gives held-out (n, classes) `scores` the least cross-entropy as logits.

    As in Platt's scaling, n examples without an error count for a confidence of (n + 1) / (n + 2),
    not 1, so the factor is finite.
    """
    scores, shares = scores.double(), class_shares(labels).double()
    own = scores.gather(1, labels[:, None])[:, 0]
    wanted = own.lerp(scores.mean(1), 2 / (len(scores) + 2))
    low, high = scores.new_tensor(LOG_SHARPNESS)
    # The loss is convex in the factor, so its slope changes sign once.
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        expected = ((scores * middle.exp()).softmax(1) * scores).sum(1)
        too_sharp = shares @ (expected - wanted) >= 0
        low, high = torch.where(too_sharp, low, middle), torch.where(too_sharp, middle, high)
    return low.exp()
