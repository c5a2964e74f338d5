"""Named arrays as the content of an npz file."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import MAX_FILE_BYTES

Arrays = dict[str, np.ndarray]


def to_npz(arrays: Mapping[str, Any], compress: bool = False) -> bytes:
    content = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(content, allow_pickle=False, **arrays)
    return content.getvalue()


def read_npz(path: Path, *names: str, content: bytes | None = None, limit: int = MAX_FILE_BYTES) -> Arrays:
    """The named arrays, or all. `content` is the file's, where that has been read already."""
    try:
        with np.load(path if content is None else io.BytesIO(content)) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > limit:
                raise ValueError(f"it unpacks to more than {limit >> 20:,} MiB, the limit")
            return {name: stored[name] for name in names or stored}
    except Exception as error:  # NumPy passes on the errors of zipfile, zlib and its own parser.
        wanted = f"the plain arrays {' and '.join(names)}" if names else "plain arrays"
        raise UserError(f"{path} is not a readable npz file of {wanted}: {error}") from error
