"""Torch modules: the stages that models are made of, each usable alone."""

from esnfault.nn.autoencoder import Autoencoder
from esnfault.nn.bispectrum import Bispectrum
from esnfault.nn.fixed_conv import FixedConv
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.mspca import MSPCA
from esnfault.nn.multiview import MultiView
from esnfault.nn.random_layer import RandomLayer
from esnfault.nn.readout import Readout
from esnfault.nn.reservoir import Reservoir
from esnfault.nn.scaling import Standardize
from esnfault.nn.wavelet_energies import WaveletEnergies

__all__ = [
    "MSPCA",
    "Autoencoder",
    "Bispectrum",
    "FixedConv",
    "KernelReadout",
    "MultiView",
    "RandomLayer",
    "Readout",
    "Reservoir",
    "Standardize",
    "WaveletEnergies",
]
