"""Safetensors files with a checksum, which the format itself lacks. Any reader of the format still opens them."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import write_bytes
from foldlab.base.files.arrays import Arrays


def write_arrays(path: Path, arrays: dict[str, Any], save: Callable[..., bytes] = safetensors.numpy.save) -> None:
    write_bytes(path, save(arrays, {"sha256": _checksum(save(arrays))}))


def read_arrays(path: Path, load: Callable[[bytes], Any] = safetensors.numpy.load) -> Arrays:
    """Version 0.1 wrote no checksum, so its files are taken as they are."""
    try:
        content = path.read_bytes()
        arrays = dict(load(content))
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged: {one_line(error)}. Restore it, or train again.") from error
    if metadata(content).get("sha256") not in (None, _checksum(content)):
        raise UserError(f"{path} is damaged: it does not match its checksum. Restore it, or train again.")
    return arrays


def metadata(content: bytes) -> dict[str, str]:
    return dict(json.loads(content[8 : _values_start(content)]).get("__metadata__", {}))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(memoryview(content)[_values_start(content) :]).hexdigest()


def _values_start(content: bytes) -> int:
    return 8 + int.from_bytes(content[:8], "little")
