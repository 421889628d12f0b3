"""Dividing windows into training, validation and test sets without leaks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esnfault.data.dataset import Dataset, digest
from esnfault.data.origins import SAME_SPEED
from esnfault.data.settings import SplitSettings
from esnfault.errors import EsnfaultError, require
from esnfault.nn.context import Context, positions_of
from esnfault.text import name_key, some

SENTENCES = {
    "recording": "Whole recordings were held out, class by class; this does not show how the model "
    "does at a speed or load, or on a machine, that it was not trained on.",
    "group": "The whole group {} was held out, so this shows how the model does on a machine or "
    "mounting that it was not trained on.",
    "condition": "The whole condition {} was held out; this does not show how the model does at "
    "other unseen conditions or on another machine.",
    "time": "The end of each recording was held out; training and test share their recordings, so "
    "this does not show how the model does on a new recording.",
    "random": "Windows were split at random, which is leaky: training and test share their "
    "recordings, so this does not show how the model does on a new recording.",
    "column": "The data's own training and test sets were used; this shows no more than that "
    "split was made to show.",
}


@dataclass(frozen=True)
class Split:
    """Positions of windows. `train` and `val` together are the training side."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    method: str
    sentence: str

    @property
    def training_side(self) -> np.ndarray:
        return np.sort(np.concatenate([self.train, self.val]))

    def content_hash(self) -> str:
        return digest(self.train, self.val, self.test)


class HeldOut(NamedTuple):
    mask: np.ndarray
    method: str
    condition: str = ""
    by_time: Sequence[int] = ()  # classes with a single recording


def make_split(data: Dataset, settings: SplitSettings) -> Split:
    """Every class must reach the training set, unless only the healthy one does, for a detector."""
    method, classes = settings.name, data.classes
    if method == "auto" and (data.context.side != "").any():
        method = "column"
    if method == "column":
        require(
            (data.context.side != "").all(),
            "split=column needs a split for every recording: fill in the manifest's split column",
        )
        test = HeldOut(data.context.side == "test", method)
        require(test.mask.any(), "the split column has no test recording: mark some, or remove it")
    elif method == "condition":
        test = _named_condition(data, settings)
    else:
        test = _hold_out(data, method, settings.test_share, settings.seed)
        if data.context.overlaps.any() and (method == "time" or not test.mask.any()):
            names = some(classes[label] for label in np.unique(data.labels[data.context.overlaps]))
            raise EsnfaultError(
                f"the files of {names} overlap, so the end of one is training data in another: "
                "join each recording's pieces into one file. `esnfault inspect` names them"
            )
        require(
            test.mask.any(),
            "too few recordings or windows to hold any out for testing. Recordings that share a "
            "group, or any samples, count as one: add others"
            + ", or accept split=time"
            * (method != "time"),
        )

    rest = np.flatnonzero(~test.mask)
    if method == "column" and (data.context.side == "val").any():
        is_val = data.context.side[rest] == "val"
    else:
        is_val = validation_mask(data[rest], test.method, settings.val_share, settings.seed)
    train, val = (_thinned(data, part, settings) for part in (rest[~is_val], rest[is_val]))
    untrained = [classes[label] for label in np.setdiff1d(data.labels, data.labels[train])]
    is_detection = [classes[label] for label in np.unique(data.labels[rest])] == [data.healthy]
    require(
        len(train) and (is_detection or not untrained),
        f"split={method} leaves no training data for {some(untrained)}",
    )
    sentence = _sentence(data, test)
    return Split(train, val, np.flatnonzero(test.mask), test.method, sentence)


def validation_mask(
    data: Dataset[Any], method: str = "auto", share: float = SplitSettings.val_share, seed: int = 0
) -> np.ndarray:
    """Part of the training side, by the rule that held out the test set where that can be done."""
    if method == "condition" and (held := _whole_condition(data, seed)):
        return held.mask
    method = method if method in ("time", "random", "recording") else "auto"
    return _hold_out(data, method, share, seed + 1).mask


