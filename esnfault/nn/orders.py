"""Stages that describe signals by shaft order and by crank angle.

They read each item's `rpm`, `acceleration` and `sample_rate` from the context, which `forward`
takes as keywords. The settings `rpm` and `sample_rate` stand in where the context has none.
"""

from typing import Self

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.alignment import cycle_template, envelope_cycles, mean_cycle
from esnfault.functional.envelopes import band_envelopes, envelope_spectrum
from esnfault.functional.held_out import spread_out
from esnfault.functional.orders import order_count, order_spectrum, revolutions, steadied
from esnfault.functional.segments import by_length
from esnfault.nn.pipeline import Known
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Stage, Training

TEMPLATE_SAMPLE = 32


class _ByShaft(Stage):
    reads_signals = True
    reads_context = ("rpm", "acceleration", "sample_rate")

    def __init__(self, rpm: float | None, sample_rate: float | None) -> None:
        super().__init__()
        self.rpm = None if rpm is None else checks.rpm("rpm", rpm)
        self.sample_rate = (
            None if sample_rate is None else checks.positive("sample_rate", sample_rate)
        )

    def _steady(self, x: Tensor, context: Known) -> tuple[Tensor, Tensor, Tensor]:
        """The signals as at a steady speed, and each one's speed and sample rate."""
        rpm, rate = (self._amount(name, x, context) for name in ("rpm", "sample_rate"))
        return steadied(x, rpm, context.get("acceleration"), rate), rpm, rate

    def _amount(self, name: str, x: Tensor, context: Known) -> Tensor:
        usual = x.new_full(x.shape[:1], getattr(self, name) or torch.nan, dtype=torch.float64)
        given = context.get(name, usual).to(usual)
        values = given.where(given > 0, usual)
        require(
            torch.compiler.is_compiling() or values.isfinite().all(),
            f"{type(self).__name__} needs the {name} of every signal: set it, or give it by name",
        )
        return values


class OrderSpectrum(_ByShaft):
    """(n, channels, time) to (n, channels, orders): `order_spectrum`, also through a run-up."""

    def __init__(
        self,
        rpm: float | None = None,
        sample_rate: float | None = None,
        step: float = 0.25,
        highest: float = 16.0,
    ) -> None:
        super().__init__(rpm, sample_rate)
        order_count(step, highest)
        self.step, self.highest = step, highest

    def forward(self, x: Tensor, lengths: Tensor | None = None, **context: Tensor) -> Tensor:
        return by_length(self._spectra, x, lengths, context)

    def _spectra(self, x: Tensor, context: Known) -> Tensor:
        return order_spectrum(*self._steady(x, context), self.step, self.highest)


class EnvelopeSpectrum(OrderSpectrum):
    """(n, channels, time) to (n, channels, bands, orders): `envelope_spectrum` in six bands."""

    def _spectra(self, x: Tensor, context: Known) -> Tensor:
        return envelope_spectrum(*self._steady(x, context), self.step, self.highest)


class CycleAlignment(_ByShaft):
    """(n, channels, time) to (n, channels x bands, points): envelopes over two revolutions.

    Each cycle is turned to match a template, which `fit` makes of the training signals' cycles,
    and a signal's cycles are then averaged. So it no longer matters where a recording begins.
    """

    template: Tensor

    def __init__(self, rpm: float | None = None, sample_rate: float | None = None) -> None:
        super().__init__(rpm, sample_rate)
        self.register_fitted("template")

    @torch.no_grad()
    def fit(
        self, x: Signals, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        context, folded = (training or Training()).context, []
        for at in spread_out(torch.arange(len(x)), TEMPLATE_SAMPLE).split(1):
            known = {} if context is None else context[at].tensors(self.reads_context)
            folded.append(self._cycles(x[at].padded().to(self.template.device), known))
        self.template = cycle_template(*map(torch.cat, zip(*folded, strict=True)))
        return self

    def forward(self, x: Tensor, lengths: Tensor | None = None, **context: Tensor) -> Tensor:
        self.require_fitted(self.template)
        return by_length(self._mean_cycle, x, lengths, context)

    def _mean_cycle(self, x: Tensor, context: Known) -> Tensor:
        return mean_cycle(*self._cycles(x, context), self.template)

    def _cycles(self, x: Tensor, context: Known) -> tuple[Tensor, Tensor]:
        x, rpm, rate = self._steady(x, context)
        return envelope_cycles(band_envelopes(x), revolutions(x.shape[-1], rpm, rate, x.device))
