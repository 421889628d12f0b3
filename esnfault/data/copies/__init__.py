"""Finding recordings that share samples, however they were altered, named or cut."""

from esnfault.data.copies.comparison import Track
from esnfault.data.copies.search import Copies, Link, find_copies

__all__ = ["Copies", "Link", "Track", "find_copies"]
