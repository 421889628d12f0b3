"""The multi-verse optimizer, original and improved, and random search to compare it with."""

from esnfault.mvo.objective import Result
from esnfault.mvo.optimizers import minimize, random_search
from esnfault.mvo.schedules import evaluation_count

__all__ = ["Result", "evaluation_count", "minimize", "random_search"]
