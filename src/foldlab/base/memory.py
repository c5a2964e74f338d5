"""Settings of a process that is foldlab's own. The library never changes them in somebody else's program."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's names for mallopt
_is_own_process = False


def tune_process() -> None:
    """Trade memory for speed in this whole process, as the command line does."""
    global _is_own_process
    _is_own_process = True
    # Walking the objects of PyTorch and Numba, as they load and again at exit, takes a third of a short command.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    # oneDNN compiles each convolution for each length, and by default keeps only 1,024 of them.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again can cost more than using it."""
    if _is_own_process and platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def _skip_last_collection() -> None:
    """Triton, which PyTorch's optimizers load, reports as a leak each of its objects that is not collected."""
    if "triton" not in sys.modules:
        gc.freeze()
