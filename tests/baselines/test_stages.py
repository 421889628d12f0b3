"""What every trained network must do as a stage."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from lightning.pytorch.callbacks import EarlyStopping
from torch.nn import functional as F

from esnfault.baselines import CNN, DBN, WDCNN, Recurrent
from esnfault.errors import EsnfaultError
from esnfault.nn.bispectrum import BispectrumValues
from esnfault.nn.fixed_length import FixedLength
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.scaling import Gain, Standardize
from esnfault.nn.signals import Signals
from esnfault.nn.stage import Training

RECIPES = {
    "cnn": lambda **shared: [BispectrumValues(64, 32), CNN(n_fft=64, **shared)],
    "cnn_bn": lambda **shared: [BispectrumValues(64, 32), CNN(True, 64, **shared)],
    "lstm": lambda **shared: [Recurrent("lstm", **shared)],
    "gru": lambda **shared: [Recurrent("gru", **shared)],
    "wdcnn": lambda **shared: [FixedLength(), WDCNN(**shared)],
    "dbn": lambda **shared: [FixedLength(), Standardize(), DBN(pretrain_epochs=1, **shared)],
}
every_network = pytest.mark.parametrize("name", RECIPES)


def model(name, **shared):
    return Pipeline([Gain(), *RECIPES[name](**shared)])


def cycles(count, seed=0):
    """Two-channel cycles of unequal length, in a small unit; the class sets a tone's order."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 3
    lengths = torch.randint(240, 260, (count,), generator=generator)
    pieces = []
    for label, length in zip(labels.tolist(), lengths.tolist(), strict=True):
        angle = torch.linspace(0, 2 * torch.pi * (10 + 14 * label), length)
        noise = torch.randn(2, length, generator=generator)
        pieces.append(1e-3 * (5 + angle.sin() + (2 * angle).cos() + 0.5 * noise))
    return Signals.join(pieces, lengths), labels


@every_network
def test_learns_a_learnable_task(name, device):
    x, labels = cycles(120)
    training = Training(validation=torch.arange(120) >= 96)
    fitted = model(name, epochs=8, batch_size=16).to(device).fit(x, labels, training)
    new, truth = cycles(60, seed=1)
    assert (fitted.transform(new).argmax(1).cpu() == truth).float().mean() >= 0.95


