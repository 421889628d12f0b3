"""Bringing the content of an older model file to the current format, as it is loaded."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from esnfault.data.measurement import References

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
    if saved.pop("novelty") is None:
        for name in ("levels", "shapes", "reaches", "quietest", "loudest", "smoothest"):
            tensors[f"judge.novelty.{name}"] = torch.empty(0)
    tensors |= {f"references.{name}": each for name, each in References().state_dict().items()}
    return saved, tensors | {"judge.clipping": torch.zeros(()), "memory.sketches": torch.empty(0)}


MIGRATIONS: dict[int, Callable[..., Content]] = {1: _from_format_1}
"""From each older format to the next."""
