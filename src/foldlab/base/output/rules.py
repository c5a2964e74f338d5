"""What every kind of output keeps to: one writer, and one plan."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foldlab.base.code import package_hash
from foldlab.base.errors import UserError

type Plan = Mapping[str, object]
"""All that a result is made from: inputs, settings and weights."""


@contextmanager
def only_writer(lock_file: Path, output: Path) -> Iterator[None]:
    """Refuse to start while another process has the lock."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another process is writing {output}. Wait for it, or choose another --out.") from error
    try:
        yield
    finally:
        lock.release()


def as_stored(plan: Plan) -> Plan:
    """With foldlab's own code, unless the plan says which code matters."""
    return dict(json.loads(json.dumps(plan if "code_sha256" in plan else {**plan, "code_sha256": package_hash()})))


def changes(started: Plan, plan: Plan) -> list[str]:
    """Version 0.1 did not note its code, and its unfinished work is let continue."""
    return differences(started, plan if started.get("code_sha256") else {**plan, "code_sha256": None})


def other_plan(output: Path, kind: str, changed: list[str]) -> UserError:
    return UserError(
        f"{output} holds an unfinished {kind} with a different {', '.join(changed)}. "
        "Repeat the first command to continue it, or pass --force to start again."
    )


def in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} is in the way. foldlab has no record of writing it as it is, so not even --force replaces it. "
        "Move it, or choose another folder."
    )


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """The dotted keys at which two JSON values differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [path]
    keys = sorted(old.keys() | new.keys())
    return [found for key in keys for found in differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))]


def delete(folder: Path, name: str) -> None:
    """A file, and the folders below `folder` that it leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def move(name: str, source: Path, target: Path) -> None:
    """Unless an interrupted swap has moved it already."""
    if (source / name).exists():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).move(target / name)
