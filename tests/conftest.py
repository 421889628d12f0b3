import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def measured():
    """The folder of measured recordings."""
    folder = os.environ.get("ESNFAULT_DATA")
    if not folder:
        pytest.skip("ESNFAULT_DATA does not name the folder of measured recordings")
    return Path(folder).resolve()
