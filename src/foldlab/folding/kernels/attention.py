"""Attention with a shared bias, which never holds more than sixteen queries' logits.

PyTorch's fused CPU kernel has no gradient for a bias, and is slow for heads this narrow. Here the lanes of a vector
are queries, so a softmax is elementwise, and the backward pass recomputes the weights. Logits are in base 2.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional as F

from foldlab.base.kernels import LANES
from foldlab.base.kernels.vectors import (
    BLOCK,
    add,
    copy_block,
    divide,
    exp2,
    load,
    maximum,
    multiply,
    multiply_add,
    splat,
    splat_from,
    store,
    subtract,
)
from foldlab.folding.kernels.derivatives import plain_gradients
from foldlab.folding.kernels.threads import inner_kernel, launch, parallel_kernel, thread_count
from foldlab.folding.kernels.transpose import transpose_panel

WIDTHS = range(BLOCK, 65, BLOCK)
"""Of the heads that the kernels take."""
_LOG2_E = 1 / math.log(2)
_NO_KEY, _LEAST_LOGIT = -1e30, -60.0


def attend(projected: Tensor, bias: Tensor | None) -> Tensor:
    """As `folding.attention.plain_attend`."""
    batch, _, length, _, heads, _ = projected.shape
    bias = projected.new_zeros(()) if bias is None else bias * _LOG2_E
    padded = F.pad(
        F.pad(bias.expand(batch, heads, length, length), (0, -length % BLOCK), value=_NO_KEY),
        (0, 0, 0, -length % LANES),
    )
    tiles = padded.unflatten(2, (-1, LANES)).mT.contiguous()
    return _Attention.apply(projected.contiguous(), tiles)


class _Attention(torch.autograd.Function):
    """The bias is (B, H, query tiles, keys, 16)."""

    @staticmethod
    def forward(context: Any, projected: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(projected, bias)
        out = torch.empty_like(projected[:, :, :, 0], memory_format=torch.contiguous_format)
        launch(_forward, projected, bias, out, min(thread_count(), projected.shape[1]))
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        projected, bias = context.saved_tensors
        if torch.is_grad_enabled():
            return plain_gradients(_plain, (projected, bias), d_out)
        d_projected, d_bias = (
            torch.empty_like(projected),
            bias.new_zeros(min(thread_count(), projected.shape[1]), *bias.shape),
        )
        launch(_backward, projected, bias, d_out.contiguous(), d_projected, d_bias)
        return d_projected, d_bias.sum(0)


def _plain(projected: Tensor, tiles: Tensor) -> Tensor:
    """Written out, because torch's fused attention has no second derivative either."""
    (query, key, value), length = projected.permute(3, 0, 1, 4, 2, 5), projected.shape[2]
    bias = tiles.mT.flatten(2, 3)[:, None, :, :length, :length] / _LOG2_E
    return ((query @ key.mT * key.shape[-1] ** -0.5 + bias).softmax(-1) @ value).transpose(2, 3)


@parallel_kernel
def _forward(projected: np.ndarray, bias: np.ndarray, out: np.ndarray, parts: int) -> None:
    rows = projected.shape[1]
    for part in prange(parts):
        for example in range(len(projected)):
            _forward_rows(
                projected[example], bias[example], out[example], part * rows // parts, (part + 1) * rows // parts
            )


@parallel_kernel
def _backward(
    projected: np.ndarray, bias: np.ndarray, d_out: np.ndarray, d_projected: np.ndarray, d_bias: np.ndarray
) -> None:
    rows, parts = projected.shape[1], len(d_bias)
    for part in prange(parts):
        for example in range(len(projected)):
            given = projected[example], bias[example], d_out[example]
            _backward_rows(
                *given, d_projected[example], d_bias[part, example], part * rows // parts, (part + 1) * rows // parts
            )


