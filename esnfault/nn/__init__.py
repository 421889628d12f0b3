"""Torch modules: the stages that models are made of, each usable alone."""

from esnfault.nn.autoencoder import Autoencoder
from esnfault.nn.bispectrum import Bispectrum
from esnfault.nn.fixed_conv import FixedConv
from esnfault.nn.readout import Readout
from esnfault.nn.reservoir import Reservoir
from esnfault.nn.scaling import Standardize

__all__ = ["Autoencoder", "Bispectrum", "FixedConv", "Readout", "Reservoir", "Standardize"]
