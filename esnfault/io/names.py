"""What the name of a column or variable says about it."""

import math
import re

from esnfault.io import units
from esnfault.io.clock import tidy
from esnfault.text import fold

RATE_NAMES = re.compile(
    r"(fs|sr|srate|fsamp|fsample|(sample|sampling|samp|scan)(rate|frequency|freq)|abtastrate"
    r"|abtastfrequenz|采样率|采样频率)(hz)?"
)
_STEP_NAMES = re.compile(r"dt|deltat|timestep|(sample|sampling)(interval|period)|wfincrement")
_SLOWEST_SAMPLING = 500  # Hz; below it a bare "rate" is taken to be the shaft's
_SENSOR_WORDS = re.compile(r"ai|ch|chan|channel|acc\w*|vib\w*|sensor|mic\w*|cyl\w*|input")
_PLACES = ({"x", "y", "z"}, {"de", "fe", "ba"}, {"left", "right"}, {"front", "rear"})


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text))


def words(name: str) -> list[str]:
    """The words and numbers of a name: "AccX_01" gives acc, x, 01."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_unit(title: str) -> tuple[str, str | None]:
    """("acc", "g") from "acc [g]", "acc (g)" or "acc, g"."""
    title = " ".join(title.split())
    found = re.search(r"(?:\[([^\[\]]*)\]|\(([^()]*)\)|(?:, | / | in )(\S+))$", title)
    if found:
        unit = found[found.lastindex or 0]
        if units.is_unit(unit) or (found[1] is not None and not unit.isdigit()):
            return title[: found.start()].strip(), units.stated(unit)
    return title, None


def names_a_sensor(name: str) -> bool:
    return any(_SENSOR_WORDS.fullmatch(word) for word in words(name))


def are_neighbours(one: str, other: str) -> bool:
    """Whether the names are plainly those of two sensors, as acc_x and acc_y, or ch1 and ch2."""
    first, second = words(one), words(other)
    if len(first) != len(second):
        # As DE_acc and FE.
        return any(
            place & set(first)
            and place & set(second)
            and place.isdisjoint(set(first) & set(second))
            for place in _PLACES[1:]
        )
    differences = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    numbered = any(a.isdecimal() and a.lstrip("0") != b.lstrip("0") for a, b in differences)
    if numbered:
        return names_a_sensor(one) and all((a + b).isdecimal() for a, b in differences)
    # A bare x or y is more often just a variable's name than an axis.
    return any({a, b} <= place for a, b in differences for place in _PLACES[len(first) < 2 :])


def stated_rate(title: str, value: float, unit: str | None = None) -> float | None:
    """The sample rate in Hz, if a single number with this title gives one."""
    name, own_unit = split_unit(title)
    key, unit = letters(name), unit or own_unit
    if not 1e-12 < value < math.inf:
        return None
    if _STEP_NAMES.fullmatch(key):
        step = value * (units.unit_factor(unit, "s") if units.quantity(unit) == "time" else 1)
        return None if step == 1 else tidy(1 / step)  # 1 is what writers put for "unknown"
    if units.quantity(unit) == "frequency":
        value *= units.unit_factor(unit, "Hz")
    is_rate = RATE_NAMES.fullmatch(key) or (key == "rate" and value >= _SLOWEST_SAMPLING)
    return tidy(value, 1e-9) if is_rate else None


def stated_rpm(title: str, value: float, unit: str | None = None) -> float | None:
    """The speed in r/min, if a single number with this title gives one."""
    name, own_unit = split_unit(title)
    unit = unit or own_unit
    if not 0 < value < math.inf or {"max", "min", "rated", "limit", "idle"} & set(words(name)):
        return None
    if units.quantity(unit) == "speed":
        return value * units.unit_factor(unit, "rpm")
    is_speed = letters(name).endswith("rpm") or letters(name) in ("enginespeed", "drehzahl")
    return value if is_speed and unit is None else None
