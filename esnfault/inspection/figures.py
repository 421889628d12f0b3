"""The pictures on an inspection's page."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from esnfault.data.cycles import cycle_rpm
from esnfault.data.labels import healthy_class
from esnfault.functional.bispectra import N_FFT
from esnfault.functional.time_frequency import MAX_VIEW_SAMPLES, four_views, renyi_entropy
from esnfault.inspection.findings import Findings
from esnfault.report.page import label, new_figure

WIDTH = 10.5
DECIBELS_SHOWN = 40
STRETCH_WITHOUT_CYCLES = 2048
SIGNAL_COLOUR, MARK_COLOUR = "#27558c", "#d1495b"


@dataclass(frozen=True)
class Views:
    figure: Figure
    subject: str
    entropies: dict[str, float]


def _scales(recording: Findings) -> tuple[float, str, str]:
    """Samples in a unit of time, and the titles of a time axis and a frequency axis."""
    if recording.sample_rate:
        return recording.sample_rate, "time [s]", "frequency [Hz]"
    return 1, "sample", "frequency [cycles a sample]"


def _draw_signal(axes: Axes, recording: Findings, channel: int, part: slice = slice(None)) -> None:
    assert recording.excerpt
    rate, time_title, _ = _scales(recording)
    values = recording.excerpt.samples[channel]
    times = (recording.excerpt.start + np.arange(len(values)))[part] / rate
    axes.plot(times, values[part], color=SIGNAL_COLOUR, linewidth=0.5, rasterized=True)
    axes.set(xlabel=time_title, ylabel=label(recording.units[channel] or ""), xmargin=0)


def signal_figure(examples: Sequence[Findings]) -> Figure:
    """Each channel of a lone recording, or the first channel of each example."""
    assert examples[0].excerpt
    count = len(examples[0].excerpt.samples) if len(examples) == 1 else 1
    rows = [(each, channel) for each in examples for channel in range(count)]
    figure = new_figure(WIDTH, 0.6 + 1.45 * len(rows))
    column = figure.subplots(len(rows), squeeze=False)[:, 0]
    for axes, (each, channel) in zip(column, rows, strict=True):
        _draw_signal(axes, each, channel)
        names = (each.entry.label, each.name, f"channel {each.channels[channel]}")
        axes.set_title("  ·  ".join(map(label, filter(None, names))), loc="left", fontsize=10)
        if each.cycles:
            marks = each.cycles.marks / _scales(each)[0]
            for mark in marks[marks <= axes.get_xlim()[1]]:
                axes.axvline(mark, color=MARK_COLOUR, linewidth=1.2)
        if axes is not column[-1] and len({_scales(other)[1] for other in examples}) == 1:
            axes.set_xlabel("")
    return figure


def speed_figure(recording: Findings, strokes: int) -> Figure | None:
    """Each cycle's speed, or its length where the rate is unknown, unless all are equal."""
    if not recording.cycles or np.ptp(np.diff(recording.cycles.marks)) < 1e-6:
        return None
    marks, (rate, time_title, _) = recording.cycles.marks, _scales(recording)
    values, title = np.diff(marks), "cycle [samples]"
    if recording.sample_rate:
        values, title = cycle_rpm(marks, rate, strokes), "speed [r/min]"
    figure = new_figure(WIDTH, 2.2)
    axes = figure.subplots()
    axes.stairs(values, marks / rate, baseline=None, color=MARK_COLOUR)
    axes.set(xlabel=time_title, ylabel=title, ylim=(0.97 * values.min(), 1.03 * values.max()))
    return figure


def _stretch(recording: Findings) -> tuple[slice, str]:
    """The part of the excerpt that the views show, and what it is."""
    assert recording.excerpt
    if recording.cycles:
        start, end = (round(mark) - recording.excerpt.start for mark in recording.cycles.marks[:2])
        if end - start > MAX_VIEW_SAMPLES:
            return slice(start, start + MAX_VIEW_SAMPLES), "The start of the first cycle"
        if end - start >= N_FFT:
            return slice(start, end), "The first cycle"
    return slice(STRETCH_WITHOUT_CYCLES), "The start"


def views_figure(examples: Sequence[Findings]) -> Views | None:
    """The deep ESN paper's Figure 6, of the healthy example if there is one."""
    healthy = healthy_class([each.entry.label for each in examples])
    for each in sorted(examples, key=lambda each: each.entry.label != healthy):
        assert each.excerpt
        part, what = _stretch(each)
        values = each.excerpt.samples[0, part]
        if len(values) >= N_FFT and values.min() < values.max():
            planes = four_views(torch.from_numpy(values))
            entropies = {name: float(renyi_entropy(plane)) for name, plane in planes.items()}
            subject = f"{what} of {each.name}, channel {each.channels[0]}: {len(values):,} samples"
            return Views(_draw_views(each, part, planes, entropies), subject, entropies)
    return None


def _draw_views(
    recording: Findings, part: slice, planes: dict[str, torch.Tensor], entropies: dict[str, float]
) -> Figure:
    rate, time_title, frequency_title = _scales(recording)
    figure = new_figure(WIDTH, 9.5)
    signal, *panels, bars = figure.subplots(3, 2).flat
    _draw_signal(signal, recording, 0, part)
    signal.set_title("(a) Signal")
    for letter, axes, (name, plane) in zip("bcde", panels, planes.items(), strict=True):
        extent, across = (*signal.get_xlim(), 0, rate / 2), time_title
        if name == "Bispectrum":
            plane = plane[N_FFT // 2 :, N_FFT // 2 :]
            extent, across = (0, rate / 2, 0, rate / 2), frequency_title
        decibels = (10 * (plane / plane.max()).log10()).nan_to_num(-DECIBELS_SHOWN)
        image = axes.imshow(
            decibels.clamp_min(-DECIBELS_SHOWN).numpy(),
            origin="lower",
            aspect="auto",
            extent=extent,
        )
        image.set_clim(-DECIBELS_SHOWN, 0)
        figure.colorbar(image, label="dB")
        axes.set(title=f"({letter}) {name}", xlabel=across, ylabel=frequency_title)
    bars.bar_label(
        bars.bar(list(entropies), list(entropies.values()), color=SIGNAL_COLOUR), fmt="%.2f"
    )
    bars.set(title="(f) Rényi entropy", ylabel="bits", ylim=(0, 2 * np.log2(N_FFT) + 1))
    return figure
