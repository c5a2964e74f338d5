"""Linear layers with the supplement's initialisation (section 1.11.4), and the parts that many blocks share."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Init = Literal["lecun", "relu", "glorot", "zero", "gate"]

MASKED = -1e9
"""Added to attention logits. It is finite, so a query with no key gives a number, which later masks ignore."""
_TRUNCATED_NORMAL_STD = 0.87962566


class Linear(nn.Linear):
    """Several inits make as many equal layers side by side, to be computed in one product."""

    def __init__(self, inputs: int, outputs: int, *inits: Init, bias: bool = True) -> None:
        inits = inits or ("lecun",)
        super().__init__(inputs, outputs * len(inits), bias)
        with torch.no_grad():
            for index, init in enumerate(inits):
                part = slice(index * outputs, (index + 1) * outputs)
                if init == "glorot":
                    nn.init.xavier_uniform_(self.weight[part])
                elif init in ("zero", "gate"):
                    self.weight[part] = 0
                else:
                    std = math.sqrt((2 if init == "relu" else 1) / inputs) / _TRUNCATED_NORMAL_STD
                    nn.init.trunc_normal_(self.weight[part], std=std, a=-2 * std, b=2 * std)
                if bias:
                    self.bias[part] = init == "gate"

    def reset_parameters(self) -> None:
        """The constructor does it."""


class Transition(nn.Module):
    """Algorithms 9 and 15."""

    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.widen = Linear(channels, factor * channels, "relu")
        self.narrow = Linear(factor * channels, channels, "zero")

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow(self.widen(self.norm(x)).relu_())


def shared_dropout(x: Tensor, rate: float, dim: int, training: bool) -> Tensor:
    """One mask for every index along `dim` (section 1.11.6)."""
    if not (training and rate):
        return x
    return x * F.dropout(torch.ones_like(x.narrow(dim, 0, 1)), rate)


def key_bias(mask: Tensor | None) -> Tensor | None:
    """(B, 1, 1, K) logits that hide the keys outside a (B, K) mask."""
    return None if mask is None else (~mask * MASKED)[:, None, None]
