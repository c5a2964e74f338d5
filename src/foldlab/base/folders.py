"""Stored folders: their versioned summaries, and the rule for starting, continuing or replacing one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foldlab.base.errors import AlreadyFinished, UserError
from foldlab.base.files import read_json, write_json


@dataclass(frozen=True)
class FolderFormat:
    """One kind of stored folder. Its summary is written last, so a folder that has one is finished."""

    kind: str
    version: int
    summary: str
    entries: tuple[str, ...]
    """What else foldlab writes there. Nothing but these is ever deleted."""

    def is_finished(self, folder: Path) -> bool:
        return (folder / self.summary).is_file()

    def started_below(self, folder: Path) -> list[Path]:
        """Folders of this kind, finished or not, at any depth but not within each other."""
        found = []
        for parent, children, _ in os.walk(folder, followlinks=True):
            if self.is_finished(Path(parent)) or self._plan_path(Path(parent)).exists():
                found.append(Path(parent))
                children.clear()
        return sorted(found)

    def plan(self, folder: Path) -> Any:
        """What the folder was last claimed for."""
        return read_json(self._plan_path(folder))

    def wait_for_writer(self, folder: Path) -> None:
        if folder.exists():
            with FileLock(_lock_path(folder, self._slug)):
                pass

    def finish(self, folder: Path, content: dict[str, Any]) -> dict[str, Any]:
        document = {"format": f"foldlab {self.kind}", "format_version": self.version, **content}
        write_json(folder / self.summary, document)
        return document

    def read(self, folder: Path) -> dict[str, Any]:
        if not self.is_finished(folder):
            if self._plan_path(folder).exists():
                raise UserError(f"The {self.kind} {folder} is unfinished. Run its command again to continue it.")
            raise UserError(f"{folder} is not a {self.kind}: it has no {self.summary}.")
        document = read_json(folder / self.summary)
        if not isinstance(document, dict) or document.get("format") != f"foldlab {self.kind}":
            raise UserError(f"{folder / self.summary} does not describe a foldlab {self.kind}.")
        if document["format_version"] > self.version:
            raise UserError(
                f"{folder} has {self.kind} format {document['format_version']}. Upgrade foldlab to open it."
            )
        return document

    @contextmanager
    def claim(self, folder: Path, plan: dict[str, Any], force: bool, reopen: bool = False) -> Iterator[None]:
        """Be the only writer of `folder`. Unfinished work stays in place if it followed the same plan.

        So does finished work with `reopen`, which suits a folder that is one part of a larger result.
        """
        with only_writer(folder, self._slug):
            self._prepare(folder, json.loads(json.dumps(plan)), force, reopen)
            yield

    def discard(self, folder: Path, keep: str | None = None) -> None:
        """Delete the work so far, which lets the folder be claimed for any plan."""
        for path in (folder / name for name in (self.summary, *self.entries) if name != keep):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        write_json(self._plan_path(folder), None)

    @property
    def _slug(self) -> str:
        return self.kind.replace(" ", "-")

    def _plan_path(self, folder: Path) -> Path:
        return folder / f".{self._slug}.plan.json"

    def _prepare(self, folder: Path, plan: dict[str, Any], force: bool, reopen: bool) -> None:
        plan_path = self._plan_path(folder)
        present = [folder / name for name in (self.summary, *self.entries) if (folder / name).exists()]
        started = read_json(plan_path) if plan_path.exists() else None
        if self.is_finished(folder):
            self.read(folder)
            if not force and not (reopen and started == plan):
                raise AlreadyFinished(f"{folder} holds a finished {self.kind}. Choose another folder, or pass --force.")
        elif not plan_path.exists():
            if present:
                raise UserError(f"{present[0]} is in the way of a new {self.kind}. Move it, or choose another folder.")
        elif present and started is not None and not force and (changed := differences(started, plan)):
            raise UserError(
                f"{folder} holds an unfinished {self.kind} with a different {', '.join(changed)}. "
                "Repeat the first command to continue it, or pass --force to start again."
            )
        if force or started is None:
            self.discard(folder)
        write_json(plan_path, plan)


@contextmanager
def only_writer(folder: Path, job: str) -> Iterator[None]:
    """Refuse to start while another process does the same kind of job in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(_lock_path(folder, job))
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another process is writing {folder}. Wait for it, or choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _lock_path(folder: Path, job: str) -> Path:
    return folder / f".{job}.lock"


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """The dotted keys at which two JSON values differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [path]
    keys = sorted(old.keys() | new.keys())
    return [found for key in keys for found in differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))]
