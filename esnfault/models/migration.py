"""Bringing the content of an older model file to the current format, as it is loaded."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from esnfault.data.measurement import References
from esnfault.models.judge import Judge
from esnfault.models.memory import Memory

Content = tuple[dict[str, Any], dict[str, Tensor]]
"""A file's description and its tensors."""


def _from_format_1(saved: dict[str, Any], tensors: dict[str, Tensor]) -> Content:
    """Format 2 has a judge, which holds the classes and the check for unfamiliar windows."""
    saved["history"] = [
        {"data": saved.pop("trained_on"), "classes": {}, "machine": [], "condition": []}
    ]
    saved["columns"] = []
    saved["judge"] = {
        "kind": "DetectorJudge" if saved["name"] == "detector" else "Judge",
        "settings": {name: saved.pop(name) for name in ("classes", "healthy")},
    }
    tensors = {
        re.sub(r"^novelty\.", "judge.novelty.", name): each for name, each in tensors.items()
    }
    # What format 1 did not record starts empty.
    added = {"judge": Judge([], None), "memory": Memory(), "references": References()}
    return saved, nn.ModuleDict(added).state_dict() | tensors


MIGRATIONS: dict[int, Callable[..., Content]] = {1: _from_format_1}
"""From each older format to the next."""
