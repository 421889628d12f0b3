"""Checked conversion of what callers pass in."""

from typing import Any

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import EsnfaultError


def as_float64(values: Any, name: str) -> Tensor:
    """A CPU copy of a number, list, array or tensor, outside any autograd graph."""
    try:
        # Through a list, because torch refuses reversed arrays and warns on read-only ones.
        if not isinstance(values, Tensor) and hasattr(values, "tolist"):
            values = values.tolist()
        if isinstance(values, Tensor) and values.is_complex():
            raise TypeError("got complex ones")
        return torch.as_tensor(values, dtype=torch.float64, device="cpu").detach().clone()
    except (TypeError, ValueError) as error:
        raise EsnfaultError(f"{name} must be real numbers: {error}") from error


def seeded_generator(seed: int) -> torch.Generator:
    """A private CPU generator, so that a seed means the same on every device."""
    return torch.Generator().manual_seed(checks.whole("seed", seed, 0))
