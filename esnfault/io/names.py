"""What the name of a column or variable says about it."""

import re
from functools import lru_cache

from esnfault.io import units
from esnfault.io.clock import tidy
from esnfault.io.columns import OVERLOAD
from esnfault.text import fold

RATE_NAMES = re.compile(
    r"(fs|sr|srate|fsamp|fsample|(sample|sampling|samp|scan)(rate|frequency|freq)|abtastrate"
    r"|abtastfrequenz|采样率|采样频率)(hz)?"
)
_STEP_NAMES = re.compile(
    r"dt|delta[tx]|(t|time|x|wf)(step|delta|interval|inc|incr|increment)|increment|interval"
    r"|(sample|sampling|horizontal)(interval|period)|hresolution|采样间隔"
)
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")
_SLOWEST_SAMPLING = 500  # Hz; below it a bare "rate" is taken to be the shaft's
_SENSOR_WORDS = re.compile(r"ai|ch|chan|channel|acc\w*|vib\w*|sensor|mic\w*|cyl\w*|input|node")
_NOT_THE_SPEED = {"max", "min", "rated", "limit", "idle", "range", "fs", "rate", "dt"}
_PLACES = ({"x", "y", "z"}, {"de", "fe", "ba"}, {"left", "right"}, {"front", "rear"})


@lru_cache(1024)
def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text))


def words(name: str) -> list[str]:
    """The words and numbers of a name: "AccX_01" gives acc, x, 01."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@lru_cache(1024)
def split_unit(title: str) -> tuple[str, str | None]:
    """("acc", "g") from "acc [g]", "acc (g)" or "acc, g"."""
    title = " ".join(title.split())
    plain = title.translate(_WIDE_BRACKETS)
    found = re.search(r"(?:\[([^\[\]]*)\]|\(([^()]*)\)|(?:, | / | in )(\S+))$", plain)
    if found:
        unit = found[found.lastindex or 0]
        if units.is_unit(unit) or (found[1] is not None and not unit.isdigit()):
            return title[: found.start()].strip(), units.stated(unit)
    return title, None


def is_anonymous(name: str) -> bool:
    """Whether the name says nothing of what an array holds."""
    return letters(name) in ("", "data", "value", "values", "samples", "signal")


@lru_cache(1024)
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


@lru_cache(1024)
def _key_and_unit(title: str) -> tuple[str, str | None]:
    """("fs", "khz") from "Fs [kHz]" or "fs_in_kHz"."""
    name, unit = split_unit(title)
    found = re.fullmatch(r"(.+?)(?:in)?([km]?hz|[mμun]?s(?:ec(?:onds)?)?)", key := letters(name))
    if not unit and found and (RATE_NAMES.fullmatch(found[1]) or _STEP_NAMES.fullmatch(found[1])):
        return found[1], found[2]
    return key, unit


def measured_by(title: str) -> str | None:
    """What a single number with this title measures, if it is a rate, a step or a speed."""
    key = _key_and_unit(title)[0]
    if RATE_NAMES.fullmatch(key) or key == "rate":
        return "frequency"
    if _STEP_NAMES.fullmatch(key):
        return "time"
    return "speed" if re.search("rpm$|speed$|drehzahl", key) else None


def stated_rate(title: str, value: float, unit: str | None = None) -> float | None:
    """The sample rate in Hz, if a single number with this title gives one."""
    key, own_unit = _key_and_unit(title)
    measures, unit = measured_by(title), own_unit or unit
    if not 1e-12 < value < 1e12 or units.quantity(unit) not in (None, measures):
        return None
    if measures == "time":
        if units.quantity(unit):
            value *= units.unit_factor(unit, "s")
        elif key in ("interval", "increment") and value > 0.1:  # of something else
            return None
        return None if value == 1 else tidy(1 / value)  # 1 is what writers put for "unknown"
    if measures == "frequency":
        value *= units.unit_factor(unit, "Hz") if units.quantity(unit) else 1
        return tidy(value, 1e-9) if key != "rate" or value >= _SLOWEST_SAMPLING else None
    return None


def stated_rpm(title: str, value: float, unit: str | None = None) -> float | None:
    """The speed in r/min, if a single number with this title gives one."""
    name, own_unit = split_unit(title)
    unit = own_unit or unit
    if not 0 < value < OVERLOAD or _NOT_THE_SPEED & set(words(name)):
        return None
    if units.quantity(unit) == "speed":
        return value * units.unit_factor(unit, "rpm")
    is_speed = letters(name).endswith("rpm") or letters(name) in ("enginespeed", "drehzahl")
    return value if is_speed and unit is None else None
