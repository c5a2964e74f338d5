"""Reading users' files, and writing ours so that they appear whole or not at all."""

import hashlib
import io
import json
import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import webencodings
from xopen import xopen

from foldlab.base.errors import UserError
from foldlab.base.files import archives

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Iterable[StrPath]
MAX_FILE_BYTES, MAX_LINE_LENGTH, MAX_LINES = 1 << 30, 1 << 28, 20_000_000
MAX_NAME_BYTES, MAX_DEPTH = 200, 16
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_NOT_IN_A_NAME = re.compile(r'[\0-\x1f<>:"\\|?*]' if os.name == "nt" else r"[\0-\x1f]")
READ_CHUNK_BYTES = 1 << 22


def as_list(given: str | Iterable[str]) -> list[str]:
    """A lone string is one item, and not its characters."""
    return [given] if isinstance(given, str) else list(given)


def as_paths(given: StrPaths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [*map(Path, given)]


def as_text(name: StrPath) -> str:
    """A file's name, with an escape such as `\\xe9` for each byte that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def split_name(path: Path) -> tuple[str, str]:
    """The stem and lower-case extension, less any compression's: `1ABC.PDB.gz` gives `1ABC` and `.pdb`."""
    plain = Path(path.stem if path.suffix.lower() in COMPRESSIONS else path.name)
    return as_text(plain.stem), plain.suffix.lower()


def safe_name(text: str) -> str:
    """Users' text as one harmless file name, perhaps empty."""
    return _shortened(re.sub(r"[^\w.=+-]", "_", text).lstrip(".-"))


def distinct_paths(names: Iterable[str]) -> list[str]:
    """Relative paths that keep the names as far as they can. One that repeats, in any case, gets `~2` and so on."""
    repeats: Counter[str] = Counter()
    paths = []
    for name in names:
        parts = (_shortened(_NOT_IN_A_NAME.sub("_", part).lstrip(".")) for part in name.split("/")[-MAX_DEPTH:])
        path = first = "/".join(filter(None, parts)) or "structure"
        while repeats[path.casefold()]:
            repeats[first.casefold()] += 1
            path = f"{first}~{repeats[first.casefold()]}"
        repeats[path.casefold()] = 1
        paths.append(path)
    return paths


def _shortened(name: str) -> str:
    return name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")


def require_existing(*paths: Path) -> None:
    if absent := [path for path in paths if not (path.exists() or archives.holder(path))]:
        raise UserError(f"{absent[0]} does not exist.")


def files_below(folder: Path) -> list[Path]:
    """Every file at any depth, sorted, through linked folders too."""
    return sorted(parent / name for parent, _, names in folder.walk(follow_symlinks=True) for name in names)


def files_signature(paths: Iterable[Path]) -> str:
    """Changes when any of the files does, so that continued work never mixes old and new input."""
    stored = ((path, archives.holder(path) or path) for path in paths)
    states = [(str(path.resolve()), file.stat()) for path, file in stored if file.exists()]
    return hashlib.sha256(repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in states]).encode()).hexdigest()


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen(archives.member(path) or path, "rb", threads=0) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, ZstdError) as error:
        raise UserError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, decompressed."""
    chunks, size = [], 0
    with _reading(path) as stream:
        while chunk := stream.read(READ_CHUNK_BYTES):
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise UserError(f"{path} holds more than {limit >> 20:,} MiB, the limit for such a file.")
    return b"".join(chunks)


def read_start(path: Path, size: int) -> bytes:
    with _reading(path) as stream:
        return stream.read(size)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, with plain line ends and spaces, and without the lone NULs that ColabFold leaves."""
    text = _decoded(path, limit)
    if "\0" in text and "\0" * 4 in text:
        raise UserError(f"{path} has a stretch of zero bytes, so it is damaged or is not text. Restore it.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    if len(text) > MAX_LINES and text.count("\n") > MAX_LINES:
        raise UserError(f"{path} has more than {MAX_LINES:,} lines, the limit for one file.")
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "")


def _decoded(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return str(webencodings.decode(read_bytes(path, limit), "utf-8")[0])


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped and numbered, of a UTF-8 file of any size."""
    with _reading(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise UserError(f"{path}, line {number} is longer than {MAX_LINE_LENGTH >> 20} MiB, the limit.")
            if "\0" in line:
                raise UserError(f"{path} is damaged, or is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
            if stripped := line.strip():
                yield number, stripped


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary path to write, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.partial")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def to_json(document: Any) -> str:
    """Strict JSON: a NaN is an error."""
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, document: Any) -> None:
    write_text(path, to_json(document))


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not valid JSON: {error}.") from error


def read_json(path: Path) -> Any:
    return parse_json(_decoded(path).replace("\N{NO-BREAK SPACE}", " "), path)
