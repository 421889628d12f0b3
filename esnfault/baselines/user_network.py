"""A user's own torch module, trained like the baselines."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from esnfault.baselines.network_stage import NetworkStage
from esnfault.errors import EsnfaultError, require

# More than one, so that a module which mixes up its axes shows it.
TRIAL_ITEMS = 2


class UserNetwork(NetworkStage):
    """`FixedLength`'s (n, channels, length) to logits, through a module of the user's.

    Args:
        make: gives the untrained module when called as `make(channels=..., classes=...)`. It is
            not one of the settings, which are JSON values: pass it again to load a `state_dict`.
    """

    def __init__(self, make: Callable[..., nn.Module], **shared: Any) -> None:
        super().__init__(**shared)
        require(
            callable(make) and not isinstance(make, nn.Module),
            "a network is given as a class or function that takes channels= and classes=, "
            f"not as a {type(make).__name__}",
        )
        self.make = make

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Dropout is the module's own affair."""
        return {name: value for name, value in super().defaults().items() if name != "dropout"}

    def with_settings(self, changes: dict[str, Any]) -> Self:
        settings = {name: changes.get(name, value) for name, value in self.settings().items()}
        return type(self)(self.make, **settings)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        require(len(shape) == 2, f"the network takes items of shape (channels, time), not {shape}")
        call = f"channels={shape[0]}, classes={classes}"
        try:
            network = self.make(channels=shape[0], classes=classes)
        except Exception as error:
            raise EsnfaultError(f"the network cannot be made with {call}: {error}") from error
        require(
            isinstance(network, nn.Module),
            f"the network must be a torch.nn.Module, not a {type(network).__name__}",
        )
        name = f"the network {type(network).__name__}"
        trial, wanted = torch.zeros(TRIAL_ITEMS, *shape), (TRIAL_ITEMS, classes)
        # This call also gives lazy layers their weights.
        try:
            with torch.no_grad():
                output = network.to(trial).eval()(trial)
        except Exception as error:
            raise EsnfaultError(
                f"{name} fails on (n, channels, time) = {tuple(trial.shape)}: {error}"
            ) from error
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        require(
            found == wanted,
            f"{name} must give logits of shape (n, classes) = {wanted} "
            f"for (n, channels, time) = {tuple(trial.shape)}, but gives {found}",
        )
        require(
            any(each.requires_grad for each in network.parameters()),
            f"{name} has no parameter to train",
        )
        return network.train()
