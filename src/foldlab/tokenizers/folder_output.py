"""A folder with a file for each decoded structure."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from foldlab.base.errors import AlreadyFinished
from foldlab.base.files import safe_name, to_json, write_text


@contextmanager
def own_files(folder: Path, paths: Sequence[Path], plan: dict[str, Any], force: bool) -> Iterator[None]:
    """A marker says that the files which exist are this job's unfinished work. Shards share the folder."""
    marker = folder / f".decoding-{hashlib.sha256(to_json(plan).encode()).hexdigest()[:16]}"
    if not (force or marker.exists()) and (existing := next(filter(Path.exists, paths), None)):
        raise AlreadyFinished(f"{existing} exists. Choose another folder, or pass --force.")
    for path in paths if force else ():
        path.unlink(missing_ok=True)
    write_text(marker, "")
    yield
    marker.unlink(missing_ok=True)


def file_names(names: list[str], folder: Path, extension: str) -> list[Path]:
    """A name that repeats, in any letter case, gets `~2`, `~3` and so on."""
    seen: Counter[str] = Counter()
    paths = []
    for stem in (safe_name(name) or "structure" for name in names):
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        paths.append(folder / f"{stem}{f'~{repeat}' if repeat > 1 else ''}.{extension}")
    return paths