def _hold_out(data: Dataset[Any], method: str, share: float, seed: int) -> HeldOut:
    if method == "time":
        return HeldOut(_ends(data, share), method)
    if method == "random":
        return HeldOut(_random_share(data.labels, share, seed), method)
    # Overlapping pieces have no one end to hold out.
    in_pieces = set(data.labels[data.context.overlaps].tolist())
    counts = _count_by(data.labels, data.context.original)
    lone = [label for label, count in counts.items() if count == 1 and label not in in_pieces]
    is_lone = np.isin(data.labels, lone)
    mask = _ends(data, share) & is_lone
    if is_lone.all():
        return HeldOut(mask, "time")
    # Copies and group mates of a recording that is split by time stay out of the test set.
    is_free = ~np.isin(data.context.group, data.context.group[is_lone])
    others, held = data[is_free], None
    if method == "auto" and _one_recording_per_condition(others):
        held = _whole_condition(others, seed)
    held = held or HeldOut(_whole_groups(others, share, seed), "recording")
    mask[is_free] = held.mask
    return held._replace(mask=mask, by_time=lone)


def _count_by(keys: np.ndarray, values: np.ndarray) -> Counter:
    """For each key, the number of different values that occur with it."""
    return Counter(key for key, _ in set(zip(keys.tolist(), values.tolist(), strict=True)))


def _one_recording_per_condition(data: Dataset[Any]) -> bool:
    cells = np.char.add(np.char.add(data.labels.astype(str), " "), data.context.condition)
    return set(_count_by(cells, data.context.original).values()) == {1}


def _ends(data: Dataset[Any], share: float) -> np.ndarray:
    """The last windows of each recording. Each copy of a recording is cut at the same place."""
    mask = np.zeros(len(data), bool)
    for positions in positions_of(data.context.recording):
        mask[positions[len(positions) - _part(len(positions), share) :]] = True
    return mask


def _part(count: int, share: float) -> int:
    """A share of `count` things: at least one, but never all."""
    return min(max(round(share * count), 1), count - 1)


