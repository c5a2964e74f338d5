"""CPU kernels, which Numba compiles. It is imported when the first one is called, since that takes a while."""

from collections.abc import Callable
from functools import update_wrapper
from threading import RLock
from typing import Any, cast

LANES = 16
"""The float32 values that a kernel works on at once."""
_creating = RLock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Free of the GIL, and free to reorder sums so that loops vectorise. Inputs must be finite."""
    return lazily_compiled(function, nogil=True, fastmath=True)


def lazily_compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    return cast(Function, update_wrapper(_Kernel(function, options), function))


class _Kernel:
    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self._function, self._options = function, options
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """By this, one kernel can call another."""
        return self._dispatcher()._numba_type_

    def _dispatcher(self) -> Any:
        from foldlab.base.kernels.compiling import compiled

        with _creating:
            self._compiled = self._compiled or compiled(self._function, **self._options)
        return self._compiled
