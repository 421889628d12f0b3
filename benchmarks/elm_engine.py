"""The SS-ELM paper's engine experiment (Figure 14), on a simulated engine and on si_engine."""

import numpy as np
import torch

from benchmarks.elm_common import new_figure, output_folder, save_figure
from benchmarks.elm_trials import (
    TRIALS,
    Rows,
    Table,
    compare,
    mean_and_spread,
    paper_models,
    random_rows,
    run_trials,
)
from benchmarks.tasks import task_dataset
from esnfault.data.dataset import Dataset
from esnfault.data.loading import load_dataset
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.data.splits import make_split
from esnfault.models.recipes import build_pipeline

TRAIN, TEST = 200, 125
# Enough that one recording of each condition, held out, supplies the test vectors.
SIMULATED_CYCLES = 12


def band_energies(dataset: Dataset, without: list[str]) -> Table:
    """Nothing ahead of the readout learns, so the features serve every split."""
    front = build_pipeline("ss_elm", {"without": without}).part(None, -1)
    return Table(front.transform(dataset.signals), torch.from_numpy(dataset.labels))


def draw(dataset: Dataset, method: str, seed: int) -> Rows:
    """The paper's numbers of vectors: from anywhere, or from the two sides of a split."""
    if method == "random":
        return random_rows(len(dataset), TRAIN, TEST, seed)
    split = make_split(dataset, SplitSettings(method, seed=seed))
    choose = np.random.default_rng(seed).choice
    return choose(split.training_side, TRAIN, replace=False), choose(
        split.test, TEST, replace=False
    )


def main() -> None:
    folder = output_folder(__doc__)
    measured = task_dataset("engine-later")
    simulated = load_dataset(DataSettings(engine="three_cylinder", cycles=SIMULATED_CYCLES))
    experiments = (
        ("Simulated", simulated, {"random": "random (leaky)", "recording": "new recordings"}),
        ("si_engine", measured, {"random": "random (leaky)", "condition": "a new speed"}),
    )
    figure, axes = new_figure(4, 2, height=8, sharey="row")
    pairs = iter(axes)
    for source, dataset, methods in experiments:
        table, undenoised = band_energies(dataset, []), band_energies(dataset, ["mspca"])
        models = paper_models(table)
        for method, name in methods.items():
            splits = [draw(dataset, method, seed) for seed in range(TRIALS)]
            compare(f"{source}, {name}", models, table, splits, next(pairs))
            ablated = run_trials(models["SS-ELM"], undenoised, splits)[1]
            print(f"\nSS-ELM without MSPCA: {mean_and_spread(ablated)}% on the test vectors")
    save_figure(figure, folder / "elm_engine.png")


if __name__ == "__main__":
    main()
