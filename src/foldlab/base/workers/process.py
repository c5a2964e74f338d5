"""A second interpreter that applies one function.

It is started afresh. A fork can deadlock where threads exist, as PyTorch's and a notebook's do, and the other start
methods of `multiprocessing` run the caller's script again.
"""

import logging
import os
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, Self

import cloudpickle

from foldlab.base.memory import tune_process

_PATIENCE_SECONDS = 0.3
"""Of work in this process, before another is worth starting."""
log = logging.getLogger("foldlab")


class WorkerProcess[Item, Result]:
    """For one thread at a time."""

    def __init__(self, work: Callable[[Item], Result]) -> None:
        self._work, self._created, self._ready = work, time.monotonic(), Event()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._starter.join()
            with suppress(BrokenPipeError), self._process:
                pass

    def map(self, items: list[Item]) -> list[Result]:
        """In this process, until the other one is ready."""
        if self._ready.is_set():
            return self._ask(cloudpickle.dumps(items))
        if self._process is None and time.monotonic() - self._created > _PATIENCE_SECONDS:
            self._start(items[0])
        return [*map(self._work, items)]

    def _start(self, example: Item) -> None:
        def introduce() -> None:
            # If that fails, the first real request says so.
            with suppress(Exception):
                self._ask(request)
            self._ready.set()

        request = cloudpickle.dumps((self._work, example))
        self._starter = Thread(target=introduce)
        # In a group of its own, it leaves Ctrl-C to the parent.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
            process_group=0,
        )
        self._starter.start()

    def _ask(self, request: bytes) -> list[Result]:
        assert self._process and self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            answer, messages = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise ChildProcessError("A worker was killed, perhaps for lack of memory") from error
        for message in messages:
            log.log(message.levelno, message.msg)
        if isinstance(answer, Exception):
            raise answer
        return list(answer)


def _serve() -> None:
    def listen() -> None:
        """A worker that outlived a killed command would go on writing its output."""
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    def answer(content: Any) -> None:
        logged = [messages.get() for _ in range(messages.qsize())]
        with suppress(BrokenPipeError):
            answers.write(cloudpickle.dumps((content, logged)))
            answers.flush()

    requests, messages = SimpleQueue[bytes](), SimpleQueue[logging.LogRecord]()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    tune_process()
    log.setLevel(logging.INFO)
    log.addHandler(QueueHandler(messages))
    Thread(target=listen, daemon=True).start()
    # The example item only makes it import what items need.
    work, _ = pickle.loads(requests.get())
    answer([])
    while True:
        try:
            answer([*map(work, pickle.loads(requests.get()))])
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer(error)


if __name__ == "__main__":
    _serve()
