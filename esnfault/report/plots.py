"""The figures of a run's and a comparison's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from esnfault.experiment.comparison import Record, Row, Table
from esnfault.report.grids import swept_value
from esnfault.report.page import label, new_figure

MOST_NUMBERED_CLASSES = 20
MOST_NAMED_CLASSES = 60
MOST_SIGNATURES = 12
COLOUR = "#2f6db5"


def _style(number: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](number % 10), "marker": "osD^v"[number // 10 % 5]}


def confusion_figure(confusion: Any, classes: Sequence[Any], title: str = "") -> Figure:
    """Counts, shaded by their share of the true class."""
    counts, count = np.asarray(confusion), len(classes)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    names = [label(name) for name in classes]
    side = min(1.9 + 0.34 * count + 0.045 * max(map(len, names)), 11)
    figure = new_figure(side + 0.3, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    if count <= MOST_NAMED_CLASSES:
        axes.set_xticks(range(count), names, rotation=45, ha="right", fontsize=8)
        axes.set_yticks(range(count), names, fontsize=8)
    if count <= MOST_NUMBERED_CLASSES:
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=8
            )
    axes.set(xlabel="Predicted", ylabel="True", title=label(title))
    return figure


def reliability_figure(calibration: Record) -> Figure:
    figure = new_figure(4.2, 3.8)
    axes = figure.subplots()
    axes.plot(
        [0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="Perfect calibration"
    )
    sizes = 15 + 250 * np.array(calibration["windows"]) / sum(calibration["windows"])
    axes.plot(calibration["confidence"], calibration["accuracy"], color=COLOUR, linewidth=1)
    axes.scatter(calibration["confidence"], calibration["accuracy"], sizes, COLOUR, clip_on=False)
    axes.set(xlabel="Stated confidence", ylabel="Share that was right", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left", frameon=False)
    return figure


def answers_figure(curve: Record, counts: Record) -> Figure:
    figure = new_figure(5.5, 3.4)
    axes = figure.subplots()
    axes.step(curve["answers"], curve["wrong"], color=COLOUR, label="The surest guesses first")
    given = counts["right"] + counts["wrong"], counts["wrong"]
    axes.plot(*given, "o", color="black", clip_on=False, label="This model's verdicts")
    axes.set(xlabel="Recordings answered", ylabel="Wrong verdicts", xlim=(0, None))
    axes.set_ylim(-0.05, max(curve["wrong"][-1], counts["wrong"], 1) * 1.1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", frameon=False)
    return figure


def search_figure(search: Record) -> Figure:
    figure = new_figure(5.5, 3)
    axes = figure.subplots()
    errors = 100 * np.array(search["progress"]["best"])
    axes.step(search["progress"]["evaluations"], errors, where="post", color=COLOUR, marker=".")
    axes.set(xlabel="Candidates tried", ylabel="Best validation error (%)")
    axes.ticklabel_format(axis="y", useOffset=False)
    return figure


def learning_figure(histories: dict[str, list[Record]]) -> Figure:
    figure = new_figure(10, 3.4)
    losses, accuracies = figure.subplots(1, 2)
    for number, (name, history) in enumerate(histories.items()):
        style = _style(number) | {"markersize": 2}
        epochs = range(1, len(history) + 1)
        train, val, accuracy = (
            np.array([epoch[key] for epoch in history], float)
            for key in ("train_loss", "val_loss", "val_accuracy")
        )
        losses.plot(epochs, train, linestyle=":", **style)
        losses.plot(epochs, val, **style)
        accuracies.plot(epochs, 100 * accuracy, label=label(name), **style)
    losses.set(xlabel="Epoch", ylabel="Loss (dotted: training)")
    accuracies.set(xlabel="Epoch", ylabel="Validation accuracy (%)")
    for axes in (losses, accuracies):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def signature_figure(signatures: Record) -> Figure:
    faults = list(signatures["faults"].items())[:MOST_SIGNATURES]
    columns = min(len(faults), 3)
    rows = -(-len(faults) // columns)
    figure = new_figure(3.4 * columns + 0.4, 1.7 * rows + 0.6)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).flatten()
    for axes, (name, fault) in zip(panels, faults, strict=False):
        axes.axhline(0, color="grey", linewidth=0.6)
        axes.plot(signatures["frequencies"], fault["difference_db"], color=COLOUR, linewidth=1)
        for band in fault["bands"]:
            axes.axvspan(band["low"], band["high"], color="#dd9a12", alpha=0.3, linewidth=0)
        axes.set_title(label(name), fontsize=10)
    for axes in panels[len(faults) :]:
        axes.remove()
    figure.supxlabel(f"Frequency ({signatures['unit']})", fontsize=10)
    figure.supylabel("dB above healthy", fontsize=10)
    return figure


def cost_figure(rows: Sequence[Row]) -> Figure:
    figure = new_figure(7.5, 4)
    axes = figure.subplots()
    for number, row in enumerate(rows):
        seconds = [run["fit_seconds"] + run["predict_seconds"] for run in row.runs]
        accuracies = [100 * run["accuracy"] for run in row.runs]
        axes.scatter(seconds, accuracies, label=label(row.name), **_style(number))
    axes.set(xscale="log", xlabel="Fit and predict (s)", ylabel="Accuracy (%)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def sweep_figure(tables: Sequence[Table]) -> Figure:
    figure = new_figure(7.5, 3.8)
    axes = figure.subplots()
    curves: dict[str, dict[int, Row]] = {}
    for position, table in enumerate(tables):
        for row in table.rows:
            if row.runs:
                curves.setdefault(row.name, {})[position] = row
    for number, (name, points) in enumerate(curves.items()):
        means = [100 * (row.mean("accuracy") or 0) for row in points.values()]
        spreads = [100 * (row.spread or 0) for row in points.values()]
        axes.errorbar(list(points), means, spreads, label=label(name), capsize=2, **_style(number))
    names = [label(swept_value(table)) for table in tables]
    axes.set_xticks(range(len(tables)), names, rotation=20 if max(map(len, names)) > 8 else 0)
    axes.set(xlabel=label(tables[0].place["sweep"]["setting"]), ylabel="Accuracy (%)")
    axes.grid(alpha=0.3)
    if curves:
        figure.legend(loc="outside right upper", frameon=False)
    return figure
