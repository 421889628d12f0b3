"""HDF5, which includes MATLAB's version 7.3."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from esnfault.io.columns import Column, check_size
from esnfault.io.formats.arrays import Nth, columns_of, leaves
from esnfault.io.formats.matlab_objects import OBJECT, with_tables
from esnfault.io.formats.notes import Leaf

_STORE = "#subsystem#/MCOS"


def _holds_samples(node: h5py.HLObject) -> bool:
    # Data kept in other files is not followed: a recording must not reach outside itself.
    is_here = not isinstance(node, h5py.Dataset) or not (node.external or node.is_virtual)
    return is_here and "MATLAB_empty" not in node.attrs and bool(getattr(node, "size", 1))


def _unpacked(values: np.ndarray, attributes: h5py.AttributeManager) -> np.ndarray:
    """With the attributes of the CF conventions applied, as netCDF readers apply them."""
    for marks in filter(attributes.__contains__, ("_FillValue", "missing_value")):
        if (is_missing := np.isin(values, attributes[marks])).any():
            values = np.where(is_missing, np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), float).squeeze()
        offset = np.asarray(attributes.get("add_offset", 0), float).squeeze()
        if max(scale.size, offset.size) == len(np.atleast_1d(values)) > 1:  # one for each row
            return (values.T * scale + offset).T
        return values * scale + offset
    return values


def _value(node: h5py.HLObject) -> Any:
    """As SciPy gives the same from an older MAT file: cells are arrays of objects."""
    if not _holds_samples(node):
        return np.array([])
    if isinstance(node, h5py.Group):
        hard = (name for name in node if isinstance(node.get(name, getlink=True), h5py.HardLink))
        return {name: _value(node[name]) for name in hard}
    values = np.asarray(node[()])
    if h5py.check_dtype(ref=values.dtype):
        cells = (_value(node.file[cell]) if cell else None for cell in values.flat)
        return np.fromiter(cells, object, values.size)
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(values.astype("<u2").tobytes().decode("utf-16-le", "replace"))
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    return _unpacked(values, node.attrs) if values.dtype.kind in "iuf" else values


def _leaves(nodes: dict[str, h5py.HLObject], is_matlab: bool) -> Iterator[Leaf]:
    for name, node in nodes.items():
        place = tuple(filter(None, name.split("/")))
        if node.attrs.get("MATLAB_object_decode"):
            place = (*place, OBJECT)
        has_cells = isinstance(node, h5py.Dataset) and h5py.check_dtype(ref=node.dtype)
        if has_cells and is_matlab and "MATLAB_class" not in node.attrs:  # a field of many structs
            for number, cell in enumerate(_value(node), 1):
                yield from leaves(cell, (*place[:-1], Nth(number), place[-1]))
        elif isinstance(node, h5py.Dataset) and (is_matlab or not has_cells):
            yield from leaves(_value(node), place)
        for key, value in node.attrs.items():
            for where, array in leaves(value, (*place, key)):
                if array.size == 1 or array.dtype.kind in "SU":
                    yield where, array


def load(path: Path) -> list[Column]:
    with h5py.File(path, "r") as file:
        nodes = {"": file}
        file.visititems(nodes.__setitem__)
        nodes = {name: node for name, node in nodes.items() if _holds_samples(node)}
        check_size(sum(node.size for node in nodes.values() if isinstance(node, h5py.Dataset)))
        own = {n: node for n, node in nodes.items() if not n.startswith(("#refs#", "#subsystem#"))}
        found = _leaves(own, "#refs#" in nodes)
        return columns_of(with_tables(found, lambda: _value(nodes[_STORE])))
