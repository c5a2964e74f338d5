"""How every Numba kernel is compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba.core import event

from foldlab.base.code import files_hash, imported_files
from foldlab.base.progress import log

_KERNELS_IMPORT = (
    "base.byte_vectors",
    "base.vectors",
    "folding",
    "geometry",
    "scoring",
    "splits",
    "structure",
    "tokenizers",
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Free of the GIL, and free to reorder sums so that loops vectorise. Inputs must be finite."""
    return compiled(function, nogil=True, fastmath=True)


def compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Cached beside the code, or else in the user's cache folder."""
    try:
        dispatcher = numba.njit(cache=True, error_model="numpy", **options)(function)
    except RuntimeError:  # Neither can be written, as for a container's user without a home.
        return cast(Function, numba.njit(error_model="numpy", **options)(function))
    # Numba compiles in what a kernel imports, but renews its cache only when the kernel's own file changes.
    if dispatcher is not function:  # It is, under NUMBA_DISABLE_JIT.
        index = dispatcher._cache._cache_file
        index._source_stamp = index._source_stamp, _imports_hash(function.__module__)
    return cast(Function, dispatcher)


@cache
def _imports_hash(module: str) -> str:
    return files_hash(imported_files([module.removeprefix("foldlab.")], _KERNELS_IMPORT))


class _ExplainTheWait(event.Listener):
    explained = False

    def on_start(self, _: event.Event) -> None:
        if not self.explained:
            self.explained = True
            log.info("Compiling kernels for this CPU. Once they are cached, commands start sooner.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _ExplainTheWait())
