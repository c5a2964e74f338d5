"""Using every core."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_ITEMS_PER_FORK, _ITEMS_PER_CHUNK = 1024, 4
_inherited: dict[str, Any] = {}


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


def map_processes(work: Callable[[Item], Result], items: Sequence[Item], chunk: int = 1) -> Iterator[Result]:
    """`map` for work that holds the GIL, on forked workers. They inherit the work, so only results are pickled.

    Other start methods import the caller's script again, which breaks one without a main guard, so systems where
    forking is unsafe use threads. So does a worker of the caller's own pool, which may have no children.
    """
    workers = min(core_count(), -(-len(items) // chunk))
    if workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from map_threads(work, items)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (work, items))
    try:
        yield from pool.map(_work_on, range(len(items)), chunksize=chunk)
    except BrokenProcessPool as error:
        raise ChildProcessError("A worker was killed, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)


def map_many(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map_processes` for a stream of short pieces of work, whose messages are lost. A few are not worth a fork."""
    for part in batches(items, _ITEMS_PER_FORK):
        is_worth_it = len(part) >= 8 * _ITEMS_PER_CHUNK
        # The first item loads the kernels, once for all workers.
        yield from map_threads(work, part[:1] if is_worth_it else part)
        if is_worth_it:
            yield from map_processes(work, part[1:], _ITEMS_PER_CHUNK)


def _work_on(index: int) -> Any:
    return _inherited["work"](_inherited["items"][index])


def _start_worker(work: Callable[[Any], Any], items: Sequence[Any]) -> None:
    """The parent answers Ctrl-C. A worker that outlived a killed command would keep its output folder locked."""

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    _inherited.update(work=work, items=items)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The parent's other threads are gone, so waiting for its console or for its OpenMP team would never end.
    logging.disable()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
