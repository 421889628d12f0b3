"""Making the objects that a configuration names by `_target_`."""

import inspect
from functools import partial
from typing import Any

from hydra._internal.utils import _locate
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from esnfault.errors import EsnfaultError, concerning, require
from esnfault.experiment.run import Config, plan_of
from esnfault.models.fitting import Plan

SEED_ARGUMENTS = ("random_state", "seed")
EXTRAS = {"aeon": "peers"}


def planned(config: Config) -> Plan:
    """The model that `config` asks for, with the means to make a user's estimator or network."""
    kind = next((kind for kind in ("estimator", "network") if kind in config["model"]), None)
    if kind is None:
        return plan_of(config)
    with concerning(f"model.{kind}"):
        require(_is_target(config["model"][kind]), "must name a class by _target_")
        node = _seeded(config["model"][kind], config["seed"])
    target = _located(node["_target_"])
    arguments = {name: value for name, value in node.items() if name != "_target_"}
    # A class with plain arguments is what a model file can describe.
    is_plain = not (any(name.startswith("_") for name in arguments) or _holds_target(arguments))
    is_savable = kind == "network" and is_plain
    return plan_of(config, partial(target, **arguments) if is_savable else partial(_made, node))


def trainer_options(config: Config) -> dict[str, Any]:
    with concerning("trainer"):
        return _made(config["trainer"])


def takes(target: str, argument: str) -> bool:
    located = _located(target)
    try:
        return argument in inspect.signature(located).parameters
    except TypeError, ValueError:
        return False


def missing_extra(needer: str, extra: str) -> str:
    return f'{needer} needs the {extra} extra: pip install ".[{extra}]" in the checkout'


def _made(node: Config, **more: Any) -> Any:
    try:
        return instantiate(node, **more, _convert_="all")
    except InstantiationException as error:
        raise EsnfaultError(" ".join(str(error).splitlines()[:2])) from error


def _located(target: str) -> Any:
    try:
        # `get_object` would also print the error.
        return _locate(target)
    except (AttributeError, ImportError, ValueError) as error:
        cause, package = error.__cause__ or error, str(target).partition(".")[0]
        if package in EXTRAS and str(getattr(cause, "name", "")).startswith(package):
            raise EsnfaultError(missing_extra(target, EXTRAS[package])) from None
        raise EsnfaultError(
            f"{target} cannot be imported ({cause}): install it, or add its folder to PYTHONPATH"
        ) from None


def _seeded(node: Any, seed: int) -> Any:
    """`node` with the run's seed for each object that takes one and has none."""
    if isinstance(node, list):
        return [_seeded(each, seed) for each in node]
    if not isinstance(node, dict):
        return node
    node = {name: _seeded(value, seed) for name, value in node.items()}
    if not _is_target(node) or any(node.get(name) is not None for name in SEED_ARGUMENTS):
        return node
    return node | {name: seed for name in SEED_ARGUMENTS if takes(node["_target_"], name)}


def _is_target(node: Any) -> bool:
    return isinstance(node, dict) and "_target_" in node


def _holds_target(node: Any) -> bool:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return _is_target(node) or any(map(_holds_target, children))
