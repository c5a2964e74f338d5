"""A moving average of a network's weights, for prediction."""

from typing import Any

import torch
from torch import Tensor, nn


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
        # Swapped by hand: torch's functional_call would take a fifth of a small prediction's time.
        weights = list(self.network.parameters())
        own, parts = [weight.data for weight in weights], self.average.split([weight.numel() for weight in weights])
        try:
            for weight, part in zip(weights, parts, strict=True):
                weight.data = part.view(weight.shape)
            with torch.no_grad():
                return self.network(*arguments)
        finally:
            for weight, values in zip(weights, own, strict=True):
                weight.data = values
