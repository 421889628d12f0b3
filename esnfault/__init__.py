"""Tell which fault an engine has from its vibration or sound."""

import importlib
from typing import TYPE_CHECKING, Any

from esnfault.errors import EsnfaultError

if TYPE_CHECKING:
    from esnfault import functional, mvo, nn
    from esnfault.io import read
    from esnfault.models.classifier import FaultClassifier, load

__version__ = "0.2.0"
__all__ = ["EsnfaultError", "FaultClassifier", "functional", "load", "mvo", "nn", "read"]

_HOMES = {
    "FaultClassifier": "esnfault.models.classifier",
    "load": "esnfault.models.classifier",
    "read": "esnfault.io",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `esnfault --help` does not wait for torch.
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"esnfault.{name}")
    raise AttributeError(f"module 'esnfault' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
