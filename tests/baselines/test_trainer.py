"""Logs, resuming, the trainer's options and training in two processes."""

import csv
import os
import signal
import tempfile
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import (
    Callback,
    EarlyStopping,
    LearningRateMonitor,
    ModelCheckpoint,
)
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from esnfault.baselines import CNN, DBN, WDCNN, Recurrent, UserNetwork, checkpoint, is_main_process
from esnfault.data.datamodule import FaultDataModule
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
        return [float(row["val_loss"]) for row in csv.DictReader(file) if row["val_loss"]]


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
    (tmp_path / f".{'0' * 32}.part").write_text("what a kill in a write leaves")
    epochs = CountEpochs()
    resumed, whole = fit(stage, tmp_path, callbacks=[epochs]), fit(stage)
    assert epochs.count == 2
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.diagnostics() == whole.diagnostics()
    assert logged(tmp_path) == [row["val_loss"] for row in whole.history]
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.csv"]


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


def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"identity": Touch()}, tmp_path / checkpoint.NAME)
    with pytest.raises(EsnfaultError, match=checkpoint.NAME):
        fit(WDCNN(), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("metrics.csv", lambda path: path.write_text("mine")),
        (
            "metrics.csv",
            lambda path: path.write_text("epoch,learning_rate,step,train_loss\n0,1,49,2"),
        ),
        (checkpoint.NAME, lambda path: torch.save(nn.Linear(2, 2).state_dict(), path)),
        (checkpoint.NAME, lambda path: torch.save(torch.ones(2), path)),
    ],
)
def test_a_users_own_file_is_not_replaced(name, write, tmp_path):
    write(tmp_path / name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(EsnfaultError, match=f"{name}: .*not esnfault's"):
        fit(WDCNN(), tmp_path)
    assert (tmp_path / name).read_bytes() == before


def test_a_fit_leaves_only_its_log_and_replaces_an_earlier_one(tmp_path):
    (tmp_path / "hparams.yaml").write_text("mine")
    fit(WDCNN(), tmp_path, callbacks=LearningRateMonitor())
    stage = fit(WDCNN(seed=1), tmp_path)
    assert logged(tmp_path) == [row["val_loss"] for row in stage.history]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hparams.yaml", "metrics.csv"]
    assert (tmp_path / "hparams.yaml").read_text() == "mine"


def test_early_stopping_keeps_its_count_across_a_resume(interrupted, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(WDCNN(), tmp_path, callbacks=[EarlyStopping("val_loss", 9, patience=2), Interrupt()])
    stage = fit(WDCNN(), tmp_path, callbacks=[EarlyStopping("val_loss", 9, patience=2)])
    assert len(stage.history) == 3


def test_an_epoch_is_the_datamodules_batches_with_each_item_once():
    class Collect(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            assert isinstance(trainer.datamodule, FaultDataModule)
            epochs[trainer.current_epoch].append(batch[0][:, 0, 0])

    epochs = [[], [], [], []]
    fit(WDCNN(), callbacks=[Collect()])
    assert [len(batch) for batch in epochs[0]] == [8, 8, 7]
    first, second = torch.cat(epochs[0]), torch.cat(epochs[1])
    assert sorted(first) == sorted(second) == sorted(X[~HELD, 0, 0])
    assert not torch.equal(first, second)


def test_lightnings_callbacks_and_several_loggers_work(tmp_path):
    best = ModelCheckpoint(tmp_path / "best", monitor="val_loss")
    callbacks = {"best": best, "rate": LearningRateMonitor("epoch"), "unused": None}
    loggers = ["csv", CSVLogger(tmp_path, "own", "")]
    stage = fit(WDCNN(), tmp_path, callbacks=callbacks, logger=loggers)
    losses = [row["val_loss"] for row in stage.history]
    assert logged(tmp_path) == logged(tmp_path / "own") == losses
    assert torch.load(best.best_model_path)["epoch"] == losses.index(min(losses))
    assert callbacks["rate"].lrs["lr-Adam"] == [row["learning_rate"] for row in stage.history]


@pytest.mark.parametrize(("validation", "is_aside"), [(None, False), (HELD, True)])
def test_a_refit_or_a_trial_runs_to_its_end_unwatched(validation, is_aside, tmp_path):
    stop, best = (
        EarlyStopping("val_loss", 9, patience=1),
        ModelCheckpoint(tmp_path, "x", "val_loss"),
    )
    trainer = {"callbacks": [stop, best, LearningRateMonitor()]}
    trainer |= {"logger": CSVLogger(tmp_path)} if is_aside else {}
    training = Training(validation=validation, trainer=trainer, is_aside=is_aside)
    assert len(WDCNN(epochs=3).fit(X, LABELS, training).history) == 3
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stage", [WDCNN(), CNN(True, 32), Recurrent(), DBN(pretrain_epochs=1)])
def test_no_operator_is_one_that_cuda_cannot_run_deterministically(stage):
    class Note(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            names.add(operator.name())
            return operator(*args, **kwargs or {})

    names = set()
    with Note():
        stage.with_settings({"epochs": 1}).fit(X, LABELS)
    # From the documentation of torch.use_deterministic_algorithms.
    listed = "adaptive_ avg_pool3d fractional unpool upsample reflection nll_loss ::put histc grid_"
    assert any("backward" in name for name in names)
    assert not [name for name in names for part in listed.split() if part in name]


def test_global_state_is_left_as_it_was():
    environment = dict(os.environ)
    fit(WDCNN(), deterministic=True, benchmark=True)
    assert not torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.benchmark
    assert dict(os.environ) == environment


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
    stage = fit(CNN(True, 32), precision=precision, gradient_clip_val=1)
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
        ({"accelerator": "mps"}, "one of auto, cpu, cuda"),
        ({"devices": 0}, "devices"),
        ({"devices": 12}, "too few"),
        ({"strategy": "fsdp"}, "trainer.strategy"),
        ({"num_nodes": 2}, "srun or torchrun"),
        ({"logger": "diary"}, "trainer.logger"),
        ({"callbacks": ["stop"]}, "not a Callback"),
        ({"callbacks": [EarlyStopping("loss")]}, "monitor must be one of .*val_loss"),
        ({"callbacks": [ModelCheckpoint(monitor="loss")]}, "monitored key"),
        ({"max_time": "soon"}, "soon"),
        ({"limit_train_batches": 0}, "no training step"),
    ],
)
def test_a_bad_option_is_named(options, cause, tmp_path):
    with pytest.raises(EsnfaultError, match=cause):
        fit(WDCNN(), tmp_path, **options)


class OnlyLoopback(Callback):
    """Fails if this process listens on any other address, where Linux's /proc tells."""

    def on_train_epoch_start(self, trainer, module):
        own = {
            os.path.realpath(each).rpartition(":")[2] for each in Path("/proc/self/fd").glob("*")
        }
        tables = Path("/proc/self/net").glob("tcp*")
        rows = [line.split() for table in tables for line in table.read_text().splitlines()]
        hosts = {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"[{row[9]}]" in own}
        assert hosts or not own
        assert hosts <= {"0100007F", "00000000000000000000000001000000"}, hosts


def with_a_spare_weight(channels, classes):
    network = nn.Sequential(nn.Flatten(), nn.Linear(102, classes))
    network.register_parameter("spare", nn.Parameter(torch.ones(1)))
    return network


def test_two_processes_train_as_one_does(tmp_path, capfd, monkeypatch):
    (temporary := tmp_path / "für alle").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    stage, environment = UserNetwork(with_a_spare_weight), dict(os.environ)
    options = {"precision": "64-true", "callbacks": OnlyLoopback(), **TWO_PROCESSES}
    two, one = (
        fit(stage, tmp_path, strategy="ddp_spawn", **options),
        fit(stage, precision="64-true"),
    )
    torch.testing.assert_close(two.state_dict(), one.state_dict(), rtol=1e-3, atol=1e-5)
    assert two.history == [pytest.approx(row, rel=1e-4) for row in one.history]
    assert logged(tmp_path) == [row["val_loss"] for row in two.history]
    assert capfd.readouterr() == ("", "")
    assert dict(os.environ) == environment
    assert not list(temporary.glob("tmp*"))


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
    assert is_main_process() == is_main_process(TWO_PROCESSES) == is_main
    assert is_main_process({"devices": 1, "num_nodes": 2}) == is_main
    assert is_main_process({}) and is_main_process({"devices": [1], "num_nodes": 1})


def test_a_later_task_of_srun_that_trains_alone_writes_its_log(tmp_path, monkeypatch):
    slurm = {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS": "2"}
    for name, value in slurm.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # as Lightning reads it on being imported
    fit(WDCNN(), tmp_path)
    assert len(logged(tmp_path)) == 4
