"""Many pieces of work, of which an interrupted command loses only those in hand."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from foldlab.base.workers import map_processes

JOURNAL = "journal.txt"


def map_resumably[Item](
    folder: Path, work: Callable[[Item], Any], items: Iterable[Item], spread: Callable[..., Any] = map_processes
) -> Iterator[Any]:
    """`map`, for results that JSON can hold. They are kept in the folder's journal, and not computed again."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / JOURNAL).open("a+b") as journal:
        journal.seek(0)
        done = size = 0
        for line in journal:
            text = line.partition(b" ")[2].removesuffix(b"\n")
            if line != _checked(text):
                break
            yield json.loads(text)
            done, size = done + 1, size + len(line)
        journal.truncate(size)
        for result in spread(work, islice(items, done, None)):
            journal.write(_checked(json.dumps(result).encode()))
            journal.flush()
            yield result


def _checked(text: bytes) -> bytes:
    """With a checksum, by which a line that a kill or a power cut has spoilt is known."""
    return b"%08x %b\n" % (zlib.crc32(text), text)
