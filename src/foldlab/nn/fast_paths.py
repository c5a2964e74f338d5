"""When hand-written CPU code may stand in for PyTorch's."""

import torch
from torch import Tensor


def takes_fast_paths(x: Tensor) -> bool:
    """Whether the CPU's fast paths may take this tensor. A compiler makes its own kernels from the plain ones."""
    return (
        x.is_cpu
        and x.dtype == torch.float32
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
    )
