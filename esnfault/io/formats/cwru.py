"""The numbering of the Case Western Reserve University bearing files, which state no rate."""

import re
from typing import NamedTuple


class Experiment(NamedTuple):
    label: str
    load: int  # of the motor, in horsepower
    rate: float


def _from(first: int) -> range:
    return range(first, first + 4)


# File numbers at loads 0 to 3. An outer race fault is at 6 o'clock unless its label says otherwise.
_AT_48_KHZ = {
    "normal": _from(97),
    "IR007": _from(109),
    "B007": _from(122),
    "OR007": _from(135),
    "OR007@3": _from(148),
    "OR007@12": _from(161),
    "IR014": _from(174),
    "B014": _from(189),
    "OR014": _from(201),
    "IR021": (213, 214, 215, 217),
    "B021": _from(226),
    "OR021": _from(238),
    "OR021@3": _from(250),
    "OR021@12": _from(262),
}
_AT_12_KHZ = {
    "IR007": _from(105),
    "B007": _from(118),
    "OR007": _from(130),
    "OR007@3": _from(144),
    "OR007@12": (156, 158, 159, 160),
    "IR014": _from(169),
    "B014": _from(185),
    "OR014": _from(197),
    "IR021": _from(209),
    "B021": _from(222),
    "OR021": _from(234),
    "OR021@3": _from(246),
    "OR021@12": _from(258),
    "IR028": _from(3001),
    "B028": _from(3005),
    "fan_IR007": _from(278),
    "fan_B007": _from(282),
    "fan_OR007": _from(294),
    "fan_OR007@3": _from(298),
    "fan_OR007@12": (302, 305, 306, 307),
    "fan_IR014": _from(274),
    "fan_B014": _from(286),
    "fan_OR014": (313,),
    "fan_OR014@3": (310, 309, 311, 312),
    "fan_IR021": _from(270),
    "fan_B021": _from(290),
    "fan_OR021": (315,),
    "fan_OR021@3": (None, 316, 317, 318),
}
EXPERIMENTS = {
    number: Experiment(label, load, rate)
    for rate, files in ((48000.0, _AT_48_KHZ), (12000.0, _AT_12_KHZ))
    for label, numbers in files.items()
    for load, number in enumerate(numbers)
    if number
}
# The number in a variable's name, where that is not the number of its file.
_FILE_OF = {173: 174} | dict(zip((*_from(56), *_from(48)), range(3001, 3009), strict=True))
# Files that also hold another file's variables.
_LEFTOVERS = {99: 98, 175: 217, 217: 215}
_VARIABLE = re.compile(r"X(\d{3})(_(?:DE|FE|BA)_time|RPM)")


def file_number(variable: str) -> int | None:
    found = _VARIABLE.fullmatch(variable)
    return _FILE_OF.get(int(found[1]), int(found[1])) if found else None


def own(variables: list[str]) -> list[str]:
    """The variables without those left over from another experiment; all, in any other file."""
    numbers = set(map(file_number, variables)) - {None}
    for number, leftover in _LEFTOVERS.items():
        if numbers == {number, leftover}:
            return [name for name in variables if file_number(name) == number]
    return variables


def rate_of(variable: str) -> float | None:
    experiment = EXPERIMENTS.get(file_number(variable) or 0)
    return experiment.rate if experiment else None


def without_number(name: str) -> str:
    found = _VARIABLE.fullmatch(name)
    return found[2].lstrip("_") if found else name
