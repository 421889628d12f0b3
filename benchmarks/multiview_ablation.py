"""What each part of multiview_esn adds, on validation data that is in no task's test set."""

import numpy as np
import torch

from benchmarks.tasks import divide, load_task, task_dataset
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.multiview import VIEWS, MultiView
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain

Fold = tuple[Dataset, Dataset]
EVERY_VIEW = list(range(len(VIEWS)))
# For each row of the table: MultiView's settings, the views to keep and the readout's settings.
VARIANTS = {
    "the default": ({}, EVERY_VIEW, {}),
    **{
        f"without `{view}`": ({}, [other for other in EVERY_VIEW if other != place], {})
        for place, view in enumerate(VIEWS)
    },
    **{f"`{view}` alone": ({}, [place], {}) for place, view in enumerate(VIEWS)},
    "one kernel on all views": ({}, None, {}),
    "`caution=0`": ({}, EVERY_VIEW, {"caution": 0}),
    "no damping, `knee=1000`": ({"knee": 1000}, EVERY_VIEW, {}),
    "no memory, `spectral_radius=0 leak_rate=1`": (
        {"spectral_radius": 0, "leak_rate": 1},
        EVERY_VIEW,
        {},
    ),
}


def each_condition(data: Dataset) -> list[Fold]:
    conditions = data.context.condition
    return [(data[conditions != each], data[conditions == each]) for each in np.unique(conditions)]


def first_five(fold: Fold) -> Fold:
    train, validation = fold
    labels = train.labels
    rows = [np.flatnonzero(labels == label)[:5] for label in np.unique(labels)]
    return train[np.concatenate(rows)], validation


def validation_folds() -> dict[str, list[Fold]]:
    forda = load_task("forda")[0]
    is_early = np.arange(len(forda)) < len(forda) // 2
    # The two engine tasks share their recordings, so both test sets are taken out.
    engine = divide(task_dataset("engine-later"), name="time")[0]
    engine = engine[engine.context.condition != "2500"]
    later = divide(engine, name="time")
    noisy = each_condition(load_task("bearing-noisy")[0])
    return {
        "FordA": [(forda[is_early], forda[~is_early])],
        "engine, later": [later],
        "engine, new speed": each_condition(engine),
        "bearing, new speed": each_condition(load_task("bearing-new-speed")[0]),
        "bearing, noisy": noisy,
        "5 a class": [first_five(fold) for fold in (later, *noisy)],
        "simulated": [divide(load_dataset(DataSettings(cycles=8)), name="recording")],
    }


def accuracies(train: Dataset, validation: Dataset) -> list[float]:
    """One for each variant. Those with the same front share its output."""
    described, found = {}, []
    for front_settings, views, readout_settings in VARIANTS.values():
        if (key := str(front_settings)) not in described:
            front = Pipeline([Gain(), MultiView(**front_settings)])
            seen = front.fit_transform(train.signals, train.labels)
            described[key] = seen, front.transform(validation.signals)
        seen, unseen = (x.flatten(1) if views is None else x[:, views] for x in described[key])
        logits = KernelReadout(**readout_settings).fit(seen, torch.from_numpy(train.labels))(unseen)
        found.append(100 * float((logits.argmax(1).numpy() == validation.labels).mean()))
    return found


@torch.no_grad()
def main() -> None:
    columns = {
        name: np.mean([accuracies(*fold) for fold in folds], 0)
        for name, folds in validation_folds().items()
    }
    columns["mean"] = np.mean(list(columns.values()), 0)
    print("| variant |", " | ".join(columns), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for variant, row in zip(VARIANTS, zip(*columns.values(), strict=True), strict=True):
        print(f"| {variant} |", " | ".join(f"{value:.1f}" for value in row), "|")


if __name__ == "__main__":
    main()
