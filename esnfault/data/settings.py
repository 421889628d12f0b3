"""The `data.*` and `split.*` settings, with their defaults."""

import os
from dataclasses import dataclass, field
from typing import Any

from esnfault import checks, limits
from esnfault.errors import require


@dataclass
class DataSettings:
    name: str = "simulated"
    path: str | None = None
    channel: Any = None
    sample_rate: float | None = None
    healthy: Any = None
    exclude: list[Any] = field(default_factory=list)

    window: int | None = None
    seconds: float | None = None  # of a long window; by default the model's own, and 0 for none
    cycles_from: str = "auto"
    rpm: float | None = None
    cylinders: int | None = None
    strokes: int = 4
    tacho: Any = None
    pulses: float | None = None
    missing_teeth: int | None = None
    angle_points: int | None = None

    snr_db: float | None = None
    seed: int = 0

    engine: str = "six_cylinder"
    cycles: int | None = None
    recordings: int = 3
    start: str = "random"

    def __post_init__(self) -> None:
        checks.choice("data", self.name, ("simulated", "files", "ucr", "cwru"))
        if self.name == "simulated":
            require(self.path is None, "data.path needs data=files, data=ucr or data=cwru")
        else:
            require(self.path is not None, f"data={self.name} needs data.path")
            is_path = isinstance(self.path, str | os.PathLike)
            require(is_path, f"data.path must be one path, as text, not {self.path!r}")
        checks.choice("data.cycles_from", self.cycles_from, ("auto", "rpm", "tacho", "signal"))
        require(self.strokes in (2, 4), f"data.strokes must be 2 or 4, not {self.strokes!r}")
        self.seed = checks.whole("data.seed", self.seed, 0)
        for name, low, high in (
            ("window", 2, limits.MAX_WINDOW),
            ("angle_points", 2, limits.MAX_WINDOW),
            ("cylinders", 1, limits.MAX_CYLINDERS),
            ("missing_teeth", 0, limits.MAX_WINDOW),
        ):
            if getattr(self, name) is not None:
                setattr(self, name, checks.whole(f"data.{name}", getattr(self, name), low, high))
        for name in ("sample_rate", "rpm", "pulses"):
            if getattr(self, name) is not None:
                setattr(self, name, checks.positive(f"data.{name}", getattr(self, name)))
        if self.seconds is not None:
            checks.number("data.seconds", self.seconds)
        if self.snr_db is not None:
            checks.number("data.snr_db", self.snr_db, -100, 300)
        require(
            self.window is None or (self.cycles_from == "auto" and self.angle_points is None),
            "data.window cuts fixed windows: set it to null to use cycles_from or angle_points",
        )
        if not isinstance(self.exclude, list):
            self.exclude = [self.exclude]


@dataclass
class SplitSettings:
    name: str = "auto"
    condition: Any = None
    rpm: float | None = None
    load: Any = None
    test_share: float = 1 / 3
    val_share: float = 0.2
    train_share: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        methods = ("auto", "recording", "time", "condition", "random", "column")
        checks.choice("split", self.name, methods)
        checks.positive("split.test_share", self.test_share, 0.9)
        checks.positive("split.val_share", self.val_share, 0.9)
        checks.positive("split.train_share", self.train_share, 1)
        self.seed = checks.whole("split.seed", self.seed, 0)
        if self.rpm is not None:
            checks.positive("split.rpm", self.rpm)
        if (self.condition, self.rpm, self.load) != (None, None, None):
            require(
                self.name in ("auto", "condition"),
                f"split.condition, split.rpm and split.load do not apply to split={self.name}",
            )
            self.name = "condition"
