"""Taking torch tensors where NumPy arrays are wanted, without importing torch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def _is_tensor(values: object) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def as_numpy(values: ArrayLike | Any) -> np.ndarray:
    if not _is_tensor(values):
        return np.asarray(values)
    tensor: Any = values
    # NumPy has no bfloat16.
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


def like(example: Any, values: np.ndarray) -> Any:
    """A tensor on the example's device, if that is one."""
    return sys.modules["torch"].as_tensor(values, device=example.device) if _is_tensor(example) else values
