"""Any torch module as a stage."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from esnfault.errors import require
from esnfault.nn.context import positions_of
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage


class Plain(Stage):
    """How `Pipeline` holds a module that is no `Stage`: in evaluation mode, and never fitted."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        require(
            isinstance(module, nn.Module),
            f"a pipeline's stages are torch modules, not {type(module).__name__}",
        )
        self.module = module.eval()

    def settings(self) -> dict[str, Any]:
        return {"module": repr(self.module)}

    def with_settings(self, changes: dict[str, Any]) -> Self:
        return copy.deepcopy(self)

    def extra_repr(self) -> str:
        return ""

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x)

    def on_signals(self, x: Signals, device: torch.device) -> Batch:
        """The module knows nothing of padding, so it gets the signals of each length apart.

        Outputs that still differ in length are signals again.
        """
        groups = [torch.from_numpy(each) for each in positions_of(x.lengths.numpy())]
        outputs = [
            self(chunk.padded().to(device)) for group in groups for chunk in x[group].chunks(device)
        ]
        back = torch.cat(groups).argsort()
        if len({each.shape[1:] for each in outputs}) == 1:
            return torch.cat(outputs)[back]
        require(
            all(each.ndim == 3 for each in outputs),
            f"{type(self.module).__name__} gives features of unequal width for signals of unequal "
            "length: bring them to one length first",
        )
        lengths = torch.cat([torch.full((len(each),), each.shape[-1]) for each in outputs])
        return Signals.join([each.transpose(0, 1).flatten(1) for each in outputs], lengths)[back]
