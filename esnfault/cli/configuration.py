"""Composing and launching with Hydra, with its errors turned into ours."""

import argparse
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from esnfault.cli.targets import missing_extra
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.errors import EsnfaultError, require
from esnfault.models.recipes import CONF, stage_defaults
from esnfault.models.search import SearchSettings

PRIMARY = "config"
# Hydra's own names for the output folder mean the same as `out`.
FOLDER_SETTINGS = ("hydra.run.dir", "hydra.sweep.dir")
# Users' text and paths, which Hydra's grammar would refuse or read as numbers.
TEXT_SETTINGS = (
    *("out", "cache.path", "data.path", "data.healthy", "data.channel", "data.tacho"),
    *("split.condition", "split.load"),
)
# What these belong to has too many options to list, and checks them itself.
OPEN_SETTINGS = ("trainer.", "model.estimator.", "model.network.")
HYDRA_SYNTAX = re.compile(r"""null|\[.*\]|'.*'|".*"|(choice|range)\(.*\)""")
LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_slurm": "slurm", "submitit_local": "slurm"}
COMPOSITION_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError)


class Application:
    """Hydra, with our configuration and the user's.

    `hydra.main` would read `sys.argv`, exit by itself, and not compose without running.
    """

    def __init__(self, config_dir: str | None = None, config_name: str | None = None) -> None:
        version.setbase("1.3")
        search_path = create_config_search_path(str(CONF))
        if config_dir is not None:
            folder = Path(config_dir).expanduser().absolute()
            require(folder.is_dir(), f"--config-dir {config_dir}: no such folder")
            # A user's file goes before ours of the same name, but never before our config.yaml.
            behind = "schema" if (folder / f"{PRIMARY}.yaml").exists() else "main"
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(behind))
        self.loader = ConfigLoaderImpl(search_path)
        self.hydra = Hydra("esnfault", self.loader)
        self.name = config_name or PRIMARY
        self._register_defaults()

    def compose(self, overrides: Sequence[str], sweeping: bool = False) -> DictConfig:
        """The configuration with Hydra's own part. Swept settings keep their defaults."""
        if not sweeping:
            require_one_run(overrides)
        mode = RunMode.MULTIRUN if sweeping else RunMode.RUN
        # Hydra meets some overrides with a bare assertion or one of Python's own errors.
        with explained((Exception,)):
            composed = self.loader.load_configuration(self.name, list(overrides), mode)
        require(
            {"out", "data", "model", "compare"} <= composed.keys(),
            f"--config-name {self.name}: the file must begin with `defaults: [config, _self_]`",
        )
        for group in ("data", "model", "split", "search", "trainer", "cache", "compare"):
            require(OmegaConf.is_dict(composed.get(group)), f"{group} must hold its settings")
        return composed

    def launch(self, task: Callable[..., Any], overrides: Sequence[str], sweeping: bool) -> Any:
        """What Hydra returns for one run of `task`, or its sweeper for a sweep."""
        start = self.hydra.multirun if sweeping else self.hydra.run
        mode = "MULTIRUN" if sweeping else "RUN"
        with explained():
            return start(self.name, task, [*overrides, f"hydra.mode={mode}"])

    def answer(self, flags: argparse.Namespace, overrides: list[str]) -> bool:
        """Print what one of Hydra's flags asks for. False if none does."""
        require(flags.cfg or not (flags.resolve or flags.package), "this flag needs --cfg")
        # Python 3.14's argparse rejects the lazy help text in the parser that Hydra 1.3 builds.
        setattr(argparse.ArgumentParser, "_check_help", lambda *_: None)  # noqa: B010
        try:
            with explained():
                if flags.shell_completion:
                    self.hydra.shell_completion(self.name, overrides)
                elif flags.hydra_help:
                    self.hydra.hydra_help(self.name, get_args_parser(), flags)
                elif flags.info:
                    self.hydra.show_info(flags.info, self.name, overrides)
                elif flags.cfg:
                    # Hydra's own part refers to `out`, so it cannot be resolved without the rest.
                    kind = "all" if flags.cfg == "hydra" and flags.resolve else flags.cfg
                    package = flags.package or (None if kind == flags.cfg else "hydra")
                    self.hydra.show_cfg(self.name, overrides, kind, package, flags.resolve)
                else:
                    return False
        finally:
            delattr(argparse.ArgumentParser, "_check_help")
        return True

    def _register_defaults(self) -> None:
        store = ConfigStore.instance()
        settings = {"data": DataSettings(), "split": SplitSettings(), "search": SearchSettings()}
        node = {name: asdict(cast(Any, each)) for name, each in settings.items()}
        store.store("settings", node, group="builtin", package="_global_")
        for option in self.loader.repository.get_group_options("model"):
            defaults = {"name": option}
            # A file that is wrong gets its error when it is chosen.
            with suppress(*COMPOSITION_ERRORS, ValueError, OSError):
                declared = defaults | self._declared(f"model/{option}")
                defaults = stage_defaults(declared["name"], declared)
            store.store(option, defaults, group="builtin/model")

    def _declared(self, path: str) -> dict[str, Any]:
        """What a model's file says, with the files that it builds on."""
        loaded = self.loader.repository.load_config(path)
        assert loaded is not None
        config: Any = loaded.config
        if loaded.defaults_list:
            config = self.loader.load_configuration(path, [], RunMode.RUN)
        declared: Any = OmegaConf.to_container(config)
        require(isinstance(declared, dict), f"{path} must hold settings")
        return declared.get("model", declared)


