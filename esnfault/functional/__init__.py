"""Stateless maths on tensors."""

from esnfault.functional.bispectra import bispectrum

__all__ = ["bispectrum"]
