"""How time and memory grow with the number of cycles and with their length."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.suite.rows import Point, Row
from esnfault.files import replacing

AXES = {"cycles": "samples", "samples": "cycles"}  # what varies, and what stays at its smallest
PEAK = "peak memory"


def _values(rows: Sequence[Row]) -> Iterator[tuple[str, Point, float]]:
    """Each plotted value, with the title of its column of panels."""
    for row in rows:
        if row.point and row.ours:
            yield f"{row.point.task}, s", row.point, row.ours.median
            if row.peak_mb:
                yield f"{PEAK} of {row.point.task}, MB", row.point, row.peak_mb


def _curve(points: dict[Point, float], varied: str) -> tuple[list[int], list[float]]:
    smallest = min(getattr(point, AXES[varied]) for point in points)
    kept = [point for point in points if getattr(point, AXES[varied]) == smallest]
    kept.sort(key=lambda point: getattr(point, varied))
    return [getattr(point, varied) for point in kept], [points[point] for point in kept]


def draw(rows: Sequence[Row], path: Path, quick: bool) -> None:
    """Write the plot, if any row has a place in one."""
    panels: dict[str, dict[str, dict[Point, float]]] = {}
    for title, point, value in _values(rows):
        panels.setdefault(title, {}).setdefault(point.subject, {})[point] = value
    if not panels:
        return
    subjects = list(dict.fromkeys(row.point.subject for row in rows if row.point))
    figure = Figure(figsize=(3.2 * len(panels), 7.5), layout="constrained")
    grid, legend = figure.subplots(len(AXES), len(panels), squeeze=False), {}
    for column, (title, curves) in zip(grid.T, panels.items(), strict=True):
        for axes, varied in zip(column, AXES, strict=True):
            ticks: set[int] = set()
            for subject, points in curves.items():
                sizes, values = _curve(points, varied)
                colour = colormaps["tab20"](subjects.index(subject) % 20)
                (legend[subject],) = axes.loglog(sizes, values, "o-", color=colour, markersize=3)
                ticks.update(sizes)
            axes.set(title=title, xlabel=varied)
            axes.set_xticks(sorted(ticks), map(str, sorted(ticks)))
            axes.xaxis.set_minor_locator(NullLocator())
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=6)
    figure.suptitle(path.stem + " (quick: tiny sizes)" * quick)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=80)
