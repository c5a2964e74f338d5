"""Manifests: one chain id to a line."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from foldlab.base.files import read_text, write_text
from foldlab.structure.names import normal_name


def read_manifest(path: Path) -> list[str]:
    """Skips blank lines and comments."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [normal_name(line) for line in lines if line and not line.startswith("#")]


def manifest_text(ids: Iterable[str]) -> str:
    return "".join(f"{id_}\n" for id_ in ids)


def manifest_hash(ids: Iterable[str]) -> str:
    """The SHA-256 of the file as foldlab and the official code write it; a checkout's line ends do not move it."""
    return hashlib.sha256(manifest_text(ids).encode()).hexdigest()


def write_manifest(path: Path, ids: Iterable[str]) -> None:
    write_text(path, manifest_text(ids))
