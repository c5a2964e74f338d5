"""Results on stdout, and messages on stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from foldlab.scoring.labels import LABELS


@contextmanager
def others_print_to_stderr() -> Iterator[None]:
    """A submission's own printing, from Python or below it, must not spoil the JSON."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def emit[Document](document: Document, as_json: bool, show: Callable[[Document], None]) -> None:
    from foldlab.base.files import to_json
    from foldlab.base.progress import is_main_process

    if is_main_process():
        print(to_json(document), end="") if as_json else show(document)
        sys.stdout.flush()  # Here a closed pipe ends the command quietly, and at exit it would not.


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Never cut to the terminal's width, which would drop digits."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    rows = list(rows)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        grid.add_column(_cell(name), justify="left" if all(isinstance(row[index], str) for row in rows) else "right")
    for row in rows:
        grid.add_row(*map(_cell, row))
    Console(width=1_000_000, markup=False, highlight=False, emoji=False).print(grid)


def metric_table(columns: Mapping[str, Mapping[str, object]]) -> None:
    """A row for each metric, and a column for each set of scores."""
    table(["", *columns], ([label, *(scores[name] for scores in columns.values())] for name, label in LABELS.items()))


def counted(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items()) or "none"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    text = "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return text if text.isprintable() else ascii(text)
