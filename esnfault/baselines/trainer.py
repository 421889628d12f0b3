"""Running Lightning's Trainer on a stage's network."""

import copy
import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from esnfault.baselines.checkpoint import ResumePoint, SafeCheckpointIO
from esnfault.baselines.ddp import LoopbackDDP, OneMachine
from esnfault.baselines.module import Learner
from esnfault.baselines.network_stage import NetworkStage
from esnfault.baselines.options import callbacks_of, checked_options, listed, loggers_of
from esnfault.baselines.processes import sharing_processes
from esnfault.data.datamodule import PreparedDataModule
from esnfault.data.dataset import digest
from esnfault.errors import DivergedError, EsnfaultError, require
from esnfault.limits import SMALLEST_BATCH
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Training

# A fit may be resumed under other values of these.
INCIDENTAL = ("callbacks", "logger", "max_time", "plugins", "profiler")


def train(
    stage: NetworkStage,
    network: nn.Module,
    x: Batch,
    labels: Tensor,
    held: Tensor,
    training: Training,
) -> dict[str, Any]:
    """Train a copy of the network on the items that are not `held`, and give `Learner`'s record."""
    options, held_out = checked_options(training.trainer, stage.sizes.device), bool(held.any())
    callbacks, earlier = callbacks_of(training, held_out), None
    if training.folder is not None:
        decisive = sorted(each for each in options.items() if each[0] not in INCIDENTAL)
        arrays = [x.samples, x.starts, x.lengths] if isinstance(x, Signals) else [x]
        contents = digest(*arrays, labels, held, next(network.parameters()).detach())
        resume = ResumePoint(training.folder, f"{stage.settings()} {network} {decisive} {contents}")
        callbacks, earlier = [*callbacks, resume], resume.earlier()
    items, seed = torch.arange(len(x)), stage.generator(stage.seed).initial_seed()
    # Without validation items, a few others show whether the last step broke the network.
    learning, validation = items[~held], items[held] if held_out else items[:SMALLEST_BATCH]
    with _contained(options["accelerator"] != "cpu"):
        trainer = _trainer(options | {"callbacks": callbacks}, training, stage.epochs)
        count, device = trainer.world_size, trainer.strategy.root_device
        require(
            len(learning) >= SMALLEST_BATCH * count,
            f"{len(learning)} examples are too few to train on {count} devices",
        )
        network = copy.deepcopy(network)  # Lightning may change its precision
        if not earlier:
            stage.prepare(network.to(device), x[learning].to(device))
        x = x.to(torch.device("cpu") if isinstance(trainer.strategy, LoopbackDDP) else device)
        data = PreparedDataModule(x, labels, learning, validation, stage.batch_size, seed)
        learner = Learner(network.cpu(), stage, seed, held_out)
        trainer.fit(learner, datamodule=data, ckpt_path=earlier)
    epochs = len(learner.record["history"])
    require(epochs, "the trainer's options allow no training step at all")
    require(
        not learner.record["diverged"],
        f"training diverged in epoch {epochs}, where the loss is not finite: "
        f"lower learning_rate from {stage.learning_rate:g}, and check that the input is scaled",
        DivergedError,
    )
    return learner.record


def _trainer(options: dict[str, Any], training: Training, epochs: int) -> Trainer:
    callbacks, copies = options["callbacks"], sharing_processes(options)
    plugins = [*listed(options.get("plugins")), SafeCheckpointIO()]
    if copies == 1:
        machine = OneMachine()
        machine.set_global_rank(0)  # or loggers would stay silent in srun's later tasks
        plugins.append(machine)
    arguments = {
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
        **options,
        "plugins": plugins,
        "max_epochs": epochs,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "use_distributed_sampler": False,
        "default_root_dir": training.folder,
    }
    ddp = DDPStrategy if copies > 1 else LoopbackDDP
    backend = None if torch.distributed.is_nccl_available() else "gloo"
    try:
        arguments["logger"] = loggers_of(training)
        trainer = Trainer(**arguments)
        if trainer.world_size > 1:
            trainer = Trainer(**arguments, strategy=ddp(process_group_backend=backend))
    except EsnfaultError:
        raise
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise MisconfigurationException(error) from error
    require(
        copies in (1, trainer.world_size),
        f"trainer.devices times trainer.num_nodes must be the {copies} processes that were started",
    )
    return trainer


@contextmanager
def _contained(on_gpu: bool) -> Iterator[None]:
    """Silence Lightning's banners, undo what it does to global state, and name its failures."""
    environment = dict(os.environ)
    deterministic = torch.get_deterministic_debug_mode()
    with ExitStack() as undo, isolate_rng(on_gpu), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            yield
        except SIGTERMException:
            # Lightning's exit status would be 0, as if the work were done.
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as error:
            # Lightning ignores any further Ctrl-C and exits, which would end a notebook's kernel.
            signal.signal(signal.SIGINT, interrupt)
            raise error.__context__ or error from None
        except MisconfigurationException as error:
            raise EsnfaultError(f"the trainer's options cannot be used: {error}") from error
        except OSError as error:
            raise EsnfaultError(f"the training logs cannot be written: {error}") from error
        except ProcessRaisedException as error:
            raise EsnfaultError(
                f"training failed: {str(error).strip().splitlines()[-1]}"
            ) from error
        except ProcessExitedException as error:
            raise EsnfaultError(
                f"a training process ended early ({error}). A script that trains on several "
                'devices must do so under `if __name__ == "__main__":`'
            ) from error
        finally:
            for name in os.environ.keys() - environment:
                del os.environ[name]
            os.environ.update(environment)
            if torch.get_deterministic_debug_mode() != deterministic:
                torch.use_deterministic_algorithms(deterministic > 0, warn_only=deterministic == 1)
