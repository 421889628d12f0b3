"""The other libraries that are timed, none of which the package needs."""

from importlib.util import find_spec
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from benchmarks.suite.rows import Row

PEERS = {
    "aeon": "pip install 'aeon==1.6.*'",
    "pybispectra": "pip install pybispectra",
    "reservoirpy": "pip install reservoirpy",
    # mealpy pins an old NumPy, but its optimizer runs on ours. It imports pandas.
    "mealpy": "pip install pandas && pip install --no-deps mealpy==3.0.3",
}


def skipped_without(module: str, name: str) -> Row | None:
    """The row that takes the place of `name` if the module is not installed."""
    if find_spec(module):
        return None
    return Row(name, note=f"skipped: `{PEERS.get(module, f'pip install {module}')}`")


def minirocket(seed: int) -> Any:
    """aeon's classifier at its defaults. `n_jobs` gives numba as many threads as torch has."""
    import numba
    from aeon.classification.convolution_based import MiniRocketClassifier

    count = torch.get_num_threads()
    # Starting numba's pool gives OpenMP, which torch shares, a thread for every core.
    numba.set_num_threads(count)
    torch.set_num_threads(count)
    # It also lets OpenMP threads nest, which it does not need and which slows torch's maths.
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        library.dynlib.omp_set_max_active_levels(1)
    return MiniRocketClassifier(n_jobs=count, random_state=seed)
