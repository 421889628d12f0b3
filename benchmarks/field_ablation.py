"""What each machine view adds, on the field tasks' data with two values left out at once."""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.field import FIELD_TASKS
from benchmarks.tasks import divide, measured
from benchmarks.timing import markdown_table
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings
from esnfault.nn import Committee, Gain, MachineViews, Pipeline, Training
from esnfault.nn.machine_views import MACHINE_VIEWS
from esnfault.nn.multiview import VIEWS

Fold = tuple[Dataset, Dataset]
# `floor` also tells how strange a window is, so it cannot be left out.
OPTIONAL = MACHINE_VIEWS[1:]
# For each row of the table, the views that are blanked; None for the kernel on the plain views.
VARIANTS = {
    "the default": (),
    "the kernel alone": None,
    "`floor` and the plain views alone": OPTIONAL,
    **{f"without `{view}`": (view,) for view in OPTIONAL},
}
NOTES = "Each cell is the share of right windows in %, and their mean cross-entropy."


def columns() -> Iterator[tuple[str, list[Fold]]]:
    for task, (folder, column) in FIELD_TASKS.items():
        data = load_dataset(DataSettings("files", str(measured(folder)), seconds=1))
        values = getattr(
            data.context, {"group": "machine", "rpm": "nominal_rpm"}.get(column, column)
        )
        names = np.unique(values)
        masks = (np.isin(values, names.take([at, at + 2], mode="wrap")) for at in range(len(names)))
        yield task, [(data[~mask], data[mask]) for mask in {m.tobytes(): m for m in masks}.values()]
    data = load_dataset(DataSettings(seconds=1, seed=1))
    yield "simulated", [divide(data, name="recording")]
    is_middle = np.abs(data.context.rpm - 1600) < 100
    yield "simulated, new speed", [(data[~is_middle], data[is_middle])]


def results(train: Dataset, test: Dataset) -> list[tuple[float, float]]:
    """For each variant, the accuracy and the cross-entropy."""
    front, training = Pipeline([Gain(), MachineViews()]), Training(train.context)
    labels, wanted = torch.from_numpy(train.labels), torch.from_numpy(test.labels)
    sides = (
        front.fit_transform(train.signals, labels, training),
        front.logits(test.signals, test.context),
    )
    found, by_views = [], {}
    for blanked in VARIANTS.values():
        kept = torch.tensor([view not in (blanked or ()) for view in (*VIEWS, *MACHINE_VIEWS)])
        seen, unseen = (x[:, : len(VIEWS)] if blanked is None else x * kept[:, None] for x in sides)
        # Blanking a view that this data does not have changes nothing.
        if (key := tuple(seen.any(2).any(0).tolist())) not in by_views:
            head = Pipeline([Committee()]).fit(seen, labels, training)
            by_views[key] = head.logits(unseen, test.context)
        logits = by_views[key]
        loss = torch.nn.functional.cross_entropy(logits, wanted)
        found.append((100 * float((logits.argmax(1) == wanted).double().mean()), float(loss)))
    return found


@torch.no_grad()
def main() -> None:
    table = {name: np.mean([results(*fold) for fold in folds], 0) for name, folds in columns()}
    table["mean"] = np.mean(list(table.values()), 0)
    rows = [
        [variant, *(f"{right:.1f} / {loss:.2f}" for right, loss in row)]
        for variant, row in zip(VARIANTS, zip(*table.values(), strict=True), strict=True)
    ]
    print(f"{markdown_table(['variant', *table], rows)}\n\n{NOTES}")


if __name__ == "__main__":
    main()
