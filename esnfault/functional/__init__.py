"""Stateless maths on tensors."""

from esnfault.functional.alignment import align_cycles
from esnfault.functional.bispectra import bispectrum
from esnfault.functional.envelopes import band_envelopes, envelope_spectrum
from esnfault.functional.orders import order_spectrum, order_track

__all__ = [
    "align_cycles",
    "band_envelopes",
    "bispectrum",
    "envelope_spectrum",
    "order_spectrum",
    "order_track",
]
