import os
from pathlib import Path

import pytest

from esnfault.cli import jobs
from esnfault.files import write_text
from tests.helpers import write_classes


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides for a very small data set of two classes."""
    folder = write_classes(tmp_path_factory.mktemp("tiny"), ("normal", "knock"), length=4096)
    return "data=files", f"data.path={folder}", "data.window=512"


@pytest.fixture
def plain_pages(monkeypatch):
    """Pages without their figures, which take longer to draw than these tiny models to fit."""

    def page(template):
        return f'<!doctype html><meta name="generator" content="esnfault {template}">'

    def run_page(result, path):
        write_text(path, f"{page('run.html')}{result['seed']}")

    monkeypatch.setattr(jobs, "write_run_page", run_page)
    monkeypatch.setattr("esnfault.report.comparison._section", lambda table: None)
    monkeypatch.setattr(
        "esnfault.report.comparison.write_page",
        lambda path, name, **_: write_text(path, page(name)),
    )


@pytest.fixture
def conf(tmp_path, monkeypatch):
    """Writes a file of the user's config folder, and gives the flag that names the folder."""
    # Launchers start new processes, which must find the user's code too.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)

    def write(name, text):
        write_text(tmp_path / "my conf" / f"{name}.yaml", text)
        return "--config-dir=my conf"

    return write
