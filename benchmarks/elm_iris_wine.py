"""ELM against SS-ELM on Iris and Wine: the SS-ELM paper's Table 1 and Figures 7 and 8."""

from sklearn.datasets import load_iris, load_wine

from benchmarks.elm_common import new_figure, output_folder, save_figure
from benchmarks.elm_trials import TRIALS, Model, Table, compare, paper_models, seventy_thirty


def main() -> None:
    folder = output_folder(__doc__)
    figure, axes = new_figure(2, 2, height=5.5, sharey="row")
    for (name, loader), row in zip(
        {"Iris": load_iris, "Wine": load_wine}.items(), axes, strict=True
    ):
        table = Table.from_sklearn(loader)
        models = paper_models(table) | {"SS-ELM with a bias": Model("ss_elm", {"bias": True})}
        compare(name, models, table, [seventy_thirty(table, seed) for seed in range(TRIALS)], row)
    save_figure(figure, folder / "elm_iris_wine.png")


if __name__ == "__main__":
    main()
