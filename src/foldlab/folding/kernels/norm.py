"""Layer normalisation for few channels, where PyTorch's kernel spends most of its time starting each row."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from foldlab.base.kernels import LANES
from foldlab.base.kernels.vectors import add, load, multiply, multiply_add, splat, store, subtract, total
from foldlab.folding.kernels.derivatives import plain_gradients
from foldlab.folding.kernels.threads import inner_kernel, launch, parallel_kernel, thread_count


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    """Over the last axis, whose length must be a multiple of 16."""
    return _LayerNorm.apply(x.contiguous(), weight, torch.zeros_like(weight) if bias is None else bias, eps)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        out, moments = torch.empty_like(x), x.new_empty(x.numel() // len(weight), 2)
        launch(_forward, x.view(-1), weight, bias, eps, out.view(-1), moments, thread_count())
        context.save_for_backward(x, weight, bias, moments)
        context.eps = eps
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, moments = context.saved_tensors

        def plain(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            return torch.layer_norm(x, weight.shape, weight, bias, context.eps)

        if torch.is_grad_enabled():
            return *plain_gradients(plain, (x, weight, bias), d_out), None
        d_x, sums = torch.empty_like(x), x.new_empty(thread_count(), 2 * len(weight))
        launch(_backward, x.view(-1), weight, moments, d_out.contiguous().view(-1), d_x.view(-1), sums)
        d_weight, d_bias = sums.sum(0).chunk(2)
        return d_x, d_weight, d_bias, None


@parallel_kernel
def _forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float, out: np.ndarray, moments: np.ndarray, parts: int
) -> None:
    for part in prange(parts):
        _forward_rows(
            x, weight, bias, eps, out, moments, part * len(moments) // parts, (part + 1) * len(moments) // parts
        )


@parallel_kernel
def _backward(
    x: np.ndarray, weight: np.ndarray, moments: np.ndarray, d_out: np.ndarray, d_x: np.ndarray, sums: np.ndarray
) -> None:
    rows, parts = len(moments), len(sums)
    for part in prange(parts):
        _backward_rows(x, weight, moments, d_out, d_x, sums[part], part * rows // parts, (part + 1) * rows // parts)


@inner_kernel
def _forward_rows(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    eps: float,
    out: np.ndarray,
    moments: np.ndarray,
    first: int,
    last: int,
) -> None:
    width = len(weight)
    share = np.float32(1 / width)
    for row in range(first, last):
        start, sums, squares = row * width, splat(0), splat(0)
        for at in range(0, width, LANES):
            sums = add(sums, load(x, start + at))
        mean = total(sums) * share
        for at in range(0, width, LANES):
            centred = subtract(load(x, start + at), splat(mean))
            squares = multiply_add(centred, centred, squares)
        scale = np.float32(1) / np.sqrt(total(squares) * share + np.float32(eps))
        moments[row, 0], moments[row, 1] = mean, scale
        for at in range(0, width, LANES):
            normal = multiply(subtract(load(x, start + at), splat(mean)), splat(scale))
            store(out, start + at, multiply_add(normal, load(weight, at), load(bias, at)))


@inner_kernel
def _backward_rows(
    x: np.ndarray,
    weight: np.ndarray,
    moments: np.ndarray,
    d_out: np.ndarray,
    d_x: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
) -> None:
    """`out` takes the gradients of the weight and the bias, one after the other."""
    width = len(weight)
    share, sums = np.float32(1 / width), np.zeros(2 * width, np.float32)
    for row in range(first, last):
        start, mean, scale = row * width, splat(moments[row, 0]), splat(moments[row, 1])
        plain, along = splat(0), splat(0)
        for at in range(0, width, LANES):
            incoming, normal = load(d_out, start + at), multiply(subtract(load(x, start + at), mean), scale)
            store(sums, at, multiply_add(incoming, normal, load(sums, at)))
            store(sums, width + at, add(incoming, load(sums, width + at)))
            d_normal = multiply(incoming, load(weight, at))
            plain, along = add(plain, d_normal), multiply_add(d_normal, normal, along)
        plain, along = splat(total(plain) * share), splat(total(along) * share)
        for at in range(0, width, LANES):
            normal = multiply(subtract(load(x, start + at), mean), scale)
            d_normal = multiply(load(d_out, start + at), load(weight, at))
            store(d_x, start + at, multiply(subtract(d_normal, multiply_add(normal, along, plain)), scale))
    for at in range(2 * width):
        out[at] = sums[at]
