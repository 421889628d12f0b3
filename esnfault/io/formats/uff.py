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
_RPM = 19  # a kind of ordinate
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")


def _is_time_signal(function: dict[str, Any]) -> bool:
    return (
        function["func_type"] in (_GENERAL, _TIME_RESPONSE)
        and function["abscissa_spec_data_type"] in (_UNKNOWN, _TIME)
        and units.quantity(function["abscissa_axis_units_lab"]) != "frequency"
        and not np.iscomplexobj(function["data"])
    )


def _point(function: dict[str, Any]) -> str:
    """Where it was measured, as "node 12 -Z"."""
    node, direction = function["rsp_node"], function["rsp_dir"]
    axis = "-" * (direction < 0) + _DIRECTIONS[abs(direction) % len(_DIRECTIONS)]
    entity = function["rsp_ent_name"].strip().replace("NONE", "")
    return f"{entity} node {node} {axis}".strip() if node or direction else ""


def _names(functions: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Each name and alias, from the first field that tells all the functions apart."""
    for field in ("rsp_ent_name", "id1", "ordinate_axis_lab"):
        names = [function[field].strip() for function in functions]
        if len(set(names) - {"", "NONE"}) == len(functions):
            return list(zip(names, map(_point, functions), strict=True))
    points = list(map(_point, functions))
    if len(set(points) - {""}) < len(functions):
        return [("", "")] * len(functions)
    return [(point, str(number)) for number, point in enumerate(points, 1)]


def _column(name: str, alias: str, function: dict[str, Any]) -> Column:
    points, axis = function["num_pts"], function["abscissa_axis_units_lab"]
    check_complete(len(function["data"]), points)
    seconds = units.unit_factor(axis, "s") if units.quantity(axis) == "time" else 1
    if function["abscissa_spacing"]:
        step = function["abscissa_inc"] * seconds
        rate = tidy(1 / step) if step > 0 else None
    else:
        rate = rate_of(function["x"][:points], seconds)
    unit = units.stated(function["ordinate_axis_units_lab"])
    unit = unit or ("rpm" if function["ordinate_spec_data_type"] == _RPM else None)
    return Column(name, function["data"][:points], unit, rate, alias=alias)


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
    return [_column(*names, signal) for names, signal in zip(_names(signals), signals, strict=True)]
