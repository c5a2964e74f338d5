"""Settings of this process's memory management."""

import atexit
import ctypes
import gc
import platform
import sys

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's names for mallopt


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again can cost more than using it."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def collect_garbage_seldom() -> None:
    """Walking the objects of PyTorch and Numba, as they load and again at exit, takes a third of a short command."""
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Triton, which PyTorch's optimizers load, reports as a leak each of its objects that is not collected."""
    if "triton" not in sys.modules:
        gc.freeze()
