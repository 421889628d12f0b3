"""Torch modules: the stages that models are made of, each usable alone."""

from esnfault.nn.autoencoder import Autoencoder
from esnfault.nn.bispectrum import Bispectrum
from esnfault.nn.committee import Committee
from esnfault.nn.context import Context
from esnfault.nn.fixed_conv import FixedConv
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.machine_views import MachineViews
from esnfault.nn.mspca import MSPCA
from esnfault.nn.multiview import MultiView
from esnfault.nn.orders import CycleAlignment, EnvelopeSpectrum, OrderSpectrum
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.random_layer import RandomLayer
from esnfault.nn.readout import Readout
from esnfault.nn.reservoir import Reservoir
from esnfault.nn.scaling import Gain, Standardize
from esnfault.nn.stage import Stage, Training
from esnfault.nn.wavelet_energies import WaveletEnergies

__all__ = [
    "MSPCA",
    "Autoencoder",
    "Bispectrum",
    "Committee",
    "Context",
    "CycleAlignment",
    "EnvelopeSpectrum",
    "FixedConv",
    "Gain",
    "KernelReadout",
    "MachineViews",
    "MultiView",
    "OrderSpectrum",
    "Pipeline",
    "RandomLayer",
    "Readout",
    "Reservoir",
    "Stage",
    "Standardize",
    "Training",
    "WaveletEnergies",
]
