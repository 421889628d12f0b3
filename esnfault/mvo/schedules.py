"""How the optimizer's settings change over a run. Equation numbers are the deep ESN paper's."""

import math

from esnfault import checks

WEP_MIN, WEP_MAX = 0.2, 1.0
TDR_EXPONENT = 1 / 6
NEW_TDR_START, NEW_TDR_DECAY = 0.36, 20.0
MAX_DECAY_PER_ITERATION = 0.25


def wormhole_probability(iteration: int, iterations: int) -> float:
    """WEP, Eq. 9: the chance that a variable jumps to near the best universe's."""
    return WEP_MIN + (WEP_MAX - WEP_MIN) * iteration / iterations


def original_distance_rate(iteration: int, iterations: int) -> float:
    """TDR, Eq. 10: the longest wormhole jump, in half-widths of the box."""
    return 1 - (iteration / iterations) ** TDR_EXPONENT


def new_distance_rate(iteration: int, iterations: int) -> float:
    """The new TDR, Eq. 18, with a gentler decay in short runs.

    The paper's decay shrinks the jumps by e^20 however short the run, which would leave a run
    of a few iterations standing still after its first move.
    """
    decay = min(NEW_TDR_DECAY, MAX_DECAY_PER_ITERATION * iterations)
    return NEW_TDR_START * math.exp(-decay * (iteration / iterations) ** 2)


def population_sizes(universes: int, iterations: int, collapse: bool) -> list[int]:
    """How many universes each iteration evaluates: all at first, then Eq. 19's survivors.

    Eq. 19 drops one universe an iteration, in a run with as many iterations as universes.
    Dropping `universes / iterations` keeps that shape, and its halved cost, for any budget.
    """
    universes = checks.whole("universes", universes)
    iterations = checks.whole("iterations", iterations)
    if not collapse:
        return [universes] * iterations
    # A tenth survive, and at least the two that an exchange needs.
    fewest = min(universes, max(2, math.ceil(universes / 10)))
    return [max(fewest, universes - done * universes // iterations) for done in range(iterations)]


def evaluation_count(universes: int, iterations: int, collapse: bool) -> int:
    """Exactly how many points `minimize` evaluates with these settings."""
    return sum(population_sizes(universes, iterations, collapse))
