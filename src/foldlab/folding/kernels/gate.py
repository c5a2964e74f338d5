"""A sigmoid gate in one pass over memory, forwards and backwards."""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from foldlab.base.kernels import LANES
from foldlab.base.kernels.vectors import add, divide, exp2, load, maximum, minimum, multiply, splat, store, subtract
from foldlab.folding.kernels.derivatives import plain_gradients
from foldlab.folding.kernels.threads import inner_kernel, launch, parallel_kernel

_MINUS_LOG2_E = -1 / math.log(2)
_MAX_EXPONENT = 60.0


def gated(x: Tensor, logits: Tensor) -> Tensor:
    """`x * logits.sigmoid()`, for equal shapes with a multiple of 16 elements."""
    return _Gate.apply(x.contiguous(), logits.contiguous())


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, logits: Tensor) -> Tensor:
        context.save_for_backward(x, logits)
        out = torch.empty_like(x)
        launch(_forward, x.view(-1), logits.view(-1), out.view(-1))
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        x, logits = context.saved_tensors
        if torch.is_grad_enabled():
            return plain_gradients(lambda x, logits: x * logits.sigmoid(), (x, logits), d_out)
        d_x, d_logits = torch.empty_like(x), torch.empty_like(x)
        launch(_backward, *(tensor.view(-1) for tensor in (x, logits, d_out.contiguous(), d_x, d_logits)))
        return d_x, d_logits


@inner_kernel
def _sigmoid(logits: Any) -> Any:
    exponent = minimum(splat(_MAX_EXPONENT), maximum(splat(-_MAX_EXPONENT), multiply(logits, splat(_MINUS_LOG2_E))))
    return divide(splat(1), add(splat(1), exp2(exponent)))


@parallel_kernel
def _forward(x: np.ndarray, logits: np.ndarray, out: np.ndarray) -> None:
    for vector in prange(len(x) // LANES):
        at = vector * LANES
        store(out, at, multiply(load(x, at), _sigmoid(load(logits, at))))


@parallel_kernel
def _backward(x: np.ndarray, logits: np.ndarray, d_out: np.ndarray, d_x: np.ndarray, d_logits: np.ndarray) -> None:
    for vector in prange(len(x) // LANES):
        at = vector * LANES
        gate = _sigmoid(load(logits, at))
        passed = multiply(load(d_out, at), gate)
        store(d_x, at, passed)
        store(d_logits, at, multiply(multiply(passed, load(x, at)), subtract(splat(1), gate)))