def _random_share(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    mask, generator = np.zeros(len(labels), bool), np.random.default_rng(seed)
    for label in np.unique(labels):
        positions = generator.permutation(np.flatnonzero(labels == label))
        mask[positions[: _part(len(positions), share)]] = True
    return mask


def _whole_groups(data: Dataset[Any], share: float, seed: int) -> np.ndarray:
    """A share of each class's groups, spread over its conditions, never a class's last one."""
    classes_of: dict[int, set[int]] = defaultdict(set)
    groups_of: dict[int, dict[int, str]] = defaultdict(dict)
    columns = data.context.group.tolist(), data.labels.tolist(), data.context.condition.tolist()
    for group, label, condition in zip(*columns, strict=True):
        classes_of[group].add(label)
        groups_of[label][group] = condition
    left = {label: len(groups) for label, groups in groups_of.items()}
    held, generator = set(), np.random.default_rng(seed)
    for label in sorted(groups_of, key=lambda label: (left[label], label)):
        conditions, taken = groups_of[label], Counter[str]()
        turns = {}
        for group in generator.permutation(list(conditions)).tolist():
            turns[group] = taken[conditions[group]]
            taken[conditions[group]] += 1
        keep = len(conditions) - _part(len(conditions), share)
        for group in sorted(turns, key=turns.__getitem__):
            is_spare = group not in held and all(left[each] > 1 for each in classes_of[group])
            if left[label] > keep and is_spare:
                held.add(group)
                for each in classes_of[group]:
                    left[each] -= 1
    return np.isin(data.context.group, list(held))


def conditions_in(context: Context) -> list[str]:
    """The named conditions, numbers in numerical order."""

    def order(name: str) -> tuple[float, str]:
        leading = name[: len(name) - len(name.lstrip("0123456789"))]
        return float(leading or "inf"), name

    return sorted(set(context.condition.tolist()) - {""}, key=order)


def can_hold_out(data: Dataset[Any], mask: np.ndarray) -> bool:
    """Whether the rest still has every class, and shares no group with `mask`."""
    keeps_classes = np.isin(data.labels[mask], data.labels[~mask]).all()
    return bool(
        keeps_classes and not np.isin(data.context.group[mask], data.context.group[~mask]).any()
    )


def _whole_condition(data: Dataset[Any], seed: int, partial: bool = False) -> HeldOut | None:
    """A condition that has every class, or with `partial` the most; for seed 0 the middle one."""
    coverage = _count_by(data.context.condition, data.labels)
    least = 1 if partial else len(np.unique(data.labels))
    names = [
        name
        for name in conditions_in(data.context)
        if coverage[name] >= least and can_hold_out(data, data.context.condition == name)
    ]
    if not names:
        return None
    most = max(coverage[name] for name in names)
    names = [name for name in names if coverage[name] == most]
    name = names[(len(names) // 2 + seed) % len(names)]
    return HeldOut(data.context.condition == name, "condition", name)


def _named_condition(data: Dataset[Any], settings: SplitSettings) -> HeldOut:
    mask, named = np.ones(len(data), bool), []
    for column, field in (("condition", "condition"), ("rpm", "nominal_rpm"), ("load", "load")):
        wanted, values = getattr(settings, column), getattr(data.context, field)
        if wanted is None:
            continue
        if column == "rpm":
            matches = np.abs(values - wanted) <= SAME_SPEED * wanted
            known = sorted({f"{value:.0f}" for value in values[~np.isnan(values)]})
        else:
            known = sorted(set(values.tolist()) - {""})
            matches = np.isin(
                values, [name for name in known if name_key(name) == name_key(wanted)]
            )
        require(
            matches.any(),
            f"split.{column}={wanted} matches no recording; "
            f"the data has {some(known, 20) or 'none'}",
        )
        mask &= matches
        named.append(str(wanted) if column == "condition" else f"{column}={wanted}")
    if not named:
        if held := _whole_condition(data, settings.seed, partial=True):
            return held
        raise EsnfaultError(
            "split=condition found no condition to hold out: it needs a condition, rpm or load "
            "column, and a value without which every class and group stays whole"
        )
    name = ", ".join(named)
    require(mask.any(), f"no recording has {name}")
    require(
        not np.isin(data.context.group[mask], data.context.group[~mask]).any(),
        f"holding out {name} would put one group or recording on both sides of the split",
    )
    return HeldOut(mask, "condition", name)


def _thinned(data: Dataset[Any], positions: np.ndarray, settings: SplitSettings) -> np.ndarray:
    if settings.train_share == 1:
        return positions
    return positions[
        ~_random_share(data.labels[positions], 1 - settings.train_share, settings.seed)
    ]


def _what_is_new(context: Context, test: HeldOut) -> str:
    """What the test set really has that the training side lacks, however it was chosen."""

    def unseen(values: np.ndarray) -> list[str]:
        tested, trained = (set(values[part].tolist()) for part in (test.mask, ~test.mask))
        return [] if tested & trained or "" in tested else sorted(tested)

    machines, conditions = unseen(context.machine), unseen(context.condition)
    if machines:
        return SENTENCES["group"].format(some(machines))
    if test.method == "column" and conditions:
        return SENTENCES["condition"].format(some(conditions))
    return SENTENCES[test.method].format(test.condition)


def _sentence(data: Dataset[Any], test: HeldOut) -> str:
    sentence, classes = _what_is_new(data.context, test), data.classes
    if test.by_time:
        names = some(classes[label] for label in sorted(test.by_time))
        sentence += f" With a single recording, {names} could only be tested on its own end."
    if len(untested := np.setdiff1d(data.labels, data.labels[test.mask])):
        sentence += f" The test set has no {some(classes[label] for label in untested)}."
    return sentence
