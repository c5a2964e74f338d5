"""Linear layers with the supplement's initialisation (section 1.11.4), and the parts that many blocks share."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.base.kernels import LANES
from foldlab.folding.kernels import gate as cpu_gate
from foldlab.folding.kernels import norm as cpu_norm
from foldlab.folding.kernels import transpose as cpu_transpose
from foldlab.nn.fast_paths import takes_fast_paths
from foldlab.nn.linear import FastLinear

Init = Literal["lecun", "relu", "glorot", "zero", "gate"]

MASKED = -1e9
"""Added to attention logits. It is finite, so a query with no key gives a number, which later masks ignore."""
CHUNK_ELEMENTS, MIN_CHUNK_ROWS = 1 << 22, 32
_TRUNCATED_NORMAL_STD = 0.87962566
# Below this size a kernel costs more to start than it saves.
_MIN_KERNEL_SIZE = 1 << 15


class Linear(FastLinear):
    """Several inits make as many equal layers side by side, to be computed in one product."""

    min_work = 1 << 23
    """Crops repeat their shapes."""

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


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        if takes_fast_paths(x) and x.shape[-1] % LANES == 0 and x.numel() >= _MIN_KERNEL_SIZE:
            return cpu_norm.layer_norm(x, self.weight, self.bias, self.eps)
        return super().forward(x)


def gated(x: Tensor, logits: Tensor) -> Tensor:
    if takes_fast_paths(x) and x.shape == logits.shape and x.numel() % LANES == 0 and x.numel() >= _MIN_KERNEL_SIZE:
        return cpu_gate.gated(x, logits)
    return x * logits.sigmoid()


def channels_first(x: Tensor) -> Tensor:
    """(B, I, J, C) to (B, C, I, J), in memory too."""
    return _transposed(x.flatten(1, 2)).unflatten(2, x.shape[1:3])


def channels_last(x: Tensor) -> Tensor:
    return _transposed(x.flatten(2)).unflatten(1, x.shape[2:])


def _transposed(x: Tensor) -> Tensor:
    return cpu_transpose.transposed(x) if takes_fast_paths(x) and x.numel() >= _MIN_KERNEL_SIZE else x.mT.contiguous()


def by_rows(compute: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`compute` on inputs that share axis 1, in chunks along it when predicting, so that temporaries stay small."""
    rows = inputs[0].shape[1]
    step = max(MIN_CHUNK_ROWS, CHUNK_ELEMENTS // (inputs[0].numel() // rows))
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or rows < 2 * step:
        return compute(*inputs)
    out = None
    for start in range(0, rows, step):
        part = compute(*(x[:, start : start + step] for x in inputs))
        out = part.new_empty(len(part), rows, *part.shape[2:]) if out is None else out
        out[:, start : start + step] = part
    assert out is not None
    return out


class Transition(nn.Module):
    """Algorithms 9 and 15."""

    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        self.norm = LayerNorm(channels)
        self.widen = Linear(channels, factor * channels, "relu")
        self.narrow = Linear(factor * channels, channels, "zero")

    def forward(self, x: Tensor) -> Tensor:
        return by_rows(self._transform, x)

    def _transform(self, x: Tensor) -> Tensor:
        hidden = self.widen(self.norm(x))
        # In place it saves memory in prediction, but under autograd a view's update costs copies.
        return self.narrow(F.relu(hidden, inplace=not hidden.requires_grad))


def shared_dropout(x: Tensor, rate: float, dim: int, training: bool) -> Tensor:
    """One mask for every index along `dim` (section 1.11.6)."""
    if not (training and rate):
        return x
    return x * F.dropout(torch.ones_like(x.narrow(dim, 0, 1)), rate)


def key_bias(mask: Tensor | None) -> Tensor | None:
    """(B, 1, 1, K) logits that hide the keys outside a (B, K) mask."""
    return None if mask is None else (~mask * MASKED)[:, None, None]


def hide_keys(logits: Tensor, mask: Tensor | None) -> Tensor:
    bias = key_bias(mask)
    return logits if bias is None else logits + bias


def unless_full(mask: Tensor) -> Tensor | None:
    """None where the mask hides nothing. A GPU keeps it, since looking would make the host wait."""
    return None if mask.is_cpu and mask.all() else mask
