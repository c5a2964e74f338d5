"""Writing a data set shard by shard, so that an interrupted command loses only the shards in hand."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from foldlab.base.files import read_json, write_json
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.data.example import Example
from foldlab.data.layout import PARTS
from foldlab.data.store import IndexRow, write_shard

Job = TypeVar("Job")
Work = Callable[[Job, list[Any]], Iterable[Example]]
"""Yields one shard's examples, and may append notes that JSON can hold."""


def write_parts(
    folder: Path, jobs: Sequence[Job], work: Work[Job], description: str, parallel: bool = True
) -> tuple[list[IndexRow], list[Any]]:
    """Run the jobs that have no shard yet. Returns the index rows and notes of all of them, in order."""
    pending = [(number, job) for number, job in enumerate(jobs) if not _part_path(folder, number).exists()]
    write = partial(_write_part, folder, work)
    written = map_processes(write, pending) if parallel else map(write, pending)
    for _ in progress(written, description, len(jobs), len(jobs) - len(pending)):
        pass
    parts = [read_json(_part_path(folder, number)) for number in range(len(jobs))]
    return [row for part in parts for row in part["rows"]], [note for part in parts for note in part["notes"]]


def _part_path(folder: Path, number: int) -> Path:
    return folder / PARTS / f"{number:05d}.json"


def _write_part(folder: Path, work: Work[Job], numbered: tuple[int, Job]) -> None:
    number, job = numbered
    notes: list[Any] = []
    rows = write_shard(folder, number, work(job, notes))
    write_json(_part_path(folder, number), {"rows": rows, "notes": notes})
