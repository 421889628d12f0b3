"""HDF5, which includes MATLAB's version 7.3."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from esnfault.io.columns import Column, check_size
from esnfault.io.formats.arrays import Place, columns_of, leaves


def _values(dataset: h5py.Dataset) -> np.ndarray:
    values = np.asarray(dataset[()])
    if dataset.attrs.get("MATLAB_class") == b"char":
        return np.array(values.astype("<u2").tobytes().decode("utf-16-le", "replace"))
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    return values


def _leaves(nodes: dict[str, h5py.HLObject]) -> Iterator[tuple[Place, np.ndarray]]:
    for name, node in nodes.items():
        place = tuple(part for part in name.split("/") if part and part != "#refs#")
        if isinstance(node, h5py.Dataset):
            yield from leaves(_values(node), place)
        for key, value in node.attrs.items():
            for where, array in leaves(value, (*place, key)):
                if array.size == 1 or array.dtype.kind in "SU":
                    yield where, array


def _holds_samples(name: str, node: h5py.HLObject) -> bool:
    if name.startswith("#subsystem#") or "MATLAB_empty" in node.attrs:
        return False
    # Data kept in other files is not followed: a recording must not reach outside itself.
    return not isinstance(node, h5py.Dataset) or bool(
        node.size and not node.external and not node.is_virtual
    )


def load(path: Path) -> list[Column]:
    with h5py.File(path, "r") as file:
        nodes = {"": file}
        file.visititems(nodes.__setitem__)
        nodes = {name: node for name, node in nodes.items() if _holds_samples(name, node)}
        check_size(sum(node.size for node in nodes.values() if isinstance(node, h5py.Dataset)))
        return columns_of(_leaves(nodes))
