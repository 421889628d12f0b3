"""What a model's last stage makes of training recordings that it has not learnt from."""

import torch
from torch import Tensor

from esnfault.functional.calibration import balanced_order
from esnfault.nn.context import Context
from esnfault.nn.stage import Stage
from esnfault.nn.trials import HeldOut, Origins, has_origins

# Each fold fits the stage again, on at most this many windows.
MOST_WINDOWS = 512
UNLEARNT = -1e4


def held_out_predictions(
    head: Stage, x: Tensor, labels: Tensor, context: Context
) -> HeldOut | None:
    """None if nothing tells the recordings apart, or if the stage is too slow to fit again."""
    if not (has_origins(context) and hasattr(head, "partial_fit")):
        return None
    if found := getattr(head, "held_out", None):
        return found
    sample = balanced_order(labels, head.generator(0))[:MOST_WINDOWS].sort().values
    x, origins = x[sample], Origins.of(context, labels).part(sample)
    parts = [(sample[:0], sample[:0], torch.empty(0, int(labels.max()) + 1))]
    for held, levels in origins.trials():
        classes, numbers = origins.labels[~held].unique(return_inverse=True)
        fitted = head.with_settings({}).to(x.device).fit(x[~held], numbers)
        tried = levels >= 0
        logits = torch.full((int(tried.sum()), int(labels.max()) + 1), UNLEARNT)
        logits[:, classes] = fitted(x[tried]).float().cpu()
        parts.append((sample[tried], levels[tried], logits))
    return HeldOut(*map(torch.cat, zip(*parts, strict=True)))
