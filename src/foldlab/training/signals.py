"""Stopping between steps when a scheduler or the user asks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from foldlab.base.errors import Stopped


class StopRequests:
    """Notes SIGTERM and SIGINT for the loop to act on. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.signal = 0
        self._saved_step: int | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def at_once(self, saved_step: int) -> Iterator[None]:
        """While everything is saved, there is nothing to wait for."""
        self._saved_step = saved_step
        try:
            yield
        finally:
            self._saved_step = None

    def _handle(self, number: int, _: object) -> None:
        if self._saved_step is not None:
            raise Stopped(number, self._saved_step)
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
