"""Compiling a kernel with Numba, and caching it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numba
from numba.core import event
from numba.core.runtime import rtsys

from foldlab.base.code import files_hash, imported_files
from foldlab.base.progress import log

_KERNELS_IMPORT = "base.kernels", "folding", "geometry", "scoring", "splits", "structure", "tokenizers"


def compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Cached beside the code, or else in the user's cache folder."""
    try:
        dispatcher = numba.njit(cache=True, error_model="numpy", **options)(function)
    except RuntimeError:  # Neither can be written, as for a container's user without a home.
        return cast(Function, numba.njit(error_model="numpy", **options)(function))
    if dispatcher is not function:  # It is, under NUMBA_DISABLE_JIT.
        _guard_cache(dispatcher._cache._cache_file, function.__module__)
        dispatcher._cache.load_overload = partial(_load_cached, dispatcher._cache)
    return cast(Function, dispatcher)


def _load_cached(cached: Any, signature: Any, context: Any) -> Any:
    """Numba first imports its whole compiler. Finished machine code needs only its runtime."""
    rtsys.initialize(context)
    with cached._guard_against_spurious_io_errors():
        return cached._load_overload(signature, context)


def _guard_cache(index: Any, module: str) -> None:
    """Two ways in which Numba's cache would give the wrong code."""

    def save_alone(*entry: Any, save: Callable[..., None] = index.save) -> None:
        from filelock import FileLock

        with FileLock(f"{index._index_path}.lock"):
            save(*entry)

    # It compiles in what a kernel imports, but notices only changes to the kernel's own file.
    index._source_stamp = index._source_stamp, _imports_hash(module)
    # Two processes that save at once can give one file name to two signatures.
    index.save = save_alone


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
