"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from foldlab.base.progress import log


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Free of the GIL, and free to reorder sums so that loops vectorise. Inputs must be finite."""
    return compiled(function, nogil=True, fastmath=True)


def compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Cached beside the code, or else in the user's cache folder."""
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:  # Neither can be written, as for a container's user without a home.
        return cast(Function, numba.njit(error_model="numpy", **options)(function))


class _ExplainTheWait(event.Listener):
    explained = False

    def on_start(self, _: event.Event) -> None:
        if not self.explained:
            self.explained = True
            log.info("Compiling kernels for this CPU. Once they are cached, commands start sooner.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _ExplainTheWait())
