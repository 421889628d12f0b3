"""Units as people spell them."""

import re
import unicodedata
from functools import lru_cache

from esnfault.errors import EsnfaultError

_GRAVITY = 9.80665
_INCH = 0.0254
_LENGTHS = {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "in": _INCH, "ft": 12 * _INCH}
_SIZES: dict[str, dict[str, float]] = {
    "acceleration": {f"{name}/s2": size for name, size in _LENGTHS.items()}
    | {"g gs g's gn": _GRAVITY, "mg": _GRAVITY / 1e3, "ug": _GRAVITY / 1e6, "gal": 1e-2}
    | {"ms2 mps2": 1},
    "velocity": {f"{name}/s": size for name, size in _LENGTHS.items()} | {"ips": _INCH},
    "displacement": _LENGTHS | {"micron microns": 1e-6, "mil mils": _INCH / 1e3, "inch": _INCH},
    "pressure": {"pa pascal pascals n/m2": 1, "upa": 1e-6, "millipa": 1e-3, "hpa mbar": 1e2}
    | {"kpa": 1e3, "mpa": 1e6, "bar": 1e5, "psi": 6894.757293168},
    "voltage": {"v volt volts": 1, "mv millivolt millivolts": 1e-3, "uv": 1e-6, "kv": 1e3},
    "current": {"a amp amps ampere amperes": 1, "ma": 1e-3},
    "force": {"n newton newtons": 1, "kn": 1e3, "lbf": 4.4482216152605},
    "time": {"s sec secs second seconds": 1, "ms msec millis millisecond milliseconds": 1e-3}
    | {"us usec micros microsecond microseconds": 1e-6, "ns nsec nanosecond nanoseconds": 1e-9}
    | {"min minutes": 60},
    "frequency": {"hz hertz 1/s s/s sa/s sps samples/s": 1, "khz kilohertz ks/s ksa/s ksps": 1e3}
    | {"mhz ms/s msa/s msps": 1e6, "ghz gs/s gsa/s": 1e9},
    "speed": {"rpm r/min rev/min 1/min u/min tr/min min-1": 1, "rps rev/s": 60},
    "angle": {"deg degree degrees ° °ca degca cad °kw": 1, "rad": 57.29577951308232},
}
_UNITS = {
    spelling: (quantity, float(size))
    for quantity, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_NOT_STATED = {"", "-", "none", "n/a", "unknown", "eu", "1"}
_INCONVERTIBLE = {"%", "°c", "degc", "°f", "db", "counts", "count", "lsb", "a.u.", "ml", "kw"}


@lru_cache(1024)
def _spelling(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).replace("mPa", "millipa").lower()
    text = re.sub(r"[\s^*·()\[\]]", "", text).replace("\u03bc", "u").replace("\u2212", "-")
    text = text.replace("/sec", "/s").partition("since")[0]
    # U+FFFD is what a library that insists on UTF-8 leaves of a Windows "²".
    return re.sub("(/s/s|/s\ufffd|\\.?s-2)$", "/s2", text)


def stated(unit: object) -> str | None:
    """The unit without its brackets, or None for a blank or a placeholder."""
    text = unit.strip() if isinstance(unit, str) else ""
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip()
    return None if text.lower() in _NOT_STATED else text


def quantity(unit: str | None) -> str | None:
    """What the unit measures, such as "time", if it is a known one."""
    return _UNITS.get(_spelling(unit or ""), (None,))[0]


def is_unit(text: str) -> bool:
    return quantity(text) is not None or _spelling(text) in _INCONVERTIBLE


def unit_factor(from_unit: str | None, to_unit: str | None) -> float:
    """What to multiply by to go from one unit to the other; 1 if either is not stated."""
    source, target = (_spelling(stated(unit) or "") for unit in (from_unit, to_unit))
    if not source or not target or source == target:
        return 1.0
    if quantity(source) is None or quantity(source) != quantity(target):
        raise EsnfaultError(f"cannot convert {from_unit} to {to_unit}")
    return _UNITS[source][1] / _UNITS[target][1]
