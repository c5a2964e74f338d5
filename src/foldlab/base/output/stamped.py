"""Writing structure files into a folder that the user also uses.

Each file carries its own record: a comment with a key for all that it was made from, and a checksum of the rest. So the
folder holds nothing else, shards can share it, and a file that has been edited or replaced is the user's.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldlab.base.errors import AlreadyFinished
from foldlab.base.files import read_json, write_bytes, write_json
from foldlab.base.output import rules

_STAMP = re.compile(rb"\n(?:#|REMARK 999) foldlab ([0-9a-f]{16}) ([0-9a-f]{16})(?=\n)")


def make_key(*made_from: Any) -> str:
    return _digest(json.dumps(made_from).encode())


@dataclass(frozen=True)
class StampedFiles:
    folder: Path
    stage: Path
    keys: dict[str, str]
    replaced: frozenset[str]
    """These wait in the stage until all are made."""

    def is_made(self, name: str) -> bool:
        return self._path(name).exists() and _stamped_key(self._path(name)) == self.keys[name]

    def write(self, name: str, content: bytes) -> None:
        """A PDB file gets a remark before its coordinates, and an mmCIF file a comment at its end."""
        cell = content.find(b"\nCRYST1") if name.endswith(".pdb") else -1
        at, comment = (len(content) - 1, "#") if cell < 0 else (cell, "REMARK 999")
        stamp = f"\n{comment} foldlab {self.keys[name]} {_digest(content)}".encode()
        write_bytes(self._path(name), content[:at] + stamp + content[at:])

    def _path(self, name: str) -> Path:
        return (self.stage / "files" if name in self.replaced else self.folder) / name


@contextmanager
def claim_stamped(
    folder: Path, keys: dict[str, str], force: bool, reuse: bool, shard: tuple[int, int] = (0, 1)
) -> Iterator[StampedFiles]:
    """`keys` are by file name. With `reuse`, a finished file with the same key is kept, and otherwise refused."""
    stage, plan = folder / f".structures-{shard[0]}-of-{shard[1]}.new", make_key(keys)
    with rules.only_writer(stage / "lock", folder):
        try:
            # Only the shards of one division are sure to write different files.
            for other in folder.glob(".structures-*.new/lock"):
                if not other.parent.name.endswith(f"-of-{shard[1]}.new"):
                    with rules.only_writer(other, folder):
                        pass
            started = read_json(stage / "plan.json") if (stage / "plan.json").exists() else {}
            unfinished = started["replaced"] if started.get("plan") == plan else None
            replaced = _to_replace(folder, keys, force, reuse, unfinished)
        except BaseException:
            if not (stage / "plan.json").exists():
                shutil.rmtree(stage)
            raise
        write_json(stage / "plan.json", {"plan": plan, "replaced": replaced})
        files = StampedFiles(folder, stage, keys, frozenset(replaced))
        yield files
        for name in filter(files.is_made, replaced):
            rules.move(name, stage / "files", folder)
        shutil.rmtree(stage)


def _to_replace(
    folder: Path, keys: dict[str, str], force: bool, reuse: bool, unfinished: list[str] | None
) -> list[str]:
    found = {name: _stamped_key(folder / name) for name in keys if (folder / name).exists()}
    if strangers := [name for name, key in found.items() if key is None]:
        raise rules.in_the_way(folder / strangers[0])
    kept = {name for name, key in found.items() if key == keys[name]}
    if unfinished is not None:
        kept.difference_update(unfinished if force else ())
    elif force or not reuse:
        kept = set()
    replaced = [name for name in found if name not in kept]
    if replaced and not force:
        other = ", from other input, settings, weights or code" * (found[replaced[0]] != keys[replaced[0]])
        raise AlreadyFinished(f"{folder / replaced[0]} exists{other}. Choose another folder, or pass --force.")
    return replaced


def _stamped_key(path: Path) -> str | None:
    """None unless the file is as foldlab wrote it."""
    content = path.read_bytes() if path.is_file() else b""
    stamp = _STAMP.search(content)
    is_whole = stamp and stamp[2].decode() == _digest(content[: stamp.start()] + content[stamp.end() :])
    return stamp[1].decode() if stamp and is_whole else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
