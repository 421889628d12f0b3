"""Which recordings make up a data set, and what is known of each."""

from esnfault.data.catalog.cwru import cwru_entries
from esnfault.data.catalog.entry import Entry
from esnfault.data.catalog.finding import find_entries
from esnfault.data.catalog.ucr import read_ucr

__all__ = ["Entry", "cwru_entries", "find_entries", "read_ucr"]
