"""The deep belief network: stacked restricted Boltzmann machines under a linear output."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from esnfault.baselines.dropout import Dropout
from esnfault.errors import DivergedError, require
from esnfault.progress import progress

LAYERS = (1000, 500, 100)
# Gaussian units are unbounded, and need far smaller steps than binary ones.
GAUSSIAN_RATE = 0.005
BINARY_RATE = 0.1
WEIGHT_DECAY = 2e-4


class RBM:
    """Trains a linear layer, in place, as a Boltzmann machine with binary hidden units.

    One step of contrastive divergence, with <> the mean over a batch:

        p = sigmoid(W v + c),  h ~ Bernoulli(p)
        v' = W'h + b for Gaussian visible units of variance 1, else sigmoid(W'h + b)
        p' = sigmoid(W v' + c)
        gradients: <p v> - <p' v'> - decay W for W,  <p - p'> for c,  <v - v'> for b
        velocity <- momentum velocity + (1 - momentum) gradient;  parameter += rate velocity
    """

    def __init__(self, layer: nn.Linear, gaussian: bool, momentum: float) -> None:
        self.gaussian, self.momentum = gaussian, momentum
        self.weight, self.hidden_bias = layer.weight.detach(), layer.bias.detach()
        self.visible_bias = self.weight.new_zeros(layer.in_features)
        self.parameters = self.weight, self.hidden_bias, self.visible_bias
        self.velocities = [torch.zeros_like(parameter) for parameter in self.parameters]

    def hidden(self, visible: Tensor) -> Tensor:
        return torch.addmm(self.hidden_bias, visible, self.weight.T).sigmoid_()

    def visible(self, hidden: Tensor) -> Tensor:
        drive = torch.addmm(self.visible_bias, hidden, self.weight)
        return drive if self.gaussian else drive.sigmoid_()

    def update(self, data: Tensor, generator: torch.Generator) -> None:
        hidden = self.hidden(data)
        noise = torch.rand(hidden.shape, generator=generator).to(hidden, non_blocking=True)
        echo = self.visible(noise.lt_(hidden))
        echo_hidden = self.hidden(echo)
        fresh = 1 - self.momentum
        for_weight, for_hidden, for_visible = self.velocities
        # Both phases and the momentum in one product: the weights are too many to pass over often.
        for_weight.addmm_(
            torch.cat([hidden, -echo_hidden]).T,
            torch.cat([data, echo]),
            beta=self.momentum,
            alpha=fresh / len(data),
        ).sub_(self.weight, alpha=fresh * WEIGHT_DECAY)
        for_hidden.lerp_((hidden - echo_hidden).mean(0), fresh)
        for_visible.lerp_((data - echo).mean(0), fresh)
        for parameter, velocity in zip(self.parameters, self.velocities, strict=True):
            parameter.add_(velocity, alpha=GAUSSIAN_RATE if self.gaussian else BINARY_RATE)


class BeliefNetwork(nn.Sequential):
    """(n, ...) standardised features to (n, classes) logits, through sigmoid layers."""

    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__(nn.Flatten())
        for inputs, units in pairwise((features, *LAYERS)):
            layer = nn.Linear(inputs, units)
            nn.init.normal_(layer.weight, std=inputs**-0.5)
            nn.init.zeros_(layer.bias)
            self.extend([layer, nn.Sigmoid(), Dropout(dropout)])
        self.append(nn.Linear(LAYERS[-1], classes))

    def pretrain(
        self, x: Tensor, epochs: int, batch_size: int, momentum: float, generator: torch.Generator
    ) -> None:
        """Train each hidden layer in turn, without labels, on what the one below makes of `x`."""
        x = x.flatten(1)
        *layers, _ = (module for module in self if isinstance(module, nn.Linear))
        for depth, layer in enumerate(layers):
            machine = RBM(layer, gaussian=depth == 0, momentum=momentum)
            for _ in progress(f"RBM {depth + 1}", range(epochs)):
                order = torch.randperm(len(x), generator=generator).to(x.device)
                for batch in order.split(batch_size):
                    machine.update(x[batch], generator)
            x = machine.hidden(x)
            require(
                x.isfinite().all(),
                "the DBN's pre-training diverged: standardise its input, or raise batch_size",
                DivergedError,
            )
