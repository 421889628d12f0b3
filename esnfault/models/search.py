"""Hyper-parameter search for any model, on validation data alone."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from esnfault import checks, mvo
from esnfault.baselines import is_main_process
from esnfault.errors import concerning, require
from esnfault.models.candidates import Candidate, Refits, ReservoirUpdates
from esnfault.models.hashing import work_key
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch
from esnfault.nn.stage import Training
from esnfault.progress import progress

METHODS = ("none", "imvo", "mvo", "random")


@dataclass
class SearchSettings:
    """The `search.*` settings. What is None comes from the model's `search_budget`."""

    name: str = "none"
    universes: int | None = None
    iterations: int | None = None
    epochs: int | None = None  # of each of a network's trial fits

    def __post_init__(self) -> None:
        checks.choice("search", self.name, METHODS)

    def budget(self, settings: Mapping[str, Any]) -> dict[str, int]:
        given = {name: getattr(self, name) for name in ("universes", "iterations", "epochs")}
        merged = settings["search_budget"] | {k: v for k, v in given.items() if v is not None}
        require(
            {"universes", "iterations"} <= merged.keys() or self.name == "none",
            "this model has no search budget: set search.universes and search.iterations",
        )
        for name in merged:
            checks.choice("each key of search_budget", name, given)
        return {name: checks.whole(f"search.{name}", value) for name, value in merged.items()}

    def evaluations(self, settings: Mapping[str, Any]) -> int:
        """Random search gets as many as the improved optimizer."""
        if self.name == "none" or not search_space(settings):
            return 0
        budget = self.budget(settings)
        return mvo.evaluation_count(budget["universes"], budget["iterations"], self.name != "mvo")


class Range(NamedTuple):
    low: float
    high: float
    integer: bool = False
    log: bool = False


def search_space(settings: Mapping[str, Any]) -> dict[str, Range]:
    """The ranges to search. A range set to null keeps its setting as it is."""
    space = {}
    for name, bounds in (settings["search_space"] or {}).items():
        if bounds is None:
            continue
        with concerning(f"model.search_space.{name}"):
            require(name in settings, "the model has no such setting")
            is_range = isinstance(bounds, Mapping) and {"low", "high"} <= set(bounds) <= set(
                Range._fields
            )
            require(is_range, "a range has low and high, and may have integer and log")
        space[name] = Range(**bounds)
    return space


class Journal:
    """The fitness of every candidate so far. A search is repeatable, so replaying it resumes it."""

    def __init__(self, path: Path | None, writes: bool = True) -> None:
        # Where a cluster runs several copies of one job, all read the journal and the first writes.
        self.path = path if writes else None
        self.known: dict[tuple[float, ...], float] = {}
        if path and path.exists():
            # The last line may have been cut short by the interruption.
            complete = path.read_bytes().rpartition(b"\n")[0]
            if self.path:
                os.truncate(path, len(complete) + bool(complete))
            for line in complete.splitlines():
                self.known |= {tuple(point): value for point, value in json.loads(line)}

    def add(self, points: list[tuple[float, ...]], values: list[float]) -> None:
        pairs = list(zip(points, values, strict=True))
        self.known.update(pairs)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as file:
                file.write(json.dumps(pairs) + "\n")


def fit_with_search(
    pipeline: Pipeline,
    x: Batch,
    labels: Tensor,
    training: Training,
    settings: Mapping[str, Any],
    search: SearchSettings,
    seed: int,
) -> tuple[Pipeline, dict[str, Any]]:
    """The pipeline fitted on all of `x` with the best settings found, and how the search went.

    Stages ahead of the first searched one are fitted once, and serve the search and the final fit.
    """
    space, budget = search_space(settings), search.budget(settings)
    require(
        training.validation is not None and training.validation.any(),
        "a search needs validation data, and there is too little training data to spare any",
    )
    owners = [place for place, stage in enumerate(pipeline) if space.keys() & stage.defaults()]
    require(owners, f"search={search.name}: no stage of this model has any of {', '.join(space)}")
    ahead, rest = pipeline.part(None, owners[0]), pipeline.part(owners[0], None)
    for end in ("low", "high"):
        with concerning("model.search_space"):
            rest.with_settings({name: getattr(bounds, end) for name, bounds in space.items()})
    path = None
    if training.folder:
        known = *training.ties(len(x)), *pipeline.read_from(training.context).values()
        key = work_key(
            pipeline, x, labels, training.validation, space, budget.get("epochs"), *known
        )
        path = training.folder / f"search-{key}.jsonl"
    journal = Journal(path, is_main_process(training.trainer))

    x = ahead.fit_transform(x, labels, training)
    is_network = any(stage.needs_validation for stage in rest)
    trial = rest.with_settings(
        {"epochs": budget["epochs"]} if is_network and "epochs" in budget else {}
    )
    kind = ReservoirUpdates if ReservoirUpdates.suits(trial, list(space)) else Refits
    score = kind(trial, x, labels, training)

    def candidate(point: Any) -> Candidate:
        pairs = zip(space.items(), point, strict=True)
        return {name: int(value) if bounds.integer else value for (name, bounds), value in pairs}

    with progress("Searching", total=search.evaluations(settings)) as bar:

        def objective(population: Tensor) -> Tensor:
            points = [tuple(point) for point in population.tolist()]
            fresh = list(dict.fromkeys(point for point in points if point not in journal.known))
            for start in range(0, len(fresh), score.at_once):
                batch = fresh[start : start + score.at_once]
                journal.add(batch, score([candidate(point) for point in batch]).tolist())
                bar.update(len(batch))
            bar.update(len(points) - len(fresh))
            return torch.tensor([journal.known[point] for point in points], dtype=torch.float64)

        best = _optimise(objective, space, settings, search, seed)
    chosen = candidate(best.x.tolist())
    fitted = rest.with_settings(chosen).fit(x, labels, training)
    outcome = {
        "method": search.name,
        "chosen": chosen,
        "validation_error": best.value,
        "evaluations": best.evaluations,
        "progress": {
            "evaluations": best.spent,
            "best": [min(value, 1.0) for value in best.history],
        },
    }
    return Pipeline([*ahead, *fitted]).to(pipeline.device), outcome


def _optimise(
    objective: Any,
    space: dict[str, Range],
    settings: Mapping[str, Any],
    search: SearchSettings,
    seed: int,
) -> mvo.Result:
    lower, upper, integer, log = map(list, zip(*space.values(), strict=True))
    # The untuned settings compete too, so a search never ends worse than them on validation data.
    untuned = [settings[name] for name in space]
    are_numbers = all(isinstance(value, int | float) for value in untuned)
    options: dict[str, Any] = {
        "integer": integer,
        "log": log,
        "start": untuned if are_numbers else None,
    }
    if search.name == "random":
        return mvo.random_search(
            objective, lower, upper, search.evaluations(settings), seed, **options
        )
    budget, improved = search.budget(settings), search.name == "imvo"
    return mvo.minimize(
        objective,
        lower,
        upper,
        budget["universes"],
        budget["iterations"],
        improved,
        seed,
        **options,
    )
