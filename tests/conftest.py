import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from esnfault.cli.main import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def esnfault(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder, checks its exit status, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([str(each) for each in arguments])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def measured():
    """The folder of measured recordings."""
    folder = os.environ.get("ESNFAULT_DATA")
    if not folder:
        pytest.skip("ESNFAULT_DATA does not name the folder of measured recordings")
    return Path(folder).resolve()
