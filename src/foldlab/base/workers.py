"""Using every core."""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may use, which under a job scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """`chunks` for a stream."""
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def map_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None, ahead: int = 4
) -> Iterator[Result]:
    """`map` for work that releases the GIL. It keeps the order, and runs only `ahead` items a thread ahead."""
    threads = threads or core_count()
    pool = ThreadPoolExecutor(threads)
    try:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_processes(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` for work that holds the GIL, on forked workers.

    Other start methods import the caller's script again, which breaks one without a main guard, so systems where
    forking is unsafe use threads.
    """
    workers = min(core_count(), len(items))
    if workers < 2 or sys.platform != "linux":
        yield from map_threads(work, items)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), initializer=_end_with_parent)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """A worker that outlived a killed command would keep its output folder locked."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
