"""Reading users' files, and writing ours so that they appear whole or not at all."""

import hashlib
import io
import json
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import webencodings
from xopen import xopen

from foldlab.base.errors import UserError

StrPath = str | os.PathLike[str]
MAX_FILE_BYTES, MAX_LINE_LENGTH, MAX_LINES = 1 << 30, 1 << 28, 20_000_000
MAX_NAME_BYTES = 200
READ_CHUNK_BYTES = 1 << 22


def split_name(path: Path) -> tuple[str, str]:
    """The stem and lower-case extension, less any `.gz`: `1ABC.PDB.gz` gives `1ABC` and `.pdb`."""
    plain = Path(path.stem if path.suffix.lower() == ".gz" else path.name)
    return plain.stem, plain.suffix.lower()


def safe_name(text: str) -> str:
    """Users' text as one harmless file name, perhaps empty."""
    return re.sub(r"[^\w.=+-]", "_", text).lstrip(".-").encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def require_existing(*paths: Path) -> None:
    if absent := [path for path in paths if not path.exists()]:
        raise UserError(f"{absent[0]} does not exist.")


def files_below(folder: Path) -> list[Path]:
    """Every file at any depth, sorted, through linked folders too."""
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)


def files_signature(paths: Iterable[Path]) -> str:
    """Changes when any of the files does, so that continued work never mixes old and new input."""
    states = [(str(path.resolve()), path.stat()) for path in paths if path.exists()]
    return hashlib.sha256(repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in states]).encode()).hexdigest()


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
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


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, with plain line ends and spaces, and without the NULs that ColabFold and others leave."""
    text: str = webencodings.decode(read_bytes(path, limit), "utf-8")[0]
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    if len(text) > MAX_LINES and text.count("\n") > MAX_LINES:
        raise UserError(f"{path} has more than {MAX_LINES:,} lines, the limit for one file.")
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped and numbered, of a UTF-8 file of any size."""
    with _reading(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise UserError(f"{path}, line {number} is longer than {MAX_LINE_LENGTH >> 20} MiB, the limit.")
            if "\0" in line:
                raise UserError(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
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
    write_bytes(path, text.encode())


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
    return parse_json(read_text(path), path)
