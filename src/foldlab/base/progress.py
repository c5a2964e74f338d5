"""Progress bars on stderr. They follow the `foldlab` logger, so a program that imports the library sees none."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from foldlab.base.launching import world_size

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("foldlab")


@cache
def console() -> Console:
    """Prints text as it is: users' names may look like markup."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def is_main_process() -> bool:
    """Under torchrun, only the first process speaks."""
    return os.environ.get("RANK", "0") == "0" or world_size() == 1


class _AboveTheBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console().print(record.getMessage())


def start_logging() -> None:
    """Show messages and progress bars on stderr, as the command line does."""
    log.handlers, log.propagate = [_AboveTheBars()], False
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)


def progress[Item](items: Iterable[Item], description: str, total: int | None, done: int = 0) -> Iterator[Item]:
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty() and console().is_terminal):
        yield from items
        return
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console(), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total=total, completed=done, description=description)
