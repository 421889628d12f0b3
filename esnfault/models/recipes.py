"""The named models: which stages each one chains, and its settings."""

import copy
import difflib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from esnfault import checks
from esnfault.baselines.stages import CNN, DBN, WDCNN, Recurrent
from esnfault.baselines.user_estimator import UserEstimator
from esnfault.baselines.user_network import UserNetwork
from esnfault.errors import concerning, require
from esnfault.models import plugins
from esnfault.models.judge import MIN_CONFIDENCE
from esnfault.nn.autoencoder import Autoencoder
from esnfault.nn.bispectrum import BispectrumPlane, BispectrumValues
from esnfault.nn.committee import Committee
from esnfault.nn.detector import Detector
from esnfault.nn.fixed_conv import FixedConv
from esnfault.nn.fixed_length import FixedLength
from esnfault.nn.kernel_readout import KernelReadout
from esnfault.nn.machine_views import MachineViews
from esnfault.nn.mspca import MSPCA
from esnfault.nn.multiview import MultiView
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.random_layer import RandomLayer
from esnfault.nn.readout import Readout
from esnfault.nn.reservoir import Reservoir
from esnfault.nn.scaling import Gain, Standardize
from esnfault.nn.spectrum import LogSpectrum
from esnfault.nn.stage import Stage
from esnfault.nn.wavelet_energies import WaveletEnergies

# A wheel has the folder inside the package; a checkout has it beside the package.
CONF = next(root / "conf" for root in Path(__file__).parents[1:3] if (root / "conf").is_dir())


class Recipe(NamedTuple):
    """`front` turns signals into a table of features, and `head` classifies that."""

    front: tuple[type[Stage], ...]
    head: tuple[type[Stage], ...] = ()
    table_front: tuple[type[Stage], ...] = ()  # what a user's own table needs in place of `front`
    seconds: float | None = None  # of its windows, if it wants more than one engine cycle

    def stages(self, input: str) -> tuple[type[Stage], ...]:
        return (*(self.table_front if input == "features" else self.front), *self.head)


RECIPES = {
    "multiview_esn": Recipe((Gain, MachineViews), (Committee,), (Standardize,), 1.0),
    "deep_esn": Recipe(
        (Gain, BispectrumValues, BispectrumPlane, FixedConv),
        (Standardize, Autoencoder, Reservoir, Readout),
    ),
    "elm": Recipe((MSPCA, WaveletEnergies), (Standardize, RandomLayer, Readout)),
    "ss_elm": Recipe((MSPCA, WaveletEnergies), (Readout,)),
    "esn": Recipe((Gain, FixedLength), (Standardize, Reservoir, Readout)),
    "spectrum_ridge": Recipe((Gain, LogSpectrum), (Standardize, Readout)),
    "cnn": Recipe((Gain, BispectrumValues, CNN)),
    "cnn_bn": Recipe((Gain, BispectrumValues, CNN)),
    "lstm": Recipe((Gain, Recurrent)),
    "gru": Recipe((Gain, Recurrent)),
    "dbn": Recipe((Gain, FixedLength), (Standardize, DBN)),
    "wdcnn": Recipe((Gain, FixedLength, WDCNN)),
}
DEFAULT_MODEL = "multiview_esn"
DETECTOR_STAGES: tuple[type[Stage], ...] = (Gain, Detector)

# A model of the user's has one of these settings, in place of a name in `RECIPES`.
OWN_KINDS = ("estimator", "network", "stages")
MADE_BY_USER = {
    "estimator": Recipe((FixedLength, UserEstimator)),
    "network": Recipe((Gain, FixedLength, UserNetwork)),
}

# A model file may name these, and those that installed packages register.
STAGES = {
    stage.__name__: stage
    for recipe in RECIPES.values()
    for stage in (
        *recipe.stages("signals"),
        *recipe.table_front,
        *DETECTOR_STAGES,
        MultiView,
        KernelReadout,
    )
}


def stage_named(name: str) -> type[Stage]:
    stage = STAGES.get(name) or plugins.registered(plugins.STAGE_GROUP, name)
    is_stage = isinstance(stage, type) and issubclass(stage, Stage) and stage.__name__ == name
    require(is_stage, f"the entry point {name} must be a subclass of Stage with that name")
    return stage


