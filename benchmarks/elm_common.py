"""What the SS-ELM paper's experiments share."""

import argparse
import io
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.timing import Timing, markdown_table, take_turns
from esnfault.files import replacing


def output_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs/elm"), help="folder for the plot")
    return parser.parse_args().out


def cpu_seconds(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, Timing]:
    """The process time of each call, after one warm-up."""
    timings = take_turns(list(calls.values()), repeats, clock=time.process_time)
    return dict(zip(calls, timings, strict=True))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(markdown_table(header, rows))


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
