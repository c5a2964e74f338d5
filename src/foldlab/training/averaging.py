"""A moving average of a network's weights, for prediction."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call


class Averaged(nn.Module):
    """Runs the network with its own weights in training mode, and with their average otherwise."""

    average: Tensor
    updates: Tensor

    def __init__(self, network: nn.Module, decay: float) -> None:
        super().__init__()
        self.network, self.decay = network, decay
        self.register_buffer("average", nn.utils.parameters_to_vector(network.parameters()).detach())
        self.register_buffer("updates", torch.zeros(()))

    @torch.no_grad()
    def update(self, *_: object) -> None:
        """To be called after each optimizer step. Early on the average spans a tenth of the steps so far."""
        self.updates += 1
        decay = (self.updates / (self.updates + 9)).clamp(max=self.decay)
        self.average.lerp_(nn.utils.parameters_to_vector(self.network.parameters()), 1 - decay)

    def forward(self, *arguments: Any) -> Any:
        if self.training:
            return self.network(*arguments)
        weights = dict(self.network.named_parameters())
        parts = self.average.split([weight.numel() for weight in weights.values()])
        averaged = {name: part.view_as(weight) for (name, weight), part in zip(weights.items(), parts, strict=True)}
        return functional_call(self.network, averaged, arguments, tie_weights=False)
