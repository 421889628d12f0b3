"""Simulated diesel engine vibration. docs/simulator.md describes the model and its limits."""

from esnfault.data.simulator.engines import ENGINES
from esnfault.data.simulator.recording import SimulatedRecording, count_recordings, simulate
from esnfault.data.simulator.spec import Engine

__all__ = ["ENGINES", "Engine", "SimulatedRecording", "count_recordings", "simulate"]
