"""Which files and folders a command may write to."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from esnfault.errors import EsnfaultError, require
from esnfault.files import make_folder, remove_parts

LOCK = ".esnfault.lock"
# A record has its settings at its end, and one of very many classes is long.
HEAD_BYTES, RECORD_BYTES = 2**22, 2**28


def _page(template: str, heading: str) -> str:
    """A page names its template. One of version 0.1.0 is known by its style and a heading."""
    marked = f'<meta name="generator" content="esnfault {template}">'
    return rf"<!doctype html>.{{0,300}}({marked}|<style>\nbody {{[^}}]*#1c2430.*{heading})"


# How each kind of file begins, in this version and in all earlier ones.
BEGINNINGS = {
    "run.html": _page("run.html", "<h2>Confusion matrix and recall<"),
    "comparison.html": _page("comparison.html", "<h1>Comparison of models<"),
    "inspection.html": _page("inspection.html", "<h2>(Problems|Signal|Recordings)<"),
    "record": r'(?=.*"config": \{)(?=.*"refit": )(?=.*"split": \{)\{\s*"format_version": ',
    "model": r'.{8}\{"__metadata__":.*written_by\\": \\"esnfault ',
    "model of 0.1.0": r'.{8}\{"__metadata__":.*"format_version":"1"',
    "predictions.csv": r"recording,time,rpm,label,predicted,",
    "verdicts.csv": r"recording,group,condition,label,expected,",
    "table.csv": r"model,accuracy,accuracy_std,macro_f1,missed_fault_rate,",
    "table.md": r"### (Models on|Accuracy \(%\) against) [^\n]*\n\n\| Model \|",
    "table.tex": r"\\begin\{table\}\n\\centering\\footnotesize\\setlength.*\\providecommand",
    "checkpoint.pt": r"PK.*\x08\0\0\0identity",
    "ranks.csv": r"model,mean_rank,data_sets_won\n",
    # Lightning and Hydra write these in place, so a kill can leave them empty.
    "metrics.csv": r"\Z|[^\n]*learning_rate,[^\n]*train_loss.*\n,*1,+[\d.e-]+,+1,",
    "multirun.yaml": r"\Z|hydra:.*\n  redraw_split: ",
}


def is_own(path: Path, kind: str) -> bool:
    """Whether esnfault has written `path` as a file of this kind."""
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        head = file.read(min(path.stat().st_size, RECORD_BYTES if kind == "record" else HEAD_BYTES))
        return bool(re.match(BEGINNINGS[kind].encode(), head, re.DOTALL))
    return False


def require_own(files: Mapping[Path, str | None], overwrite: bool) -> None:
    """Refuse unless each path is free, or holds our own file of its kind, if it has one."""
    for path, kind in files.items():
        require(not path.is_dir(), f"{path}: is a folder, and this command writes a file there")
        require(
            overwrite or not os.path.lexists(path) or (kind and is_own(path, kind)),
            f"{path}: was not written by this command, which would replace it: move it, "
            "choose another place, or add overwrite=true",
        )


@contextmanager
def working_in(folder: Path) -> Iterator[bool]:
    """Keep other runs out of `folder`. Gives whether the last one there was killed."""
    make_folder(folder)
    was_killed, lock = (folder / LOCK).exists(), FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise EsnfaultError(f"{folder}: another run is at work there") from None
    try:
        remove_parts(folder)
        yield was_killed
    finally:
        # Windows cannot remove an open file, and there the lock removes it on release.
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()
