"""Transposing in blocks of 8 × 8, where PyTorch's copy moves one element at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from foldlab.base.kernels.vectors import BLOCK, transpose_block
from foldlab.folding.kernels.threads import inner_kernel, launch, parallel_kernel

_PANEL = 64


def transposed(x: Tensor) -> Tensor:
    """A contiguous (B, J, I) from (B, I, J)."""
    return _Transpose.apply(x)


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        out = x.new_empty(x.mT.shape)
        launch(_transpose_all, x.contiguous(), out)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> Tensor:
        return transposed(d_out)


@parallel_kernel
def _transpose_all(x: np.ndarray, out: np.ndarray) -> None:
    down, across = -(-x.shape[1] // _PANEL), -(-x.shape[2] // _PANEL)
    for panel in prange(len(x) * down * across):
        example, place = divmod(np.int64(panel), down * across)
        transpose_panel(out[example], x[example], place // across * _PANEL, place % across * _PANEL)


@inner_kernel
def transpose_panel(out: np.ndarray, x: np.ndarray, top: int, left: int) -> None:
    """Up to 64 × 64 of a contiguous matrix."""
    rows, columns = x.shape
    for i in range(top, min(rows, top + _PANEL), BLOCK):
        for j in range(left, min(columns, left + _PANEL), BLOCK):
            if i + BLOCK <= rows and j + BLOCK <= columns:
                transpose_block(out, j * rows + i, rows, x, i * columns + j, columns)
                continue
            for row in range(i, min(rows, i + BLOCK)):
                for column in range(j, min(columns, j + BLOCK)):
                    out[column, row] = x[row, column]