def recipe_of(name: str, settings: Mapping[str, Any]) -> Recipe:
    kinds = _own_kinds(settings)
    require(len(kinds) < 2, f"model {name} has both {' and '.join(kinds)}: keep one")
    if not kinds:
        return RECIPES[checks.choice("model", name, RECIPES)]
    if kinds != ["stages"]:
        return MADE_BY_USER[kinds[0]]
    with concerning("model.stages"):
        names = settings["stages"]
        require(isinstance(names, list) and names, "must be a list of the stages' names")
        return Recipe(tuple(stage_named(str(each)) for each in names))


def stage_defaults(name: str, declared: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of a model, at its stages' own defaults. Stages share a setting by its name."""
    recipe = recipe_of(name, declared)
    settings: dict[str, Any] = {"name": name}
    for stage in (*DETECTOR_STAGES, *recipe.stages("signals")):
        settings |= stage.defaults()
    settings.pop("seed", None)
    settings = {key: list(v) if isinstance(v, tuple) else v for key, v in settings.items()}
    return settings | {
        "min_confidence": MIN_CONFIDENCE,
        "without": [],
        "search_space": {},
        "search_budget": {},
    }


@cache
def _configured(name: str) -> dict[str, Any]:
    import yaml

    return yaml.safe_load((CONF / "model" / f"{name}.yaml").read_text(encoding="utf-8"))


def model_settings(name: str, changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The stages' defaults, under the model's YAML file, under `changes`."""
    settings, own = stage_defaults(name, changes or {}), _own_kinds(changes or {})
    settings |= dict.fromkeys(own) if own else copy.deepcopy(_configured(name))
    for key in changes or {}:
        close = difflib.get_close_matches(str(key), settings, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(settings)}"
        require(key in settings, f"model {name} has no setting {key}; {hint}")
    changed = settings | dict(changes or {})
    require(isinstance(changed["search_budget"], Mapping), "search_budget must be a dictionary")
    return changed | {"search_budget": settings["search_budget"] | changed["search_budget"]}


def build_pipeline(
    name: str,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    input: str = "signals",
    make: Callable[..., Any] | None = None,
) -> Pipeline:
    """The unfitted pipeline of a named model. With `input="features"`, its head alone.

    `make` gives the estimator or network of a user's own model.
    """
    settings = model_settings(name, settings) | {"seed": checks.whole("seed", seed, 0)}
    recipe = recipe_of(name, settings)
    if checks.choice("input", input, ("signals", "features")) == "features":
        require(recipe.head, f"{name} is a network on signals and cannot take input='features'")
    stages = _without(settings["without"], recipe.stages(input))
    if recipe not in MADE_BY_USER.values():
        return Pipeline(stage().with_settings(settings) for stage in stages)
    require(make, f"model {name} is made from its YAML file, by `esnfault train` or `compare`")
    last: Callable[..., Stage] = stages[-1]
    made = [*(stage() for stage in stages[:-1]), last(make)]
    return Pipeline(stage.with_settings(settings) for stage in made)


def build_detector(settings: dict[str, Any]) -> Pipeline:
    """What takes any model's place when the training data is all healthy."""
    return Pipeline(stage().with_settings(settings) for stage in DETECTOR_STAGES)


def changed_settings(name: str, pipeline: Pipeline, input: str) -> dict[str, Any]:
    """The settings that make `build_pipeline(name, ...)` give these stages."""
    usual = model_settings(name)
    own = {key: value for stage in pipeline for key, value in stage.settings().items()}
    stages, kinds = RECIPES[name].stages(input), {type(stage) for stage in pipeline}
    if Detector not in kinds:
        left_out = {each.optional_as for each in stages if each not in kinds}
        own["without"] = sorted(filter(None, left_out))
    return {key: value for key, value in own.items() if key in usual and value != usual[key]}


def _own_kinds(settings: Mapping[str, Any]) -> list[str]:
    return [kind for kind in OWN_KINDS if kind in settings]


def _without(names: Any, stages: tuple[type[Stage], ...]) -> list[type[Stage]]:
    optional = {stage.optional_as: stage for stage in stages if stage.optional_as}
    names = [names] if isinstance(names, str) else names
    require(not names or optional, "model.without: this model has no stage that can be left out")
    left_out = {checks.choice("each of model.without", name, optional) for name in names or ()}
    return [stage for stage in stages if stage.optional_as not in left_out]
