"""Which files are structures: by their extension or else their content, in folders and in archives."""

import re
from contextlib import suppress
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import archives, as_text, files_below, read_start, split_name

EXTENSIONS = (".cif", ".mmcif", ".bcif", ".pdb", ".ent")
"""Richest format first."""
_ASSEMBLY = re.compile(r"\.pdb\d+")
_NO_EXTENSION = re.compile(r"(\.\d*_?)?")
"""SCOPe's names for domains can end so."""
_ATOMS = re.compile(rb"(?m)^(?:ATOM  |HETATM).{24} *-?\d+\.\d|^_atom_site\.|^HEADER  |^_entry\.id")
_SNIFFED_BYTES = 1 << 16


def is_structure_file(path: Path) -> bool:
    extension = split_name(path)[1]
    if _NO_EXTENSION.fullmatch(extension) and (path.is_file() or archives.holder(path)):
        with suppress(UserError):
            return bool(_ATOMS.search(read_start(path, _SNIFFED_BYTES)))
    return extension in EXTENSIONS or bool(_ASSEMBLY.fullmatch(extension))


def structure_name(path: Path) -> str:
    stem, extension = split_name(path)
    return stem + extension if _NO_EXTENSION.fullmatch(extension) else stem


def format_rank(path: Path) -> int:
    extension = split_name(path)[1]
    return EXTENSIONS.index(extension) if extension in EXTENSIONS else len(EXTENSIONS)


def is_collection(path: Path) -> bool:
    return path.is_dir() or archives.is_archive(path)


def files_in(collection: Path) -> list[Path]:
    """Every file of a folder or archive. Within a folder only plain tar files count as folders: a compressed one is
    likely what the folder was unpacked from."""
    if not collection.is_dir():
        return _members(collection)
    paths = files_below(collection)
    return [file for path in paths for file in (_members(path) if path.suffix.lower() == ".tar" else [path])]


def name_in(collection: Path, path: Path) -> str:
    """The path within the collection, less the extension."""
    folders = (as_text(part) for part in path.relative_to(collection).parts[:-1])
    return "/".join([*(re.sub(r"(?i)\.tar$", "", part) for part in folders), structure_name(path)])


def only_structure(path: Path) -> Path:
    """The file itself, or the one structure in an archive."""
    if not archives.is_archive(path):
        return path
    if len(found := structures_in(path)) != 1:
        raise UserError(f"{path} holds {len(found)} structures. Name one as {path / 'FILE'}, or use it as a folder.")
    return found[0]


def structures_in(archive: Path) -> list[Path]:
    return [path for path in _members(archive) if is_structure_file(path) and not path.name.startswith(".")]


def _members(archive: Path) -> list[Path]:
    """AlphaFold DB gives each structure in two formats, of which the richer is taken."""
    paths = sorted(archives.members(archive), key=format_rank, reverse=True)
    distinct = {
        (path.parent, split_name(path)[0]) if format_rank(path) < len(EXTENSIONS) else path: path for path in paths
    }
    return sorted(distinct.values())
