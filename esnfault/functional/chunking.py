"""How much work to do at once on a device, and tables that are worth keeping there."""

from collections.abc import Callable
from functools import lru_cache

import torch

# Eight megabytes of float32: the temporaries of one step stay in the CPU's cache.
CPU_ELEMENTS = 2**21
# A step holds a few dozen temporaries, and several jobs may share one GPU.
GPU_BYTES_PER_ELEMENT = 512


def items_per_chunk(elements_per_item: int, device: torch.device) -> int:
    """The number of items to process together: a power of two, so that chunks nest evenly."""
    budget = CPU_ELEMENTS
    if device.type == "cuda":
        budget = torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_ELEMENT
    return 1 << (max(budget // max(elements_per_item, 1), 1).bit_length() - 1)


def cached_table[Table](make: Callable[..., Table]) -> Callable[..., Table]:
    """Keep the latest results. One made under inference mode could not be used with autograd."""
    return lru_cache(maxsize=16)(torch.inference_mode(False)(make))
