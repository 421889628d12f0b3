"""The results file. Each part keeps its own environment, as parts may be run separately."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import torch

import esnfault
from benchmarks.suite.peers import PEERS
from benchmarks.suite.rows import Row
from benchmarks.timing import cpu_name
from esnfault.errors import EsnfaultError, require
from esnfault.files import write_text

FORMAT = 1
PACKAGES = ("torch", "numpy", "scipy", "scikit-learn", "lightning", "pywavelets", "numba", *PEERS)


def environment(device: torch.device) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "esnfault": esnfault.__version__}
    for name in PACKAGES:
        if found := next(iter(metadata.distributions(name=name)), None):
            versions[name] = found.version
    return {
        "cpu": cpu_name(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


@dataclass(frozen=True)
class Part:
    about: str
    environment: dict[str, Any]
    seconds: float
    failed: bool
    rows: list[Row]


@dataclass(frozen=True)
class Results:
    device: str
    quick: bool
    parts: dict[str, Part] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_bytes())
            require(saved["format"] == FORMAT, f"its format is {saved['format']!r}, not {FORMAT}")
            parts = {
                name: Part(**part | {"rows": [Row.from_json(row) for row in part["rows"]]})
                for name, part in saved["parts"].items()
            }
            return cls(saved["device"], saved["quick"], parts)
        except OSError as error:
            raise EsnfaultError(f"{path}: cannot be read: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise EsnfaultError(f"{path}: is not a results file of this suite: {error}") from None

    @classmethod
    def continuing(cls, path: Path, device: str, quick: bool) -> Self:
        """The results to add parts to. A quick run never replaces a full one's figures."""
        results = cls.load(path) if path.exists() else cls(device, quick)
        require(
            (results.device, results.quick) == (device, quick),
            f"{path}: holds a {results.kind}: choose another --out",
        )
        return results

    @property
    def kind(self) -> str:
        return f"{'quick' if self.quick else 'full'} run on {self.device}"

    def save(self, path: Path) -> None:
        write_text(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")
