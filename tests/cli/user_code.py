"""What a user might name by `_target_`."""

import json
import os
import signal
from pathlib import Path

import numpy as np
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.plugins.sweeper import Sweeper
from lightning.pytorch.callbacks import Callback as TrainerCallback
from torch import nn

from esnfault.nn.stage import Stage


def note(path, **facts):
    with Path(path).open("a") as file:
        file.write(json.dumps(facts) + "\n")


def notes(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


class Centroids:
    """The class with the nearest mean spectrum. It has no `predict_proba`."""

    def __init__(self, bands=16, log=None, random_state=None, dies_at_seed=None):
        self.bands, self.log, self.random_state = bands, log, random_state
        self.is_doomed = random_state == dies_at_seed

    def fit(self, x, y):
        if self.is_doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.log:
            note(self.log, shape=x.shape, bands=self.bands, seed=self.random_state)
        self.means = np.stack([self.spectra(x[y == each]).mean(0) for each in np.unique(y)])

    def predict(self, x):
        return np.square(self.spectra(x)[:, None] - self.means).sum(2).argmin(1)

    def spectra(self, x):
        bands = np.array_split(np.abs(np.fft.rfft(x[:, 0])), self.bands, 1)
        levels = np.log(np.stack([each.mean(1) for each in bands], 1))
        return levels - levels.mean(1, keepdims=True)


class Memoriser:
    """Right on the windows that it has learnt, and the first class on all others."""

    def fit(self, x, y):
        self.seen = {each.tobytes(): label for each, label in zip(x, y, strict=True)}

    def predict(self, x):
        return [self.seen.get(each.tobytes(), 0) for each in x]


class Small(nn.Sequential):
    def __init__(self, channels, classes, width=4):
        layers = nn.Conv1d(channels, width, 9), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
        super().__init__(*layers, nn.Linear(width, classes))


class Squash(Stage):
    def __init__(self, softness=1.0):
        super().__init__()
        self.softness = softness

    def forward(self, x):
        return (x / self.softness).tanh()


class EpochCounter(TrainerCallback):
    def __init__(self, log):
        self.log_file = log

    def on_train_epoch_end(self, trainer, module):
        note(self.log_file, epoch=trainer.current_epoch)


class Watcher(Callback):
    def __init__(self, log):
        self.log = log

    def on_job_end(self, config, job_return, **_):
        note(self.log, model=job_return.cfg.model.name, score=job_return.return_value)


class Best(Sweeper):
    """Tries each override in turn, and notes the scores."""

    def __init__(self, tries, log, **_):
        self.tries, self.log = tries, log

    def setup(self, **known):
        self.launcher = Plugins.instance().instantiate_launcher(**known)

    def sweep(self, arguments):
        for number, each in enumerate(self.tries):
            (job,) = self.launcher.launch([[*arguments, each]], number)
            note(self.log, score=job.return_value)
