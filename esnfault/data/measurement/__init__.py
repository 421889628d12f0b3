"""Checking a measurement before it is judged: `inspect`, `train` and `predict` all do it here."""

from esnfault.data.measurement.checks import check, check_together, dead_among
from esnfault.data.measurement.profile import Meter, Profile, profile_of_windows
from esnfault.data.measurement.references import References

__all__ = [
    "Meter",
    "Profile",
    "References",
    "check",
    "check_together",
    "dead_among",
    "profile_of_windows",
]
