"""Checks on settings. Each returns the value as a plain Python type, ready for JSON."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from esnfault import limits
from esnfault.errors import require


def _span(low: float, high: float) -> str:
    if high == math.inf:
        return "" if low == -math.inf else f" of at least {low:g}"
    return f" from {low:g} to {high:g}"


def _is_within(value: Any, low: float, high: float) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and math.isfinite(value) and low <= value <= high


def whole(name: str, value: Any, low: float = 1, high: float = math.inf) -> int:
    require(
        _is_within(value, low, high) and value == int(value),
        f"{name} must be a whole number{_span(low, high)}, not {value!r}",
    )
    return int(value)


def number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    require(
        _is_within(value, low, high), f"{name} must be a number{_span(low, high)}, not {value!r}"
    )
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    limit = "" if high == math.inf else f" and at most {high:g}"
    require(
        _is_within(value, 0, high) and value > 0,
        f"{name} must be a number above 0{limit}, not {value!r}",
    )
    return float(value)


def share(name: str, value: Any) -> float:
    return number(name, value, 0, 1)


def rpm(name: str, value: Any) -> float:
    return positive(name, value, limits.MAX_RPM)


def cylinders(name: str, value: Any) -> int:
    return whole(name, value, 1, limits.MAX_CYLINDERS)


def flag(name: str, value: Any) -> bool:
    require(value in (True, False), f"{name} must be true or false, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    require(
        isinstance(value, str) and value in options,
        f"{name} must be one of {', '.join(options)}, not {value!r}",
    )
    return str(value)
