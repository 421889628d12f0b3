"""How long a run will take, from a short trial of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from esnfault.data.datamodule import FaultDataModule
from esnfault.data.dataset import Dataset
from esnfault.devices import clock
from esnfault.models.candidates import ReservoirUpdates
from esnfault.models.fitting import Plan, fit_model
from esnfault.models.search import SearchSettings, search_space
from esnfault.nn.stage import Training

TRIAL_WINDOWS = 512
TRIAL_EPOCHS = 3
TRIAL_SEARCH = SearchSettings("mvo", universes=64, iterations=4)


def estimated_seconds(plan: Plan, data: FaultDataModule, trainer: dict[str, Any]) -> float:
    """A rough figure: trial fits on a few windows, scaled up by windows, epochs and candidates."""
    side = data.split.training_side
    chosen = np.sort(np.random.default_rng(0).permutation(side)[:TRIAL_WINDOWS])
    examples, scale = data.dataset[chosen], len(side) / len(chosen)
    settings = plan.all_settings()
    candidates, plain = plan.search.evaluations(settings), replace(plan, search=SearchSettings())

    def seconds(trial: Plan, **changes: int) -> float:
        return scale * _timed(replace(trial, settings=settings | changes), examples, trainer)

    if plan.is_network():
        first = min(seconds(plain, epochs=1) for _ in range(2))
        epoch = max(seconds(plain, epochs=TRIAL_EPOCHS) - first, 0) / (TRIAL_EPOCHS - 1)
        trial_epochs = plan.search.budget(settings).get("epochs", settings["epochs"])
        return first + epoch * (settings["epochs"] + candidates * trial_epochs)
    fit = seconds(plain)
    if not candidates:
        return fit
    if not ReservoirUpdates.SETTINGS.issuperset(search_space(settings)):
        return fit * (1 + candidates)
    searching = max(seconds(replace(plan, search=TRIAL_SEARCH)) - fit, 0)
    return fit + searching * candidates / TRIAL_SEARCH.evaluations(settings)


def _timed(plan: Plan, examples: Dataset, trainer: dict[str, Any]) -> float:
    validation = torch.arange(len(examples)) % 5 == 4
    started = clock(plan.device)
    fit_model(plan, examples, Training(validation=validation, trainer=trainer, is_aside=True))
    return clock(plan.device) - started
