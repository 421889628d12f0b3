"""MATLAB files. Version 7.3 is HDF5 inside."""

import io
from pathlib import Path

import numpy as np
from scipy.io import matlab

from esnfault.io.columns import Column
from esnfault.io.formats import cwru
from esnfault.io.formats.arrays import columns_of, leaves
from esnfault.io.formats.matlab_objects import OBJECT, with_tables

_STORE = "__function_workspace__"


def _cells(content: bytes) -> np.ndarray:
    """SciPy leaves the store as bytes: the end of a MAT file's header, and then its variables."""
    end = 16 + int.from_bytes(content[12:16], "little")
    inner = matlab.loadmat(io.BytesIO(b"MATLAB".ljust(124) + content[:4] + content[8:end]))
    return inner[_STORE]["MCOS"].item()[OBJECT].item().ravel()


def load(path: Path) -> list[Column]:
    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            from esnfault.io.formats import hdf5

            return hdf5.load(path)
        variables = matlab.loadmat(file)
    names = cwru.own([name for name in variables if not name.startswith("__")])
    found = leaves({name: variables[name] for name in names})
    columns = columns_of(with_tables(found, lambda: _cells(variables[_STORE].tobytes())))
    for column in columns:
        column.usual_rate = cwru.rate_of(column.name)
    return columns
