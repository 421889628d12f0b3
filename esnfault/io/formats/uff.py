"""The Universal File Format's data sets 58 and 58b."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from esnfault.errors import require
from esnfault.io import units
from esnfault.io.clock import rate_of, tidy
from esnfault.io.columns import Column, NoSignalError, check_complete

_GENERAL, _TIME_RESPONSE = 0, 1  # function types
_UNKNOWN, _TIME = 0, 17  # kinds of abscissa


def _is_time_signal(function: dict[str, Any]) -> bool:
    return (
        function["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and function["abscissa_spec_data_type"] in (_UNKNOWN, _TIME)
        and units.quantity(function["abscissa_axis_units_lab"]) != "frequency"
        and not np.iscomplexobj(function["data"])
    )


def _names(functions: list[dict[str, Any]]) -> list[str]:
    """From the first field that tells all the functions apart."""
    for field in ("rsp_ent_name", "id1", "ordinate_axis_lab"):
        names = [function[field].strip() for function in functions]
        if len(set(names) - {"", "NONE"}) == len(functions):
            return names
    return [""] * len(functions)


def _column(name: str, function: dict[str, Any]) -> Column:
    points, axis = function["num_pts"], function["abscissa_axis_units_lab"]
    check_complete(len(function["data"]), points)
    seconds = units.unit_factor(axis, "s") if units.quantity(axis) == "time" else 1
    if function["abscissa_spacing"]:
        step = function["abscissa_inc"] * seconds
        rate = tidy(1 / step) if step > 0 else None
    else:
        rate = rate_of(function["x"][:points], seconds)
    unit = units.stated(function["ordinate_axis_units_lab"])
    return Column(name, function["data"][:points], unit, rate)


def load(path: Path) -> list[Column]:
    with path.open("rb") as stream:
        stream.seek(-min(256, path.stat().st_size), os.SEEK_END)
        is_closed = stream.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1")
    # pyuff passes over a data set that has no end.
    require(is_closed, "is cut short or not UFF: it does not end with -1")
    file = pyuff.UFF(str(path))
    functions = [
        file.read_datasets(n) for n, kind in enumerate(file.get_dataset_types()) if kind == 58
    ]
    signals = [function for function in functions if _is_time_signal(function)]
    if not signals:
        raise NoSignalError(
            "holds a spectrum or another derived function, not a time signal"
            if functions
            else "holds no signal: there is no data set 58"
        )
    return [_column(*pair) for pair in zip(_names(signals), signals, strict=True)]