def require_one_run(overrides: Sequence[str]) -> None:
    with explained():
        parsed = OverridesParser.create().parse_overrides(list(overrides))
    for each in parsed:
        advice = "to sweep over values, add -m to `esnfault train`"
        require(not each.is_sweep_override(), f"{each.input_line}: {advice}")


def values_of(override: str) -> list[Any]:
    """The values that an override sweeps over or lists, or its one value."""
    with explained():
        parsed = OverridesParser.create().parse_override(override)
        values = list(parsed.sweep_iterator()) if parsed.is_sweep_override() else parsed.value()
    return values if isinstance(values, list) else [values]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def as_typed(overrides: Sequence[str], sweeping: bool) -> list[str]:
    """The overrides with users' text quoted. In a sweep, commas still part the values."""

    def fixed(override: str) -> str:
        key, equals, value = override.partition("=")
        require(equals or key.startswith("~"), f"{override}: an override has the form KEY=VALUE")
        if key.startswith(OPEN_SETTINGS):
            return f"++{override}"
        key = "out" if key in FOLDER_SETTINGS else "experiment" if key == "+experiment" else key
        is_path = bool(value) and os.path.exists(value)  # noqa: PTH110 (Path raises on long text)
        if key_of(key) not in TEXT_SETTINGS or (HYDRA_SYNTAX.fullmatch(value) and not is_path):
            return key + equals + value
        require(value, f"{key} needs a value")
        values = value.split(",") if sweeping and key != "out" and not is_path else [value]
        return f"{key}={','.join(map(quoted, values))}"

    return [fixed(override) for override in overrides]


def out_as_written(composed: DictConfig, sweeping: bool) -> str | None:
    """The output folder before interpolation, under whichever of its names the user has set."""
    written: Any = OmegaConf.to_container(composed)
    hydras = written["hydra"]["sweep" if sweeping else "run"]["dir"]
    is_typed = "out" in map(key_of, written["hydra"]["overrides"]["task"])
    out = written["out"] if is_typed or hydras == "${out}" else hydras
    return None if out is None else str(out)


def folder_of(composed: DictConfig, written: str) -> Path:
    """The folder that `written` names, with its interpolations filled in."""
    with explained():
        HydraConfig.instance().set_config(composed)
        composed.out = written
        return Path(str(composed.out)).expanduser()


def into(folder: Path) -> list[str]:
    """Overrides that make `folder` the output folder under each of its names."""
    return [f"{key}={quoted(folder)}" for key in ("out", *FOLDER_SETTINGS)]


def plain(composed: DictConfig) -> dict[str, Any]:
    """A job's settings, resolved."""
    with explained():
        own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
        return cast(
            dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
        )


@contextmanager
def explained(errors: tuple[type[Exception], ...] = COMPOSITION_ERRORS) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise EsnfaultError(_explanation(error)) from None


def _explanation(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == "hydra/launcher" and option in LAUNCHER_EXTRAS:
            return missing_extra("this launcher", LAUNCHER_EXTRAS[option])
        if error.options:
            return f"{group} must be one of {', '.join(error.options)}, not {option!r}"
        return f"there is no {error.missing_cfg_file}.yaml: give its folder with --config-dir"
    if isinstance(error, OverrideParseException):
        return f"{error.override}: cannot be read as an override; put text in 'quotes'"
    if isinstance(cause := error.__cause__, ConfigAttributeError | ConfigKeyError):
        return (
            f"there is no setting {cause.full_key}: `esnfault train model=NAME --cfg job` lists a "
            "model's, and a sweep takes only those that all its models have"
        )
    lead = "" if isinstance(error, COMPOSITION_ERRORS) else "Hydra cannot compose these settings:"
    return " ".join(f"{lead} {error} {cause or ''}".split())