@inner_kernel
def _product(out: np.ndarray, start: np.ndarray, a: np.ndarray, transposed: bool, b: np.ndarray) -> None:
    """out = start + a @ b, or with a's transpose, all contiguous. `out` has 16 columns and blocks of 8 rows."""
    down, along = (1, a.shape[1]) if transposed else (a.shape[1], 1)
    for row in range(0, len(out), BLOCK):
        at = row * LANES
        c0, c1, c2, c3 = load(start, at), load(start, at + 16), load(start, at + 32), load(start, at + 48)
        c4, c5, c6, c7 = load(start, at + 64), load(start, at + 80), load(start, at + 96), load(start, at + 112)
        for inner in range(len(b)):
            factor, first = load(b, inner * LANES), row * down + inner * along
            c0 = multiply_add(splat_from(a, first), factor, c0)
            c1 = multiply_add(splat_from(a, first + down), factor, c1)
            c2 = multiply_add(splat_from(a, first + 2 * down), factor, c2)
            c3 = multiply_add(splat_from(a, first + 3 * down), factor, c3)
            c4 = multiply_add(splat_from(a, first + 4 * down), factor, c4)
            c5 = multiply_add(splat_from(a, first + 5 * down), factor, c5)
            c6 = multiply_add(splat_from(a, first + 6 * down), factor, c6)
            c7 = multiply_add(splat_from(a, first + 7 * down), factor, c7)
        sums = c0, c1, c2, c3, c4, c5, c6, c7
        for offset in range(BLOCK):
            store(out, at + offset * LANES, sums[offset])


@inner_kernel
def _weights(weights: np.ndarray, bias: np.ndarray, keys: np.ndarray, queries: np.ndarray) -> Any:
    """Fill (keys, 16) with the softmax's numerators, and return the reciprocals of their sums."""
    _product(weights, bias, keys, False, queries)
    even = odd = splat(_NO_KEY)
    for at in range(0, weights.size, 2 * LANES):
        even, odd = maximum(even, load(weights, at)), maximum(odd, load(weights, at + LANES))
    top, total = maximum(even, odd), splat(0)
    for at in range(0, weights.size, LANES):
        weight = exp2(maximum(splat(_LEAST_LOGIT), subtract(load(weights, at), top)))
        store(weights, at, weight)
        total = add(total, weight)
    return divide(splat(1), total)


