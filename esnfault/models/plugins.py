"""Other packages' stages and networks, which a model file names by their entry points."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

from esnfault.errors import EsnfaultError, require

STAGE_GROUP = "esnfault.stages"
NETWORK_GROUP = "esnfault.networks"


def registered(group: str, name: object) -> Any:
    """What an installed package offers under this name."""
    entry = next((each for each in entry_points(group=group) if each.name == name), None)
    require(
        entry,
        f"names {name!r}, which is not part of this esnfault, and which no installed package "
        f"registers under {group}",
    )
    assert entry is not None
    try:
        return entry.load()
    except Exception as error:
        raise EsnfaultError(f"the entry point {name} of {group} fails to load: {error}") from error


def name_of(group: str, offered: Callable[..., Any]) -> str | None:
    """The name under which its own package registers `offered`, if it does."""
    package = offered.__module__.partition(".")[0]
    names = (each.name for each in entry_points(group=group) if each.module.startswith(package))
    return next((name for name in names if registered(group, name) is offered), None)
