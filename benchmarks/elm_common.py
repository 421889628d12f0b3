"""What the SS-ELM paper's experiments share."""

import argparse
import io
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.timing import Timing
from esnfault.files import replacing


def output_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs/elm"), help="folder for the plot")
    return parser.parse_args().out


def cpu_seconds(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, Timing]:
    """Process time after one warm-up. Calls take turns, so that drift falls on all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(repeats + 1):
        for name, call in calls.items():
            start = time.process_time()
            call()
            if turn:
                seconds[name].append(time.process_time() - start)
    return {
        name: Timing(statistics.median(taken), min(taken), max(taken))
        for name, taken in seconds.items()
    }


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")


def new_figure(rows: int, columns: int, height: float, **sharing) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def save_figure(figure: Figure, path: Path) -> None:
    """Write the figure, with the legend of its first axes where that has labelled lines."""
    lines, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        figure.legend(lines, labels, loc="outside lower center", ncols=len(labels))
    rendered = io.BytesIO()
    figure.savefig(rendered, format="png", dpi=80)
    # A palette makes the file small enough to keep in the docs.
    image = Image.open(rendered).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    with replacing(path) as temporary:
        image.save(temporary, format="png")
    print(f"\nPlot: {path}")
