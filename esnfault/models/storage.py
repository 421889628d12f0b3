"""One safetensors file a model. Loading never unpickles, and never imports a path it names."""

import json
import os
import zlib
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from esnfault import __version__, limits
from esnfault.baselines.user_estimator import UserEstimator
from esnfault.baselines.user_network import UserNetwork
from esnfault.data.measurement import References
from esnfault.data.preprocessing import Preprocessing
from esnfault.errors import EsnfaultError, concerning, require
from esnfault.files import write_bytes
from esnfault.models import plugins
from esnfault.models.detector_judge import DetectorJudge
from esnfault.models.judge import Judge
from esnfault.models.memory import Memory
from esnfault.models.migration import MIGRATIONS
from esnfault.models.model import Model
from esnfault.models.recipes import STAGES, stage_named
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.stage import Stage

FORMAT_VERSION = 2
FILE_NAME = "model.safetensors"
JUDGES = {kind.__name__: kind for kind in (Judge, DetectorJudge)}


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    with concerning(path):
        content = serialized(model)
    write_bytes(path, content)


def why_unsavable(model: Model) -> str | None:
    try:
        _stages_of(model.pipeline)
    except EsnfaultError as error:
        return str(error)
    return None


def serialized(model: Model) -> bytes:
    description = json.dumps(
        {
            "written_by": f"esnfault {__version__}",
            "name": model.name,
            "stages": _stages_of(model.pipeline),
            "judge": {"kind": type(model.judge).__name__, "settings": model.judge.settings()},
            "width": model.width,
            "preprocessing": model.preprocessing and asdict(model.preprocessing),
            "columns": model.columns,
            "seed": model.seed,
            "history": model.history,
        }
    )
    tensors = {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in _modules(model).state_dict().items()
    }
    _check_size(sum(tensor.nbytes for tensor in tensors.values()))
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": description,
        "checksum": _checksum(description, tensors),
    }
    return safetensors.torch.save(tensors, metadata)


def is_model(path: Path) -> bool:
    """Whether `path` is a run's folder, or a safetensors file under any name."""
    if not path.is_file():
        return (path / FILE_NAME).is_file()
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(23)[8:] == b'{"__metadata__"'


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model in a file, or in a run's folder, on the CPU."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    with concerning(file):
        require(file.is_file(), "no such model file")
        _check_size(file.stat().st_size)
        try:
            with safetensors.safe_open(file, "pt") as opened:
                metadata = opened.metadata() or {}
                require(
                    "format_version" in metadata and "model" in metadata, "not an esnfault model"
                )
                require(
                    metadata["format_version"] in map(str, (*MIGRATIONS, FORMAT_VERSION)),
                    f"has format version {metadata['format_version']}, and this esnfault reads "
                    f"up to {FORMAT_VERSION}: upgrade esnfault",
                )
                names = opened.keys()
                tensors = {name: opened.get_tensor(name) for name in names}
            model = _described(json.loads(metadata["model"]), tensors, metadata)
        except EsnfaultError:
            raise
        except OSError as error:
            raise EsnfaultError(f"cannot be read: {error.strerror or error}") from None
        except (
            safetensors.SafetensorError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            cause = str(error).partition("\n")[0]
            raise EsnfaultError(f"damaged, or not an esnfault model ({cause})") from None
    return model


def _described(
    saved: dict[str, Any], tensors: dict[str, Tensor], metadata: dict[str, str]
) -> Model:
    for each in saved["stages"]:
        _kind(each)
    require(
        metadata.get("checksum") == _checksum(metadata["model"], tensors),
        "damaged: its content does not match its checksum",
    )
    for version in range(int(metadata["format_version"]), FORMAT_VERSION):
        saved, tensors = MIGRATIONS[version](saved, tensors)
    cutting: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in (saved["preprocessing"] or {}).items()
    }
    model = Model(
        name=saved["name"],
        pipeline=Pipeline(_kind(each)(**each["settings"]) for each in saved["stages"]),
        judge=JUDGES[saved["judge"]["kind"]](**saved["judge"]["settings"]),
        memory=Memory(),
        references=References(),
        width=saved["width"],
        preprocessing=Preprocessing(**cutting) if cutting else None,
        columns=saved["columns"],
        seed=saved["seed"],
        history=saved["history"],
    )
    _modules(model).eval().load_state_dict(tensors)
    return model


def _stages_of(pipeline: Pipeline) -> list[dict[str, Any]]:
    """The stages as JSON values, which name only what is ours or is registered."""
    described = pipeline.describe()
    for stage, entry in zip(pipeline, described, strict=True):
        kind = type(stage)
        require(kind is not UserEstimator, "an estimator could only be saved with pickle")
        if isinstance(stage, UserNetwork):
            make: Any = stage.make if isinstance(stage.make, partial) else partial(stage.make)
            name = plugins.name_of(plugins.NETWORK_GROUP, make.func)
            require(
                name and not make.args,
                "a network is saved only if its arguments are plain values, and its package "
                f"registers its class as an entry point of {plugins.NETWORK_GROUP}",
            )
            entry["network"] = {"name": name, "arguments": make.keywords}
        elif STAGES.get(kind.__name__) is not kind:
            require(
                plugins.name_of(plugins.STAGE_GROUP, kind) == kind.__name__,
                f"the stage {kind.__name__} is saved only if its package registers it, under that "
                f"name, as an entry point of {plugins.STAGE_GROUP}",
            )
    return described


def _kind(entry: dict[str, Any]) -> Callable[..., Stage]:
    if entry["stage"] != UserNetwork.__name__:
        return stage_named(entry["stage"])
    network = plugins.registered(plugins.NETWORK_GROUP, entry["network"]["name"])
    return partial(UserNetwork, partial(network, **entry["network"]["arguments"]))


def _modules(model: Model) -> nn.Module:
    parts = {"stages": model.pipeline.stages, "judge": model.judge, "memory": model.memory}
    return nn.ModuleDict(parts | {"references": model.references})


def _check_size(size: int) -> None:
    require(
        size <= limits.MAX_MODEL_BYTES,
        f"{size / 2**30:.1f} GiB is above the limit of {limits.MAX_MODEL_BYTES / 2**30:g} GiB",
    )


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    checksum = zlib.crc32(description.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
