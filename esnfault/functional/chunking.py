"""How much work to do at once on a device, and tables that are worth keeping there."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

# Eight megabytes of float32: the temporaries of one step stay in the CPU's cache.
CPU_ELEMENTS = 2**21
# A step holds a few dozen temporaries, and several jobs may share one GPU.
GPU_BYTES_PER_ELEMENT = 512
# cuSOLVER is reported to crash on batches of about 30,000 small eigenproblems.
MAX_EIGENPROBLEMS = 16384


def items_per_chunk(elements_per_item: int, device: torch.device) -> int:
    """The number of items to process together: a power of two, so that chunks nest evenly."""
    budget = CPU_ELEMENTS
    if device.type == "cuda":
        budget = torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_ELEMENT
    return 1 << (max(budget // max(elements_per_item, 1), 1).bit_length() - 1)


def in_chunks(work: Callable[..., Tensor], size: int, *batches: Tensor) -> Tensor:
    """`work(*batches)`, done for `size` items at a time.

    An exported graph serves batches of any size, so it does all at once.
    """
    if torch.compiler.is_exporting() or len(batches[0]) <= size:
        return work(*batches)
    chunks = zip(*(batch.split(size) for batch in batches), strict=True)
    return torch.cat([work(*chunk) for chunk in chunks])


def cached_table[Table](make: Callable[..., Table]) -> Callable[..., Table]:
    """Keep the latest results, which compiled and exported graphs take as constants."""
    # A table made under inference mode could not be used with autograd.
    cached = lru_cache(maxsize=16)(torch.inference_mode(False)(make))

    @wraps(make)
    def table(*args: Any) -> Table:
        if not torch.compiler.is_compiling():
            return cached(*args)
        # Tracing would make a table without values, and leave it in the cache.
        with _disable_current_modes():
            return cached(*args)

    # This is all that `torch.compiler.assume_constant_result` does, after a second of imports.
    vars(table).update(_dynamo_marked_constant=True, cache_clear=cached.cache_clear)
    return table
