"""Writing a data set shard by shard."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from foldlab.base.progress import progress
from foldlab.base.workers import ahead_of_use, map_processes
from foldlab.base.workers.resuming import map_resumably
from foldlab.data.example import Example
from foldlab.data.store import IndexRow, write_shard

type Work[Job] = Callable[[Job, list[Any]], Iterable[Example]]
"""Yields one shard's examples, and may append notes that JSON can hold."""


def write_parts[Job](
    folder: Path, jobs: Sequence[Job], work: Work[Job], description: str, parallel: bool = True
) -> tuple[list[IndexRow], list[Any]]:
    """Run the jobs that have no shard yet. Returns the index rows and notes of all of them, in order."""

    def write(numbered: tuple[int, Job]) -> tuple[list[IndexRow], list[Any]]:
        number, job = numbered
        notes: list[Any] = []
        examples = work(job, notes)
        # Compressing and hashing release the GIL, so the next example can be made meanwhile.
        return write_shard(folder, number, ahead_of_use(examples) if parallel else examples), notes

    written = map_resumably(folder, write, enumerate(jobs), map_processes if parallel else map)
    parts = list(progress(written, description, len(jobs)))
    return [row for rows, _ in parts for row in rows], [note for _, notes in parts for note in notes]
