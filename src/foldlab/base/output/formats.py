"""The kinds of stored folder: their files, and their versioned summaries. `base.output` writes them."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

from foldlab.base.errors import UserError
from foldlab.base.files import read_json, write_json


class Summary(TypedDict, total=False):
    """What `FolderFormat.finish` adds to every summary."""

    format: str
    format_version: int


@dataclass(frozen=True)
class FolderFormat[Content: Mapping[str, object]]:
    """One kind of stored folder. Its summary is written last, so a folder that has one is finished."""

    kind: str
    version: int
    summary: str
    entries: tuple[str, ...]
    """Glob patterns of the other files that foldlab writes there. `#` stands for a number."""

    def is_finished(self, folder: Path) -> bool:
        return (folder / self.summary).is_file()

    def is_started(self, folder: Path) -> bool:
        return self.is_finished(folder) or self.own_path(folder, "plan.json").exists()

    def started_below(self, folder: Path) -> list[Path]:
        """Folders of this kind, finished or not, at any depth but not within each other."""
        found = []
        for parent, children, _ in folder.walk(follow_symlinks=True):
            if self.is_started(parent):
                found.append(parent)
                children.clear()
        return sorted(found)

    def plan(self, folder: Path) -> Any:
        """What the folder was last claimed for, if anything."""
        path = self.own_path(folder, "plan.json")
        return read_json(path) if path.exists() else None

    def finish(self, folder: Path, content: Content) -> Content:
        document = {"format": f"foldlab {self.kind}", "format_version": self.version, **content}
        write_json(folder / self.summary, document)
        return cast(Content, document)

    def read(self, folder: Path) -> Content:
        if not self.is_finished(folder):
            if self.is_started(folder):
                raise UserError(f"The {self.kind} {folder} is unfinished. Run its command again to continue it.")
            raise UserError(f"{folder} is not a {self.kind}: it has no {self.summary}.")
        document = read_json(folder / self.summary)
        if not isinstance(document, dict) or document.get("format") != f"foldlab {self.kind}":
            raise UserError(f"{folder / self.summary} does not describe a foldlab {self.kind}.")
        if document["format_version"] > self.version:
            raise UserError(
                f"{folder} has {self.kind} format {document['format_version']}. Upgrade foldlab to open it."
            )
        return cast(Content, document)

    def own_path(self, folder: Path, purpose: str) -> Path:
        """Of a hidden file or folder that serves the writing of this one."""
        return folder / f".{self.kind.replace(' ', '-')}.{purpose}"

    def files_in(self, folder: Path) -> set[str]:
        """The files that are named as this format's are, whoever wrote them."""
        found = set()
        for entry in (self.summary, *self.entries):
            exact = re.compile(glob.translate(entry, recursive=True, include_hidden=True).replace(r"\#", "[0-9]+"))
            names = (path.relative_to(folder) for path in folder.glob(entry.replace("#", "*")) if not path.is_dir())
            found |= {name.as_posix() for name in names if exact.match(str(name))}
        return found

    def within(self, name: str) -> tuple[str, ...]:
        """The entries of a larger format that holds such a folder."""
        hidden = (self.own_path(Path(), purpose).name for purpose in ("plan.json", "files.json"))
        return tuple(f"{name}/{entry}" for entry in (self.summary, *self.entries, *hidden))
