"""The names of classes: which is the healthy one, and which may stand together."""

from collections.abc import Sequence
from typing import Any

from esnfault import limits
from esnfault.errors import require
from esnfault.text import name_key, some

UNKNOWN = "unknown"
HEALTHY_NAMES = (
    *("normal", "healthy", "ok", "good", "baseline", "nominal", "nofault", "faultfree"),
    *("normalcondition", "正常"),
)


def find_class(name: object, classes: Sequence[Any], setting: str) -> Any:
    matches = [each for each in classes if str(each) == str(name)] or [
        each for each in classes if name_key(each) == name_key(name)
    ]
    require(matches, f"{setting}={name} is not one of the classes: {some(classes, 30)}")
    return matches[0]


def healthy_class(classes: Sequence[Any], named: object = None) -> Any:
    """The class that the user named, else the one with a usual name, else None."""
    if named is not None:
        return find_class(named, classes, "healthy")
    return next(iter(_named_as_healthy(classes)), None)


def require_one_healthy(classes: Sequence[Any]) -> None:
    names = _named_as_healthy(classes)
    require(
        len(names) < 2,
        f"the classes {some(names)} all sound healthy: give them one label, or if they do differ, "
        "name the healthy one with data.healthy",
    )


def checked_classes(classes: list[Any], known: Sequence[Any] = ()) -> list[Any]:
    """`classes`, if a model that has the `known` ones can tell them all apart by name."""
    require(
        len(classes) <= limits.MAX_CLASSES,
        f"{len(classes)} classes are above the limit of {limits.MAX_CLASSES}",
    )
    first = {name_key(label): label for label in known}
    for label in (label for label in classes if label not in known):
        require(
            name_key(label) != UNKNOWN,
            f"a class is named {label!r}, which is the verdict on a recording that fits no class: "
            "rename the class, or leave it out with data.exclude",
        )
        other = first.setdefault(name_key(label), label)
        require(
            other == label, f"the labels {other!r} and {label!r} differ only in case or spacing"
        )
    return classes


def _named_as_healthy(classes: Sequence[Any]) -> list[Any]:
    plain = {name_key(each).replace("_", "").replace("-", ""): each for each in classes}
    return [plain[name] for name in HEALTHY_NAMES if name in plain]
