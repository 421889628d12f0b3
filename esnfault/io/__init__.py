"""Recordings from users' files.

Each format's module turns a file into plain columns; `roles` and `channels` then decide, in the
same way for all formats, which of them are the sensors.
"""

from esnfault.io.formats import SUFFIXES
from esnfault.io.reading import Recording, read, read_blocks
from esnfault.io.units import unit_factor

__all__ = ["SUFFIXES", "Recording", "read", "read_blocks", "unit_factor"]
