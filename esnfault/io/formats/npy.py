"""NumPy's NPY and NPZ."""

import math
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from esnfault.io.columns import Column, NoSignalError, check_complete, check_size
from esnfault.io.formats.arrays import columns_of, leaves

_PICKLED = "holds pickled Python objects, which are never loaded; save plain arrays"


def _array(file: IO[bytes], size: int) -> np.ndarray | None:
    """None for a pickled one."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return None
    check_complete((size - file.tell()) // max(dtype.itemsize, 1), math.prod(shape))
    check_size(math.prod(shape))
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def load(path: Path) -> list[Column]:
    arrays = {}
    with path.open("rb") as file:
        if file.peek(6).startswith(npy.MAGIC_PREFIX):
            arrays[""] = _array(file, path.stat().st_size)
    if not arrays:
        with zipfile.ZipFile(path) as archive:
            members = [item for item in archive.infolist() if item.filename.endswith(".npy")]
            check_size(sum(item.file_size for item in members) // 8)
            for item in members:
                with archive.open(item) as member:
                    arrays[re.sub(r"\.npy$", "", item.filename)] = _array(member, item.file_size)
    columns = columns_of(
        leaf
        for name, array in arrays.items()
        if array is not None
        for leaf in leaves(array, (name,) if name else ())
    )
    if not columns and any(array is None for array in arrays.values()):
        raise NoSignalError(_PICKLED)
    return columns