@inner_kernel
def _aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    spare = np.zeros(rows * columns + LANES, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[start : start + rows * columns].reshape(rows, columns)


@inner_kernel
def _gather(out: np.ndarray, source: np.ndarray, start: int, stride: int, count: int, width: int) -> None:
    """`count` pieces of `width` values, `stride` apart in the source's memory, to the first rows of `out`."""
    for row in range(count):
        for at in range(0, width, BLOCK):
            copy_block(out, row * out.shape[1] + at, source, start + row * stride + at)


@inner_kernel
def _scatter(out: np.ndarray, source: np.ndarray, start: int, stride: int, count: int, width: int) -> None:
    """The reverse of `_gather`."""
    for row in range(count):
        for at in range(0, width, BLOCK):
            copy_block(out, start + row * stride + at, source, row * source.shape[1] + at)


@inner_kernel
def _scale(values: np.ndarray, factor: Any) -> None:
    for at in range(0, values.size, LANES):
        store(values, at, multiply(load(values, at), factor))


@inner_kernel
def _forward_rows(projected: np.ndarray, bias: np.ndarray, out: np.ndarray, first_row: int, last_row: int) -> None:
    _, length, _, heads, width = projected.shape
    padded, channels, scale = bias.shape[2], heads * width, splat(_LOG2_E / math.sqrt(width))
    keys, values, weights = _aligned(padded, width), _aligned(padded, width), _aligned(padded, LANES)
    queries, mixed, zeros, staged = (
        _aligned(width, LANES),
        _aligned(width, LANES),
        _aligned(width, LANES),
        _aligned(LANES, width),
    )
    for row in range(first_row, last_row):
        for head in range(heads):
            start = 3 * channels * row * length + head * width
            _gather(keys, projected, start + channels, 3 * channels, length, width)
            _gather(values, projected, start + 2 * channels, 3 * channels, length, width)
            _scale(keys, scale)
            for first in range(0, length, LANES):
                count = min(LANES, length - first)
                _gather(staged, projected, start + 3 * channels * first, 3 * channels, count, width)
                transpose_panel(queries, staged, 0, 0)
                share = _weights(weights, bias[head, first // LANES], keys, queries)
                _product(mixed, zeros, values, True, weights)
                _scale(mixed, share)
                transpose_panel(staged, mixed, 0, 0)
                _scatter(out, staged, channels * (row * length + first) + head * width, channels, count, width)


@inner_kernel
def _softmax_backward(weights: np.ndarray, share: Any, gradient: np.ndarray, d_bias: np.ndarray) -> None:
    """Normalise the weights, turn their gradient into that of the logits, and add it to the bias's."""
    mean = splat(0)
    for at in range(0, weights.size, LANES):
        weight = multiply(load(weights, at), share)
        store(weights, at, weight)
        mean = add(mean, multiply(weight, load(gradient, at)))
    for at in range(0, weights.size, LANES):
        d_logit = multiply(multiply(load(weights, at), splat(1 / _LOG2_E)), subtract(load(gradient, at), mean))
        store(gradient, at, d_logit)
        store(d_bias, at, add(d_logit, load(d_bias, at)))


@inner_kernel
def _add_outer(sums: np.ndarray, matrix: np.ndarray, staged: np.ndarray, panel: np.ndarray) -> None:
    """sums += matrix @ staged, summing over the 16 queries. `sums` holds the channels in panels of 16."""
    width = staged.shape[1]
    for index in range(len(sums)):
        _gather(panel, staged, index * LANES, width, LANES, min(LANES, width - index * LANES))
        _product(sums[index], sums[index], matrix, False, panel)


@inner_kernel
def _flush(out: np.ndarray, sums: np.ndarray, start: int, stride: int, count: int, width: int) -> None:
    for index in range(len(sums)):
        _scatter(out, sums[index], start + index * LANES, stride, count, min(LANES, width - index * LANES))
    sums.fill(0)


@inner_kernel
def _backward_rows(
    projected: np.ndarray,
    bias: np.ndarray,
    d_out: np.ndarray,
    d_projected: np.ndarray,
    d_bias: np.ndarray,
    first_row: int,
    last_row: int,
) -> None:
    _, length, _, heads, width = projected.shape
    padded, channels, scale = bias.shape[2], heads * width, splat(_LOG2_E / math.sqrt(width))
    keys, values, panel = _aligned(padded, width), _aligned(padded, width), _aligned(LANES, LANES)
    weights, gradient, zeros = _aligned(padded, LANES), _aligned(padded, LANES), _aligned(max(padded, width), LANES)
    lanes, queries, d_mixed = _aligned(width, LANES), _aligned(LANES, width), _aligned(LANES, width)
    d_keys = _aligned(-(-width // LANES) * padded, LANES).reshape(-1, padded, LANES)
    d_values = _aligned(len(d_keys) * padded, LANES).reshape(d_keys.shape)
    for head in range(heads):
        for row in range(first_row, last_row):
            start = 3 * channels * row * length + head * width
            _gather(keys, projected, start + channels, 3 * channels, length, width)
            _gather(values, projected, start + 2 * channels, 3 * channels, length, width)
            _scale(keys, scale)
            for first in range(0, length, LANES):
                count, tile = min(LANES, length - first), first // LANES
                _gather(queries, projected, start + 3 * channels * first, 3 * channels, count, width)
                _gather(d_mixed, d_out, channels * (row * length + first) + head * width, channels, count, width)
                if count < LANES:
                    queries[count:], d_mixed[count:] = 0, 0
                transpose_panel(lanes, queries, 0, 0)
                share = _weights(weights, bias[head, tile], keys, lanes)
                transpose_panel(lanes, d_mixed, 0, 0)
                _product(gradient, zeros, values, False, lanes)
                _softmax_backward(weights, share, gradient, d_bias[head, tile])
                _add_outer(d_values, weights, d_mixed, panel)
                _add_outer(d_keys, gradient, queries, panel)
                _product(lanes, zeros, keys, True, gradient)
                transpose_panel(queries, lanes, 0, 0)
                _scatter(d_projected, queries, start + 3 * channels * first, 3 * channels, count, width)
            _scale(d_keys, scale)
            _flush(d_projected, d_keys, start + channels, 3 * channels, length, width)
            _flush(d_projected, d_values, start + 2 * channels, 3 * channels, length, width)
