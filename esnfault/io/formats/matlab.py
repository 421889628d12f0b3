"""MATLAB files. Version 7.3 is HDF5 inside."""

from pathlib import Path

from scipy.io import matlab

from esnfault.io.columns import Column
from esnfault.io.formats import cwru
from esnfault.io.formats.arrays import columns_of, leaves


def load(path: Path) -> list[Column]:
    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            from esnfault.io.formats import hdf5

            return hdf5.load(path)
        variables = {
            name: value for name, value in matlab.loadmat(file).items() if not name.startswith("__")
        }
    columns = columns_of(leaves({name: variables[name] for name in cwru.own(list(variables))}))
    for column in columns:
        column.usual_rate = cwru.rate_of(column.name)
    return columns
