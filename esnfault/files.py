"""Writing files so that a failure leaves what was there."""

import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from esnfault.errors import EsnfaultError

HEX = "[0-9a-f]"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` once the block has succeeded."""
    target = Path(path)
    temporary = target.parent / f".{_tag(target)}{uuid.uuid4().hex[8:]}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise EsnfaultError(f"{target}: cannot be written: {error.strerror or error}") from error


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as temporary:
        remove_parts(temporary.parent, _tag(Path(path)))
        temporary.write_bytes(content)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())


def remove_parts(folder: Path, tag: str = HEX * 8) -> None:
    """Remove the temporary files that killed processes have left in `folder`."""
    for part in folder.glob(f".{tag}{HEX * 24}.part"):
        part.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    """Make `folder`, and find out now, not after the work, if it cannot be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise EsnfaultError(f"{folder}: cannot be written: {error.strerror or error}") from error


def _tag(target: Path) -> str:
    return f"{zlib.crc32(os.fsencode(target.name)):08x}"
