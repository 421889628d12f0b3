"""What the trained networks share as stages: settings, fitting, calibration and loading."""

import inspect
from typing import Any, Self

import torch
from torch import Tensor, nn

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.calibration import fit_sharpness
from esnfault.limits import MAX_CHANNELS, MAX_CLASSES, SMALLEST_BATCH
from esnfault.nn.pipeline import Pipeline
from esnfault.nn.signals import Batch, Signals
from esnfault.nn.stage import Stage, Training

MAX_DROPOUT = 0.95
# A best epoch within this last share of a fit suggests that more epochs would have helped.
LATE_SHARE = 0.1


class NetworkStage(Stage):
    """A network trained by Adam on cross-entropy, at learning_rate * 0.9^(epoch / 20).

    Args:
        batch_size: items a step, over all processes together.
        temperature: what the logits are divided by after a fit without validation items. A fit
            with them finds its own.
    """

    needs_validation = True
    network: nn.Module
    item_shape: tuple[int, ...]
    sizes: Tensor  # an item's shape and then the classes: all that `build` needs
    fitted_temperature: Tensor

    def __init__(
        self,
        epochs: int = 30,
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        dropout: float = 0.2,
        seed: int = 0,
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        self.epochs = checks.whole("epochs", epochs)
        self.learning_rate = checks.positive("learning_rate", learning_rate)
        self.batch_size = checks.whole("batch_size", batch_size, SMALLEST_BATCH)
        self.dropout = checks.number("dropout", dropout, 0, MAX_DROPOUT)
        self.seed = checks.whole("seed", seed, 0)
        self.temperature = checks.positive("temperature", temperature)
        self.history: list[dict[str, Any]] = []
        self.best_epoch, self.stopped_early = 0, False
        self.register_fitted("sizes", "fitted_temperature")

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        shared = inspect.signature(NetworkStage).parameters.values()
        return {each.name: each.default for each in shared} | super().defaults()

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """The untrained network for items of this shape; for signals it is (channels,)."""
        raise NotImplementedError

    def prepare(self, network: Any, x: Any) -> None:
        """Whatever the network takes from the items that it learns from, before its first epoch."""

    def adam_options(self) -> dict[str, Any]:
        return {}

    def fit(self, x: Batch, labels: Tensor | None = None, training: Training | None = None) -> Self:
        from esnfault.baselines.trainer import train

        training, device = training or Training(), self.sizes.device
        labels, held = self._checked(x, labels, training.validation)
        shape = (x.channels,) if isinstance(x, Signals) else x.shape[1:]
        sizes = [*shape, int(labels.max()) + 1]
        network = self.drawn(sizes)
        record = train(self, network, x, labels, held, training)
        network.load_state_dict(record["weights"])
        self.network, self.item_shape = network.to(device), tuple(shape)
        self.history, self.best_epoch = record["history"], record["best_epoch"]
        self.stopped_early = record["stopped_early"]
        self.sizes = torch.tensor(sizes, device=device)
        self.fitted_temperature = torch.tensor(self.temperature, device=device)
        if held.any():
            logits = Pipeline([self.eval()]).to(device).logits(x[held]).cpu()
            sharpness = fit_sharpness(logits * self.temperature, labels[held])
            self.fitted_temperature.fill_(1 / float(sharpness))
        return self.eval()

    def _checked(self, x: Batch, labels: Any, held: Tensor | None) -> tuple[Tensor, Tensor]:
        name = type(self).__name__
        require(self.reads_signals or isinstance(x, Tensor), f"{name} learns from a tensor")
        labels = torch.as_tensor([] if labels is None else labels).cpu()
        require(
            labels.shape == (len(x),) and not labels.is_floating_point() and (labels >= 0).all(),
            f"{name} needs one class number, from 0, for each of its {len(x)} examples",
        )
        held = torch.zeros(len(x), dtype=torch.bool) if held is None else held.cpu()
        require(
            held.shape == (len(x),) and held.dtype == torch.bool,
            f"validation must be one true or false for each of the {len(x)} examples",
        )
        require(
            (~held).sum() >= SMALLEST_BATCH,
            f"{name} needs at least {SMALLEST_BATCH} examples beside those kept for validation",
        )
        return labels.long(), held

    def for_refit(self) -> Self:
        """An unfitted copy to train on all data: for the best epoch count, at this temperature."""
        require(self.history, f"{type(self).__name__} has no best epoch yet: call fit first")
        temperature = float(self.fitted_temperature)
        changes = {"epochs": self.best_epoch, "temperature": temperature}
        return self.with_settings(changes).to(self.sizes.device)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        self.require_fitted(self.sizes)
        shape = tuple(x.shape[1:-1] if self.reads_signals else x.shape[1:])
        require(
            shape == self.item_shape,
            f"{type(self).__name__} was fitted on items of shape {self.item_shape}, not {shape}",
        )
        x = x.to(self.fitted_temperature.dtype)
        logits = self.network(x, lengths) if self.reads_signals else self.network(x)
        return logits / self.fitted_temperature

    def train(self, mode: bool = True) -> Self:
        """Only `fit` trains the network: no caller's mode may switch dropout on in a prediction."""
        return super().train(False)

    def diagnostics(self) -> dict[str, Any]:
        if not self.history:
            return {}
        accuracy = self.history[self.best_epoch - 1]["val_accuracy"]
        is_late = self.best_epoch > (1 - LATE_SHARE) * len(self.history) and not self.stopped_early
        return {
            "history": self.history,
            "best_epoch": self.best_epoch,
            "still_improving": is_late and accuracy is not None and accuracy < 1,
        }

    def drawn(self, sizes: list[int]) -> nn.Module:
        """The untrained network as the seed draws it, for an item's shape and then the classes."""
        *shape, classes = (checks.whole("each size of an item", size) for size in sizes)
        checks.whole("the number of classes", classes, 1, MAX_CLASSES)
        if self.reads_signals or len(shape) > 1:
            checks.whole("the number of channels", shape[0], 1, MAX_CHANNELS)
        # Torch's layers draw their first weights from the global generator.
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.generator(self.seed).get_state())
            return self.build(tuple(shape), classes)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        sizes = state.get(prefix + "sizes")
        if sizes is not None and sizes.numel():
            self.network = self.drawn(sizes.tolist()).to(self.sizes.device)
            self.item_shape, self.history, self.best_epoch = tuple(sizes.tolist()[:-1]), [], 0
            self.eval()
        super()._load_from_state_dict(state, prefix, *args)
