"""The trained networks that the deep ESN is compared with. Only `fit` imports Lightning."""

from esnfault.baselines.network_stage import NetworkStage
from esnfault.baselines.processes import is_main_process
from esnfault.baselines.stages import CNN, DBN, WDCNN, Recurrent
from esnfault.baselines.user_network import UserNetwork

__all__ = ["CNN", "DBN", "WDCNN", "NetworkStage", "Recurrent", "UserNetwork", "is_main_process"]
