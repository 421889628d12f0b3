"""`esnfault inspect`: what a file or data set holds, with pictures."""

import argparse
import hashlib
import os
import re
from pathlib import Path

from esnfault import checks
from esnfault.errors import require
from esnfault.inspection.findings import inspect_path
from esnfault.inspection.page import as_text, write_inspection
from esnfault.inspection.saved_model import describe_model
from esnfault.models.storage import is_model, load_model
from esnfault.ownership import require_own
from esnfault.text import printable


def run(arguments: argparse.Namespace) -> int:
    for name in ("sample_rate", "rpm", "pulses"):
        if (value := getattr(arguments, name)) is not None:
            checks.positive(f"--{name.replace('_', '-')}", value)
    path = Path(arguments.path).expanduser()
    if is_model(path):
        print(describe_model(load_model(path)))
        return 0
    page = Path(arguments.out).expanduser() if arguments.out else _default_page(path)
    require(page.suffix.lower() in (".html", ".htm"), f"--out must end in .html, not {page.name!r}")
    require_own({page: "inspection.html"}, bool(arguments.overwrite))
    inspection = inspect_path(
        path,
        channel=arguments.channel,
        sample_rate=arguments.sample_rate,
        rpm=arguments.rpm,
        strokes=arguments.strokes,
        pulses=arguments.pulses,
    )
    print(as_text(inspection), flush=True)
    write_inspection(inspection, page)
    print("\nPictures:", printable(page))
    return int(bool(inspection.unreadable))


def _default_page(path: Path) -> Path:
    """Files of one name in different folders get different pages."""
    whole = path.resolve()
    name = re.sub(r"\W+", "_", whole.stem)[:40]
    return Path(
        "runs", "inspect", f"{name}-{hashlib.sha256(os.fsencode(whole)).hexdigest()[:6]}.html"
    )