@every_network
def test_contract(name, device, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    x, labels = cycles(17)  # one more than two batches
    fitted = model(name, epochs=2, batch_size=8).to(device).fit(x, labels)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert not list(tmp_path.iterdir())

    logits = fitted.train().transform(x)
    assert logits.shape == (17, 3)
    assert logits.device.type == device.type
    alone = torch.cat([fitted.transform(x[item : item + 1]) for item in range(17)])
    torch.testing.assert_close(alone, logits, atol=1e-3, rtol=1e-3)

    fresh = Pipeline(type(each)(**json.loads(json.dumps(each.settings()))) for each in fitted)
    saved = safetensors.torch.save(fitted.state_dict())
    fresh.to(device).load_state_dict(safetensors.torch.load(saved))
    assert not any(module.training for module in list(fresh)[-1].modules())
    assert torch.equal(fresh.transform(x), logits)

    diagnostics = json.loads(json.dumps(fitted.diagnostics(), allow_nan=False))
    assert diagnostics["best_epoch"] == len(diagnostics["history"]) == 2
    assert not diagnostics["still_improving"]


@every_network
def test_the_seed_alone_decides_the_weights(name):
    x, labels = cycles(12)

    def draws():
        return torch.rand(1).item(), np.random.rand(), random.random()

    def fit(seed, global_seed):
        def seed_globally():
            for set_seed in (torch.manual_seed, np.random.seed, random.seed):
                set_seed(global_seed)

        seed_globally()
        logits = model(name, epochs=1, batch_size=4, seed=seed).fit(x, labels).transform(x)
        after = draws()
        seed_globally()
        assert after == draws()
        return logits

    first = fit(0, global_seed=1)
    assert torch.equal(first, fit(0, global_seed=2))
    assert not torch.equal(first, fit(1, global_seed=1))


@pytest.mark.parametrize(
    ("stage", "shape"),
    [(CNN(True, 32), (1, 102)), (WDCNN(), (1, 64)), (DBN(pretrain_epochs=1), (8,))],
)
def test_validation_items_teach_nothing(stage, shape):
    x = torch.randn(12, *shape, generator=torch.Generator().manual_seed(0))
    labels, held = torch.arange(12) % 2, torch.arange(12) >= 8
    with_them = stage.with_settings({"epochs": 1}).fit(x, labels, Training(validation=held))
    without = stage.with_settings({"epochs": 1}).fit(x[:8], labels[:8])
    torch.testing.assert_close(
        with_them.network.state_dict(), without.network.state_dict(), rtol=0, atol=0
    )


def test_keeps_the_best_epoch_calibrates_it_and_carries_both_into_a_refit():
    x = torch.randn(120, 1, 64, generator=torch.Generator().manual_seed(0))
    labels, held = torch.arange(120) % 2, torch.arange(120) >= 40
    x += labels[:, None, None]
    labels[::5] = 1 - labels[::5]  # wrong labels, which the later epochs learn by heart
    stage = WDCNN(epochs=12, batch_size=8, learning_rate=0.01)
    report = stage.fit(x, labels, Training(validation=held)).diagnostics()
    best = max(report["history"], key=lambda row: (row["val_accuracy"], -row["val_loss"]))
    assert report["best_epoch"] == best["epoch"] < 11
    assert not report["still_improving"]
    rates = [row["learning_rate"] for row in report["history"]]
    assert rates == pytest.approx([0.01 * 0.9 ** (epoch / 20) for epoch in range(12)])

    def loss(scale):
        return F.cross_entropy(stage(x[held]) * scale, labels[held]).item()

    assert loss(stage.fitted_temperature) == pytest.approx(best["val_loss"], rel=1e-4)
    assert loss(1) < min(loss(0.7), loss(1.4))

    refit = stage.for_refit()
    assert refit.epochs == best["epoch"]
    torch.testing.assert_close(refit.fit(x[:40], labels[:40])(x), stage(x))


def test_a_fit_cut_short_is_still_improving():
    x, labels = cycles(60)
    training = Training(validation=torch.arange(60) >= 30)
    fitted = model("lstm", epochs=3, learning_rate=1e-5).fit(x, labels, training)
    assert fitted.diagnostics()["still_improving"]
    training.trainer["callbacks"] = EarlyStopping("val_loss", 9, patience=1)
    assert not fitted.fit(x, labels, training).diagnostics()["still_improving"]


@pytest.mark.parametrize("validation", [None, torch.arange(12) >= 9])
def test_a_diverged_fit_is_an_error_and_leaves_no_model(validation):
    stage, x = CNN(n_fft=32, epochs=1, learning_rate=1e20), torch.rand(12, 1, 102)
    with pytest.raises(EsnfaultError, match="diverged in epoch 1"):
        stage.fit(x, torch.arange(12) % 2, Training(validation=validation))
    with pytest.raises(EsnfaultError, match="not fitted"):
        stage(x)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: WDCNN(epochs=0), "epochs"),
        (lambda: WDCNN(batch_size=1), "batch_size"),
        (lambda: WDCNN(dropout=1), "dropout"),
        (lambda: DBN(momentum=1), "momentum"),
        (lambda: CNN(n_fft=100), "multiple of 8"),
        (lambda: Recurrent("rnn"), "cell"),
        (lambda: CNN().load_state_dict({"sizes": torch.tensor([10**9, 5590, 2])}), "channels"),
        (lambda: WDCNN().for_refit(), "call fit first"),
        (lambda: WDCNN().fit(torch.ones(4, 1, 64)), "class number"),
        (lambda: WDCNN().fit(torch.ones(1, 1, 64), [0]), "at least 2"),
        (lambda: WDCNN().fit(torch.ones(2, 1, 63), [0, 1]), "at least 64"),
        (lambda: CNN().fit(torch.ones(2, 1, 102), [0, 1]), "5590"),
        (lambda: DBN().fit(torch.ones(2, 200_000), [0, 1]), "shorter windows"),
        (lambda: WDCNN().fit(*cycles(2)), "from a tensor"),
        (lambda: DBN().fit(torch.ones(2, 3), [0, 1], Training(validation=torch.ones(2))), "true"),
        (lambda: WDCNN(epochs=1).fit(torch.ones(2, 1, 64), [0, 1])(torch.ones(1, 1, 99)), "99"),
    ],
)
def test_bad_input_is_named(act, cause):
    with pytest.raises(EsnfaultError, match=cause):
        act()


def test_loading_and_predicting_do_not_import_lightning(tmp_path):
    stage = WDCNN(epochs=1).fit(torch.rand(4, 1, 64), torch.arange(4) % 2)
    safetensors.torch.save_file(stage.state_dict(), tmp_path / "state")
    program = (
        "import sys, torch, safetensors.torch; from esnfault.baselines import WDCNN\n"
        "stage = WDCNN(); stage.load_state_dict(safetensors.torch.load_file(sys.argv[1]))\n"
        "assert stage(torch.ones(1, 1, 64)).shape == (1, 2)\n"
        "assert not [name for name in sys.modules if 'lightning' in name]"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "state"], check=True)
