"""One module a format, and the table that says which files it reads.

A module has `load(path)`, which gives the columns, or `blocks(path, frames)`, which streams them.
"""

import re
from pathlib import Path

# Each module's usual suffixes, and how its files start.
_FORMATS = {
    "audio": (".wav .flac", rb"(RIF[FX]|RF64)....WAVE|fLaC"),
    "delimited": (".csv .tsv .txt", None),
    "xlsx": (".xlsx", rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/)"),
    "npy": (".npy .npz", rb"\x93NUMPY|PK\x03\x04.{26}[^\0]+\.npy"),
    "matlab": (".mat", rb"MATLAB \d\.\d MAT-file"),
    "hdf5": (".h5 .hdf5", rb"\x89HDF\r\n"),
    "parquet": (".parquet", rb"PAR1\x15"),
    "tdms": (".tdms", rb"TDSm"),
    "uff": (".uff .unv .uff58 .uff58b .ufb", rb"\s*-1 *\r?\n +(58b?|151|164|15|18|82|\d{4})\s"),
    "lvm": (".lvm", rb"LabVIEW Measurement"),
    "mdf": (".mf4 .mdf", rb"(MDF     |UnFinMF )\d\."),
}
_BY_SUFFIX = {suffix: name for name, (usual, _) in _FORMATS.items() for suffix in usual.split()}
_BY_START = {name: re.compile(start, re.DOTALL) for name, (_, start) in _FORMATS.items() if start}
SUFFIXES = tuple(_BY_SUFFIX)


def format_of(path: Path) -> str | None:
    """The module for a file, by its suffix or else its first bytes. Any other text is a table."""
    if name := _BY_SUFFIX.get(path.suffix.lower()):
        return name
    with path.open("rb") as file:
        start = file.read(256)
    is_text = start.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\0-\x08]", start)
    known = (name for name, pattern in _BY_START.items() if pattern.match(start))
    return next(known, "delimited" if is_text else None)
