"""A batch of signals of unequal length, stored without padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from esnfault.errors import require
from esnfault.functional.chunking import items_per_chunk
from esnfault.functional.held_out import GOLDEN_RATIO
from esnfault.functional.segments import as_signal, without_padding

# Signal stages hold a few copies of their input, such as overlapping segments and their spectra.
WORKING_COPIES = 4


@dataclass(frozen=True)
class Signals:
    """Item i is `samples[:, starts[i] : starts[i] + lengths[i]]`. Selecting items copies nothing.

    `starts` and `lengths` stay on the CPU. `samples` runs on past every start by at least the
    longest length, so that any batch is one slice for each item.
    """

    samples: Tensor  # (channels, total)
    starts: Tensor
    lengths: Tensor

    @classmethod
    def join(cls, pieces: Sequence[Tensor], lengths: Tensor) -> Self:
        """From (channels, time) pieces that hold items of these lengths back to back."""
        tail = pieces[0].new_zeros(len(pieces[0]), int(lengths.max()))
        return cls(torch.cat([*pieces, tail], 1), lengths.cumsum(0) - lengths, lengths)

    @classmethod
    def stack(cls, x: Tensor) -> Self:
        """From (n, channels, time)."""
        count, _, length = x.shape
        starts = torch.arange(count) * length
        return cls(x.transpose(0, 1).flatten(1), starts, torch.full((count,), length))

    @classmethod
    def of(cls, x: Any) -> Self:
        """`x` if it is signals already, else from an (n, channels, time) array or tensor."""
        if isinstance(x, cls):
            return x
        x = as_signal(x)
        require(x.ndim == 3, f"signals have the shape (n, channels, time), not {tuple(x.shape)}")
        return cls.stack(x)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Tensor | slice) -> Self:
        index = index.cpu() if isinstance(index, Tensor) else index
        return replace(self, starts=self.starts[index], lengths=self.lengths[index])

    @property
    def channels(self) -> int:
        return len(self.samples)

    @property
    def device(self) -> torch.device:
        return self.samples.device

    def to(self, device: torch.device) -> Self:
        return replace(self, samples=self.samples.to(device))

    def padded(self) -> Tensor:
        """(n, channels, longest), with zeros after each item's end."""
        longest = int(self.lengths.max())
        windows = self.samples.unfold(1, longest, 1).transpose(0, 1)
        batch = windows[self.starts.to(self.device)]
        return batch if self.lengths.min() == longest else without_padding(batch, self.lengths)

    def thinned(self, points: int) -> Tensor:
        """(n, channels, points): samples spread over each item, in step with no period."""
        shares = (torch.arange(points) * GOLDEN_RATIO).frac().sort().values
        places = self.starts[:, None] + (shares * self.lengths[:, None]).long()
        return self.samples[:, places.to(self.device)].transpose(0, 1)

    def chunks(self, device: torch.device) -> Iterator[Self]:
        """Consecutive runs of items, each small enough to pad and process at once on `device`."""

        def room_for(length: Tensor) -> int:
            return items_per_chunk(WORKING_COPIES * self.channels * int(length), device)

        start = 0
        while start < len(self):
            size = room_for(self.lengths[start : start + room_for(self.lengths[start])].max())
            yield self[start : start + size]
            start += size


Batch = Signals | Tensor
"""What flows between stages: signals until a stage turns them into (n, ...) features."""
