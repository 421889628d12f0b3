"""Choosing a file's channels: by request, as a model was trained, or all of its sensors."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from esnfault.errors import EsnfaultError, require
from esnfault.io.columns import SHORTEST_SIGNAL, Column, NoSignalError
from esnfault.io.formats import cwru
from esnfault.io.names import are_neighbours, names_a_sensor, split_unit, words
from esnfault.io.roles import Role, role_of
from esnfault.text import fold, some

Request = str | int | Sequence[str | int]

_HOW_TO_CHOOSE = "choose with `channel` (--channel, or data.channel in training)"


def _loosely(name: str) -> str:
    return fold(name).replace(".", "/").strip("/")


def _sensor(name: str) -> str:
    return _loosely(cwru.without_number(name))


class Channels:
    """A file's columns with their roles and names. Columns are referred to by their index."""

    def __init__(self, columns: list[Column], live_among: Callable[[list[int]], list[int]]) -> None:
        self.columns = columns
        self.live_among = live_among
        self.roles = [role_of(column, len(columns) == 1) for column in columns]
        # What a position counts: first what could be a sensor, then the rest but for the time.
        self.numbered = self.having(Role.SENSOR, Role.PULSES) + self.having(Role.TACHO, Role.SPEED)
        self.numbered += self.having(Role.COUNTER)
        self.names = self._unique_names()

    def having(self, *roles: Role) -> list[int]:
        return [index for index, role in enumerate(self.roles) if role in roles]

    def _unique_names(self) -> list[str]:
        own = [column.name for column in self.columns]
        sensors = (self.columns[index] for index in self.having(Role.SENSOR))
        parents = {column.parent for column in sensors if column.size >= SHORTEST_SIGNAL}
        places: Counter[str] = Counter()
        for index in self.numbered:
            parent = self.columns[index].parent
            places[parent] += 1
            prefix = f"{parent}/" if parent and len(parents) > 1 else ""
            own[index] = own[index] or f"{prefix}{places[parent]}"
        uses, seen, names = Counter(own), Counter[str](), []
        for name, column in zip(own, self.columns, strict=True):
            if uses[name] > 1 and column.parent:
                name = f"{column.parent}/{name}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return names

    def _listing(self) -> str:
        return some((self.names[index] for index in self.numbered), 20) or "none"

    def _other_names(self, index: int) -> set[str]:
        return {_sensor(self.names[index]), _loosely(self.columns[index].alias)} - {""}

    def _named(self, name: str) -> list[int]:
        """The column of this name, or the sensors in the matrix, sheet or group of this name."""
        if name in self.names and name:
            return [self.names.index(name)]
        bare = split_unit(name)[0] if not name[-1:].isalnum() else name
        for wanted in dict.fromkeys((_loosely(name), _loosely(bare))):
            found = [
                index
                for index, column in enumerate(self.columns)
                if wanted
                and wanted in map(_loosely, (self.names[index], column.name, column.full_name))
            ]
            if len(found) > 1:
                options = some([self.names[index] for index in found])
                raise EsnfaultError(f"{name!r} could be any of {options}; {_HOW_TO_CHOOSE}")
            if found:
                return found
        return [at for at in self.numbered if _loosely(name) in self._other_names(at)] or [
            index
            for index in self.having(Role.SENSOR)
            if _loosely(name) and _loosely(self.columns[index].parent) == _loosely(name)
        ]

    def requested(self, request: Request) -> list[int]:
        if isinstance(request, list | tuple):
            return [index for item in request for index in self.requested(item)]
        text = str(request).strip()
        if isinstance(request, str) and (found := self._named(text)):
            return found
        if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(self.numbered):
            return [self.numbered[int(text) - 1]]
        for separator in ",;+":
            if separator in text.strip(separator):
                return self.requested(text.split(separator))
        raise EsnfaultError(
            f"has no channel {text!r}; its channels are {self._listing()}; {_HOW_TO_CHOOSE}"
        )

    def _candidates(self, tacho: int | None) -> list[int]:
        """The columns that could be sensors, dead or live."""
        for index in self.having(Role.FREQUENCY):
            size = self.columns[index].size
            if all(self.columns[other].size == size for other in self.having(Role.SENSOR)):
                raise NoSignalError(
                    f"holds a spectrum (over {self.names[index] or 'frequency'}), not a time signal"
                )
        found = [
            index
            for index in self.having(Role.SENSOR) or self.having(Role.PULSES, Role.COUNTER)
            if index != tacho and not self._is_spectrum(index)
        ]
        if not found:
            others = some([name for name in self.names if name]) or "counters"
            raise NoSignalError(f"holds no sensor signal, only {others}")
        return [index for index in found if self.columns[index].size >= SHORTEST_SIGNAL] or found

    def _is_spectrum(self, index: int) -> bool:
        size = self.columns[index].size
        return any(self.columns[axis].size == size for axis in self.having(Role.FREQUENCY))

    def _are_related(self, indices: list[int]) -> bool:
        columns = [self.columns[index] for index in indices]
        return len({(column.parent, column.size, column.rate) for column in columns}) == 1

    def sensors(self, tacho: int | None) -> list[int]:
        candidates = self._candidates(tacho)
        found = self.live_among(candidates) or candidates
        if not self._are_related(found):
            options = [f"{self.names[i]} ({self.columns[i].size:,} points)" for i in found]
            raise EsnfaultError(
                f"holds several arrays that could each be the signal: {some(options, 20)}; "
                + _HOW_TO_CHOOSE
            )
        return found

    def _counterpart(self, name: str) -> list[int]:
        found = self._named(name) or self._named(_sensor(name))
        return found if len(found) == 1 else []

    def in_order_of(self, trained_on: Sequence[str], chosen: list[int]) -> list[int]:
        """A chosen channel with one of the model's names takes that place. Numbers are no names."""
        rest, places = list(chosen), dict[int, int]()
        for spelling in (str, _sensor):
            for place, name in enumerate(trained_on):
                same = [at for at in rest if spelling(name) == spelling(self.names[at])]
                if same and place not in places and not name.isdecimal():
                    places[place] = rest.pop(rest.index(same[0]))
        if len(chosen) != len(trained_on):
            return chosen
        return [places[place] if place in places else rest.pop(0) for place in range(len(chosen))]

    def like(self, trained_on: Sequence[str], tacho: int | None) -> list[int]:
        """The counterparts of the channels that a model was trained on."""
        candidates = self._candidates(tacho)
        found = [index for name in trained_on for index in self._counterpart(name)]
        if len(found) == len(trained_on) and set(found) <= set(self.numbered) - {tacho}:
            return found
        # A flat channel may be the very sensor that is wanted, so no other may take its place.
        if len(candidates) != len(trained_on):
            live = self.live_among(candidates)
            own_words = {word for name in trained_on for word in words(name)}
            dead = [self.names[index] for index in candidates if index not in live]
            if not any(names_a_sensor(name) or own_words & set(words(name)) for name in dead):
                candidates = live
        if len(candidates) == len(trained_on) and self._are_related(candidates):
            own = [self.names[index] for index in candidates]
            if len(own) == 1:
                pair = cwru.without_number(own[0]), cwru.without_number(trained_on[0])
                if not are_neighbours(*pair):
                    return candidates
            elif any(all(re.fullmatch(r"\d+", n) for n in names) for names in (own, trained_on)):
                return candidates
        raise EsnfaultError(
            f"the training recordings have {some(trained_on)}, but this file's channels are "
            f"{self._listing()}; {_HOW_TO_CHOOSE}"
        )

    def beside(self, chosen: list[int], *roles: Role, is_any_size: bool = False) -> int | None:
        """The column in one of these roles, best first, that runs alongside the chosen ones."""
        first = self.columns[chosen[0]]
        found = [
            index
            for role in roles
            for index in self.having(role)
            if index not in chosen
            and (
                self.columns[index].size == first.size
                or (is_any_size and self.columns[index].size > 2)
            )
        ]
        near = [index for index in found if self.columns[index].parent == first.parent]
        above = [index for index in found if first.parent.startswith(self.columns[index].parent)]
        return next(iter(near or above or (found if len(found) == 1 else [])), None)

    def check_together(self, indices: list[int]) -> None:
        columns = [self.columns[index] for index in indices]
        names = some([self.names[index] for index in indices])
        require(len(set(indices)) == len(indices), f"a channel is asked for twice: {names}")
        require(
            len({column.size for column in columns}) == 1
            and len({column.rate for column in columns} - {None}) <= 1,
            f"{names} differ in length or sample rate, so they cannot be read together",
        )
        for index in indices:
            require(
                not self.columns[index].fault, f"{self.names[index]} {self.columns[index].fault}"
            )
            require(
                self.roles[index] != Role.TIME, f"{self.names[index]} is the time, not a sensor"
            )
