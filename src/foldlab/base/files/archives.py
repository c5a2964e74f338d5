"""Tar archives as folders: the path `proteome.tar/model.pdb.gz` names a member."""

import io
import lzma
import shutil
import tarfile
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from threading import Lock
from weakref import finalize

from xopen import xopen

from foldlab.base.errors import UserError

MAX_MEMBER_BYTES = 1 << 30
_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_opening = Lock()


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ENDINGS) and path.is_file()


def holder(path: Path) -> Path | None:
    """The archive that a path leads into, if any."""
    return next(filter(is_archive, path.parents), None) if ".t" in str(path.parent).lower() else None


def members(archive: Path) -> list[Path]:
    return sorted(archive / name for name in _open(archive).members)


def member(path: Path) -> io.BytesIO | None:
    """The content, if the path leads into an archive."""
    if (archive := holder(path)) is None:
        return None
    return io.BytesIO(_open(archive).read(path.relative_to(archive).as_posix()))


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock()
        is_plain = path.suffix.lower() == ".tar"
        self._file = path.open("rb") if is_plain else TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)
        if not is_plain:
            # A compressed stream would be read from its start for every member.
            with xopen(path, "rb", threads=0) as stream:
                shutil.copyfileobj(stream, self._file)
            self._file.seek(0)
        self._listing = tarfile.TarFile(fileobj=self._file)
        self.members = {_inner_name(entry.name): entry for entry in self._listing if not entry.isdir()}

    def read(self, name: str) -> bytes:
        with self._lock, suppress(KeyError, RecursionError):  # Also those of a link that leads nowhere.
            stream = self._listing.extractfile(self.members[name])
            if stream and stream.seek(0, io.SEEK_END) <= MAX_MEMBER_BYTES:
                stream.seek(0)
                return stream.read()
        raise UserError(f"{self.path} has no file {name} of at most {MAX_MEMBER_BYTES >> 20:,} MiB.")


def _inner_name(name: str) -> str:
    return "/".join(part for part in PurePosixPath(name).parts if part.strip("/."))


def _open(archive: Path) -> _Archive:
    state = archive.stat()
    try:
        with _opening:
            return _cached(archive.absolute(), state.st_mtime_ns, state.st_size)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{archive} is not a readable tar archive: {error}.") from error


@lru_cache(maxsize=4)
def _cached(archive: Path, *_: int) -> _Archive:
    return _Archive(archive)
