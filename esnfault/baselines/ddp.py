"""Lightning's DDP on one machine, closed to the network."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import warnings
from pathlib import Path
from typing import Any

from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher
from torch import distributed


class OneMachine(LightningEnvironment):
    """Lightning would take a task of a Slurm job for a member of its own cluster."""

    main_port = 0

    def node_rank(self) -> int:
        return 0


class LoopbackDDP(DDPStrategy):
    """Spawned processes that meet in a file: torch's usual store listens on every interface."""

    folder: str

    def _configure_launcher(self) -> None:
        self._launcher = _Launcher(self)

    def setup_distributed(self) -> None:
        logging.disable(logging.INFO)
        warnings.filterwarnings("ignore", module="lightning")
        tempfile.tempdir = self.folder  # Lightning leaves the folder of the returned weights behind
        for name in {name for _, name in socket.if_nameindex()} & {"lo", "lo0"}:
            os.environ.update(GLOO_SOCKET_IFNAME=name, NCCL_SOCKET_IFNAME=name)
        distributed.init_process_group(
            self._get_process_group_backend(),
            store=distributed.FileStore(str(Path(self.folder, "meeting")), self.world_size),
            rank=self.local_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()

    def on_train_start(self) -> None:
        # Lightning would exit with status 0, and the launcher wait for a result for ever.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


class _Launcher(_MultiProcessingLauncher):
    is_interactive_compatible = True  # the processes need nothing that a notebook defines

    def launch(self, *args: Any, **kwargs: Any) -> Any:
        # New processes take on the default start method, and would not know a joblib worker's.
        method = multiprocessing.get_start_method(allow_none=True)
        multiprocessing.set_start_method("spawn", force=True)
        with tempfile.TemporaryDirectory() as self._strategy.folder:  # type: ignore[attr-defined]
            try:
                return super().launch(*args, **kwargs)
            finally:
                multiprocessing.set_start_method(method, force=True)
                for process in self.procs:
                    process.kill()
                    process.join()
