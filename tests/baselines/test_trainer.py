"""Logs, resuming, the trainer's options and training in two processes."""

import csv
import os
import signal

import pytest
import torch
from lightning.pytorch.callbacks import Callback, EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from torch.nn import functional as F

from esnfault.baselines import CNN, DBN, WDCNN, checkpoint, is_main_process
from esnfault.errors import EsnfaultError
from esnfault.nn.stage import Training

X = torch.randn(30, 1, 102, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(30) % 3
HELD = torch.arange(30) >= 23  # an odd count on both sides
TWO_PROCESSES = {"accelerator": "cpu", "devices": 2}


def fit(stage, folder=None, x=X, **trainer):
    training = Training(validation=HELD, trainer=trainer, folder=folder)
    return stage.with_settings({"epochs": 4, "batch_size": 8}).fit(x, LABELS, training)


def logged(folder):
    with (folder / "metrics.csv").open() as file:
        return [float(row["val_loss"]) for row in csv.DictReader(file)]


class Interrupt(Callback):
    """Sends this process a signal in the middle of the third epoch."""

    def __init__(self, number=signal.SIGINT):
        self.number = number

    def on_train_batch_start(self, trainer, module, batch, index):
        if (trainer.current_epoch, index) == (2, 1):
            signal.raise_signal(self.number)


class CountEpochs(Callback):
    count = 0

    def on_train_epoch_start(self, trainer, module):
        self.count += 1


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """Leaves the checkpoint of a stage's second epoch in `tmp_path`."""
    monkeypatch.setattr(checkpoint, "MIN_PAUSE_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "PAUSE_PER_WRITE", 0)
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(stage):
        with pytest.raises(KeyboardInterrupt):
            fit(stage, tmp_path, callbacks=[Interrupt()])
        assert (tmp_path / checkpoint.NAME).exists()

    yield interrupt
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("stage", [WDCNN(), DBN(pretrain_epochs=1)])
def test_a_resumed_fit_ends_as_an_uninterrupted_one(stage, interrupted, tmp_path):
    interrupted(stage)
    epochs = CountEpochs()
    resumed, whole = fit(stage, tmp_path, callbacks=[epochs]), fit(stage)
    assert epochs.count == 2
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.diagnostics() == whole.diagnostics()
    assert logged(tmp_path) == [row["val_loss"] for row in whole.history]
    assert not (tmp_path / checkpoint.NAME).exists()


@pytest.mark.parametrize(
    ("stage", "changes"),
    [(WDCNN(seed=1), {}), (WDCNN(), {"x": X.flip(0)}), (WDCNN(), {"gradient_clip_val": 0.1})],
)
def test_another_jobs_checkpoint_is_ignored(stage, changes, interrupted, tmp_path):
    interrupted(WDCNN())
    assert fit(stage, tmp_path, **changes).history == fit(stage, **changes).history


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04 cut short"])
def test_a_damaged_checkpoint_is_named(content, tmp_path):
    (tmp_path / checkpoint.NAME).write_bytes(content)
    with pytest.raises(EsnfaultError, match=checkpoint.NAME):
        fit(WDCNN(), tmp_path)


def test_a_terminated_fit_does_not_exit_as_a_success():
    with pytest.raises(SystemExit) as stop:
        fit(WDCNN(), callbacks=[Interrupt(signal.SIGTERM)])
    assert stop.value.code == 128 + signal.SIGTERM


def test_loggers(tmp_path):
    fit(WDCNN(), tmp_path, logger=False)
    assert not list(tmp_path.iterdir())
    stage = fit(WDCNN(), logger=CSVLogger(tmp_path, name="own", version=""))
    assert logged(tmp_path / "own") == [row["val_loss"] for row in stage.history]


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_any_precision_gives_a_float32_model(precision):
    stage = fit(CNN(True, 32), precision=precision)
    assert stage(X).dtype == torch.float32
    assert stage.history[-1]["train_loss"] < stage.history[0]["train_loss"]


def test_a_time_limit_or_a_callback_ends_the_fit_early_with_a_model():
    assert len(fit(WDCNN(), max_time={"seconds": 0.0001}).history) == 1
    assert len(fit(WDCNN(), callbacks=[EarlyStopping("val_loss", 9, patience=1)]).history) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precison": 16}, "trainer.precison is not an option"),
        ({"max_epochs": 3}, "`epochs`"),
        ({"precision": "8"}, "Precision '8'"),
        ({"accelerator": "abacus"}, "abacus"),
        ({"devices": 0}, "devices"),
        ({"devices": 12}, "too few"),
        ({"strategy": "fsdp"}, "trainer.strategy"),
        ({"num_nodes": 2}, "srun or torchrun"),
        ({"logger": "diary"}, "trainer.logger"),
        ({"max_time": "soon"}, "soon"),
        ({"limit_train_batches": 0}, "no training step"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(EsnfaultError, match=cause):
        fit(WDCNN(), **options)


def test_two_processes_train_as_one_does(tmp_path, capfd):
    stage, environment = CNN(n_fft=32, dropout=0), dict(os.environ)
    options = {"precision": "64-true", **TWO_PROCESSES}
    two, one = fit(stage, tmp_path, strategy="ddp", **options), fit(stage, precision="64-true")
    torch.testing.assert_close(two.state_dict(), one.state_dict(), rtol=1e-3, atol=1e-5)
    assert two.history == [pytest.approx(row, rel=1e-4) for row in one.history]
    assert logged(tmp_path) == [row["val_loss"] for row in two.history]
    assert capfd.readouterr() == ("", "")
    assert dict(os.environ) == environment


def test_two_processes_count_each_validation_item_once_on_the_weights_kept():
    stage = fit(WDCNN(), strategy="ddp_spawn", **TWO_PROCESSES)
    logits, best = stage.network(X[HELD]), stage.history[stage.best_epoch - 1]
    assert best["val_accuracy"] == (logits.argmax(1) == LABELS[HELD]).sum().item() / 7
    assert best["val_loss"] == pytest.approx(F.cross_entropy(logits, LABELS[HELD]).item(), 1e-5)


@pytest.mark.parametrize(
    ("environment", "is_main"),
    [
        ({}, True),
        ({"WORLD_SIZE": "2", "RANK": "0"}, True),
        ({"WORLD_SIZE": "2", "RANK": "1", "SLURM_PROCID": "0"}, False),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}, False),
    ],
)
def test_one_of_a_clusters_processes_is_the_main_one(environment, is_main, monkeypatch):
    monkeypatch.setattr(os, "environ", environment)
    assert is_main_process() == is_main
