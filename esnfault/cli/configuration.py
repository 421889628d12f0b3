"""Composing and launching with Hydra, with its errors turned into ours."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, cast
from unittest import mock

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.errors import EsnfaultError, concerning, require
from esnfault.models.recipes import CONF, RECIPES, stage_defaults
from esnfault.models.search import SearchSettings

VERSION_BASE = "1.3"
# Hydra's own names for the output folder mean the same as `out`.
FOLDER_SETTINGS = ("out", "hydra.run.dir", "hydra.sweep.dir")
# Users' text and paths, which Hydra's grammar would refuse or read as numbers.
TEXT_SETTINGS = (
    *FOLDER_SETTINGS,
    *("cache.path", "data.path", "data.healthy", "data.channel", "data.tacho"),
    *("split.condition", "split.load"),
)
HYDRA_SYNTAX = re.compile(r"""null|\[.*\]|'.*'|".*"|(choice|range)\(.*\)""")
EXTRAS = {"joblib": "joblib", "submitit": "slurm"}


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def as_typed(overrides: Sequence[str], sweeping: bool) -> list[str]:
    """The overrides with users' text quoted. In a sweep, commas still part the values."""

    def fixed(override: str) -> str:
        key, equals, value = override.partition("=")
        require(equals or key.startswith("~"), f"{override}: an override has the form KEY=VALUE")
        # Lightning has too many options to list, and checks them itself.
        if key.startswith("trainer."):
            return f"++{override}"
        is_path = bool(value) and os.path.exists(value)  # noqa: PTH110 (Path raises on long text)
        if key_of(key) not in TEXT_SETTINGS or (HYDRA_SYNTAX.fullmatch(value) and not is_path):
            return override
        require(value, f"{key} needs a value")
        values = (
            value.split(",") if sweeping and key not in FOLDER_SETTINGS and not is_path else [value]
        )
        return f"{key}={','.join(map(quoted, values))}"

    return [fixed(override) for override in overrides]


def named_folder(overrides: Sequence[str]) -> Path | None:
    """The output folder that the overrides name, with any `${now:...}` filled in once."""
    named = [each for each in overrides if key_of(each) in FOLDER_SETTINGS]
    if not named:
        return None
    with concerning(key_of(named[-1])), _hydra():
        setup_globals()
        value = OverridesParser.create().parse_override(named[-1]).value()
        folder = OmegaConf.create({"out": value}).out
    return None if folder is None else Path(str(folder)).expanduser()


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    with _hydra(), hydra.initialize_config_dir(str(CONF), version_base=VERSION_BASE):
        return plain(hydra.compose("config", list(overrides)))


def plain(config: DictConfig) -> dict[str, Any]:
    with _hydra():
        return cast(
            dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        )


def launch(task: Callable[[DictConfig], None], arguments: Sequence[str]) -> None:
    """Run `task` as a Hydra application with these command-line arguments."""
    application = hydra.main(str(CONF), "config", VERSION_BASE)(task)
    # Hydra reads only sys.argv, and without this variable it prints errors and exits by itself.
    with (
        _hydra(),
        mock.patch.object(sys, "argv", ["esnfault", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        # Python 3.14's argparse rejects the lazy help of Hydra 1.3's --shell-completion.
        mock.patch.object(argparse.ArgumentParser, "_check_help"),
    ):
        application()


@cache
def _register_defaults() -> None:
    store = ConfigStore.instance()
    settings = {"data": DataSettings(), "split": SplitSettings(), "search": SearchSettings()}
    node = {name: asdict(cast(Any, each)) for name, each in settings.items()}
    store.store("settings", node, group="builtin", package="_global_")
    for name in RECIPES:
        store.store(name, stage_defaults(name), group="builtin/model")


@contextmanager
def _hydra() -> Iterator[None]:
    _register_defaults()
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise EsnfaultError(_explained(error)) from None


def _explained(error: Exception) -> str:
    message = str(error).partition("Config search path:")[0]
    if missing := re.search(r"Could not find 'hydra/launcher/(joblib|submitit)", message):
        return (
            f'this launcher needs an extra: pip install ".[{EXTRAS[missing[1]]}]" in the checkout'
        )
    if unknown := re.search(r"Could not override '(.*?)'\.\s", message):
        return (
            f"there is no setting {unknown[1]}: `esnfault train model=NAME --cfg job` lists a "
            "model's, and a sweep takes only those that all its models have"
        )
    if "Ambiguous value" in message:
        return message.partition("\n")[0] + ": to sweep over values, add -m to `esnfault train`"
    options = re.search(r"Could not find '(.*?)/(.*?)'", message)
    if options and (names := sorted(Path(CONF, options[1]).glob("*.yaml"))):
        known = ", ".join(each.stem for each in names)
        return f"{options[1]} must be one of {known}, not {options[2]!r}"
    if getattr(error, "override", None):
        return f"{cast(Any, error).override}: cannot be read as an override; put text in 'quotes'"
    return " ".join(message.split())
