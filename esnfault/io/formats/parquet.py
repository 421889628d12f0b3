"""Parquet."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from esnfault.io.columns import Column, check_size
from esnfault.io.formats.arrays import columns_of, leaves
from esnfault.io.formats.notes import Leaf, Place
from esnfault.io.roles import names_a_time


def _notes(metadata: dict[bytes, bytes] | None, place: Place) -> Iterator[Leaf]:
    for key, value in (metadata or {}).items():
        if key == b"PANDAS_ATTRS":
            notes = json.loads(value).items()
            yield from leaves({name: note for name, note in notes if np.isscalar(note)}, place)
        else:
            yield (*place, key.decode(errors="replace")), np.array(value)


def _leaves(table: pa.Table) -> Iterator[Leaf]:
    yield from _notes(table.schema.metadata, ())
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    for field, column in zip(table.schema, table.columns, strict=True):
        kind = field.type
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time64(kind):
            yield (f"time [{kind.unit}]",), column.cast(pa.int64()).to_numpy()
        elif field.name in index and pa.types.is_integer(kind) and not names_a_time(field.name):
            continue
        elif pa.types.is_decimal(kind):
            yield (field.name,), column.cast(pa.float64()).to_numpy()
        elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            yield (field.name,), column.to_numpy()
            yield from _notes(field.metadata, (field.name,))


def load(path: Path) -> list[Column]:
    with path.open("rb") as stream, ParquetFile(stream) as file:
        check_size(file.metadata.num_rows * file.metadata.num_columns)
        return columns_of(_leaves(file.read()))
