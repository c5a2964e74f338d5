"""Block-tridiagonal systems, which a chain of neighbours gives."""

import numpy as np

from foldlab.base.kernels import kernel


def assemble(pairs: np.ndarray, own: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The blocks on and above the diagonal, from each step's block over its two frames."""
    size = pairs.shape[1] // 2
    diagonal, upper = np.zeros((2, count, size, size))
    diagonal[own], upper[own] = pairs[:, :size, :size], pairs[:, :size, size:]
    diagonal[own + 1] += pairs[:, size:, size:]
    return diagonal, upper


def to_frames(pairs: np.ndarray, own: np.ndarray, count: int) -> np.ndarray:
    """(count, n, ...) sums, from each step's (2n, ...) values for its two frames."""
    sums, (first, second) = np.zeros((count, pairs.shape[1] // 2, *pairs.shape[2:])), np.split(pairs, 2, 1)
    sums[own] = first
    sums[own + 1] += second
    return sums


def to_pairs(values: np.ndarray, own: np.ndarray) -> np.ndarray:
    return np.concatenate([values[own], values[own + 1]], 1)


@kernel
def solve_chain(
    diagonal: np.ndarray, upper: np.ndarray, sums: np.ndarray, invert: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve a positive definite system. With `invert`, also give its inverse's blocks on and above the diagonal."""
    inverses, gains, above = diagonal.copy(), np.zeros_like(upper), np.zeros_like(upper)
    found, rest, lower = np.zeros_like(sums), sums.copy(), upper.transpose(0, 2, 1).copy()
    for i in range(len(sums)):
        if i:
            _add_product(inverses, i, -1.0, lower, i - 1, gains, i - 1)
            _add_product(rest, i, -1.0, lower, i - 1, found, i - 1)
        _invert(inverses, i)
        _add_product(gains, i, 1.0, inverses, i, upper, i)
        _add_product(found, i, 1.0, inverses, i, rest, i)
    turned = gains.transpose(0, 2, 1).copy()
    for i in range(len(sums) - 2, -1, -1):
        _add_product(found, i, -1.0, gains, i, found, i + 1)
        if invert:
            _add_product(above, i, -1.0, gains, i, inverses, i + 1)
            _add_product(inverses, i, -1.0, above, i, turned, i)
    return found, inverses, above


@kernel
def _add_product(out: np.ndarray, i: int, factor: float, left: np.ndarray, j: int, right: np.ndarray, k: int) -> None:
    """`out[i] += factor * left[j] @ right[k]`. Views of such small blocks would cost more than the product."""
    a, b, c = np.uint64(i), np.uint64(j), np.uint64(k)
    for row in range(out.shape[1]):
        for column in range(out.shape[2]):
            total = 0.0
            for at in range(left.shape[2]):
                total += left[b, row, at] * right[c, at, column]
            out[a, row, column] += factor * total


@kernel
def _invert(blocks: np.ndarray, i: int) -> None:
    """In place, by Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    at, size = np.uint64(i), blocks.shape[1]
    for pivot in range(size):
        scale, blocks[at, pivot, pivot] = 1 / blocks[at, pivot, pivot], 1.0
        for column in range(size):
            blocks[at, pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor, blocks[at, row, pivot] = blocks[at, row, pivot], 0.0
                for column in range(size):
                    blocks[at, row, column] -= factor * blocks[at, pivot, column]
