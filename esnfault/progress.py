"""Progress bars that appear only once a step has proved slow."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    description: str, items: Iterable[Any] | None = None, total: int | None = None
) -> tqdm:
    # A log file keeps every redraw, so it gets few of them.
    pause = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, description, total, leave=False, delay=max(pause, 1), mininterval=pause)
