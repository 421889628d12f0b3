"""Keys that change whenever the data or the stages that work on it do."""

import json
from typing import Any

import numpy as np
from torch import Tensor

from esnfault import __version__
from esnfault.data.dataset import digest
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch


def work_key(pipeline: Pipeline, x: Batch, *more: Any) -> str:
    """A key for the stages' settings and state, the data, and more tensors or JSON values."""
    if isinstance(x, Tensor):
        content = [digest(x)]
    else:
        content = [digest(chunk.padded(), chunk.lengths) for chunk in x.chunks(x.device)]
    tensors = [
        *pipeline.state_dict().values(),
        *(each for each in more if isinstance(each, Tensor)),
    ]
    values = [each for each in more if not isinstance(each, Tensor)]
    text = json.dumps([__version__, pipeline.describe(), content, values], sort_keys=True)
    return digest(np.frombuffer(text.encode(), np.uint8), *tensors)
