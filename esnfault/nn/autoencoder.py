"""The paper's one-layer autoencoder."""

from typing import Self

import torch
from torch import Tensor
from torch.optim.adam import adam

from esnfault import checks
from esnfault.nn.stage import Stage, Training, as_table
from esnfault.progress import progress

MAX_HIDDEN = 16384


class Autoencoder(Stage):
    """u = sigmoid(C W_en) (Eq. 12): (n, features) to (n, hidden).

    `fit` minimises the mean squared error of the linear decoder u W_de (Eq. 13) with Adam. Only the
    encoder is kept.
    """

    optional_as = "autoencoder"
    encoder: Tensor

    def __init__(
        self,
        hidden: int = 1500,
        epochs: int = 1,
        learning_rate: float = 1e-4,
        batch_size: int = 128,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.hidden = checks.whole("hidden", hidden, 1, MAX_HIDDEN)
        self.epochs = checks.whole("epochs", epochs, 0)
        self.learning_rate = checks.positive("learning_rate", learning_rate)
        self.batch_size = checks.whole("batch_size", batch_size)
        self.seed = checks.whole("seed", seed, 0)
        self.register_fitted("encoder")

    def draw(self, count: int, features: int) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The seeded starting encoder and decoder, and the rows of each batch in turn."""
        generator = self.generator(self.seed)
        encoder, decoder = (
            torch.empty(inputs, outputs).uniform_(
                -(inputs**-0.5), inputs**-0.5, generator=generator
            )
            for inputs, outputs in ((features, self.hidden), (self.hidden, features))
        )
        orders = [torch.randperm(count, generator=generator) for _ in range(self.epochs)]
        return encoder, decoder, [rows for order in orders for rows in order.split(self.batch_size)]

    @torch.no_grad()
    def fit(
        self, x: Tensor, labels: Tensor | None = None, training: Training | None = None
    ) -> Self:
        x = as_table(x)
        *start, batches = self.draw(*x.shape)
        encoder, decoder = weights = [each.to(x) for each in start]
        # Gradients are written in place: allocating them anew costs as much as computing them.
        gradients, means, squares = ([torch.zeros_like(w) for w in weights] for _ in range(3))
        steps = [torch.zeros((), device=x.device) for _ in weights]
        for rows in progress("Autoencoder", batches):
            batch = x[rows]
            code = (batch @ encoder).sigmoid_()
            error = (code @ decoder).sub_(batch).mul_(2 / batch.numel())
            torch.mm(batch.T, (error @ decoder.T).mul_(code * (1 - code)), out=gradients[0])
            torch.mm(code.T, error, out=gradients[1])
            # The Adam class would import torch's compiler, which takes longer than this epoch.
            adam(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
        self.encoder = encoder
        return self

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.matching(x, self.encoder) @ self.encoder)
