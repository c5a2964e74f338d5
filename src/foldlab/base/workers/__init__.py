"""Using every core."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, count, islice, takewhile
from queue import SimpleQueue

_CHUNK_SECONDS = 0.05
"""Long beside a trip to a worker process and back, and short beside a job that is worth starting one."""


def core_count() -> int:
    """The cores that this process may use, which under a job scheduler are fewer than the machine's."""
    return os.process_cpu_count() or 1


def chunks[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def map_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None, ahead: int = 4
) -> Iterator[Result]:
    """`map` for work that releases the GIL. It keeps the order, and runs only `ahead` items a thread ahead."""
    threads = threads or core_count()
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items, buffersize=ahead * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def ahead_of_use[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The items, made on another thread while the ones before are used."""
    source = iter(items)
    made = map_threads(lambda _: [*islice(source, 1)], count(), threads=1)
    return chain.from_iterable(takewhile(bool, made))


def map_processes[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for work that holds the GIL. The work, its items and its results must be ones that cloudpickle takes.

    Each core has a thread. Once the job proves long, all but one of them start a worker process, and go on with the
    work themselves until it is ready. So a short job never waits for a process.
    """
    from foldlab.base.workers.process import WorkerProcess

    items, free, size = iter(items), SimpleQueue[WorkerProcess | None](), 1

    def run(chunk: list[Item]) -> list[Result]:
        nonlocal size
        worker, started = free.get(), time.perf_counter()
        try:
            results = worker.map(chunk) if worker else [*map(work, chunk)]
        finally:
            free.put(worker)
        size = max(1, min(2 * len(chunk), int(len(chunk) * _CHUNK_SECONDS / (time.perf_counter() - started))))
        return results

    # The first item comes alone, and loads or compiles the kernels for all.
    yield from map_threads(work, islice(items, 1))
    with ExitStack() as workers:
        free.put(None)
        for _ in range(core_count() - 1):
            free.put(workers.enter_context(WorkerProcess(work)))
        yield from chain.from_iterable(map_threads(run, iter(lambda: [*islice(items, size)], [])))
