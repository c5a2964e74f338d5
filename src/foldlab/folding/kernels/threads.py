"""Running Numba kernels on PyTorch's threads and tensors."""

from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

from foldlab.base.kernels import lazily_compiled


def parallel_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Unlike `base.kernels.kernel` it passes NaN through, so that a diverged run is noticed."""
    return lazily_compiled(function, parallel=True, nogil=True)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For the body of a parallel loop."""
    return lazily_compiled(function)


def thread_count() -> int:
    return min(torch.get_num_threads(), int(numba.config.NUMBA_NUM_THREADS))


def launch(kernel: Callable[..., None], *arguments: Any) -> None:
    """With contiguous tensors as arrays, on as many threads as PyTorch uses."""
    threads = torch.get_num_threads()
    numba.set_num_threads(thread_count())
    kernel(*(value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments))
    # Numba's first launch resets the OpenMP thread count that the two share.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
