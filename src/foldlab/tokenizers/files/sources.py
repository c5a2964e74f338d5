"""Structures to be encoded, one at a time: from files, folders, data sets and FoldToken's JSON Lines."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from foldlab.base.errors import UserError
from foldlab.base.files import StrPaths, as_paths, as_text, files_signature, read_lines, require_existing
from foldlab.base.progress import log
from foldlab.data.layout import DATA_SET
from foldlab.structure.finding import files_in, is_collection, is_structure_file, name_in, structure_name
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.files.foldtoken_lines import parse_structure

Item = Callable[[], Backbone]
"""Reads one structure, or raises a `UserError` that says where it is and what is wrong."""


@dataclass(frozen=True)
class Sources:
    files: dict[Path, str]
    """Each file, or data set's summary, and the name that a lone structure in it gets."""

    @classmethod
    def find(cls, paths: StrPaths, ignore: Path | None = None) -> Self:
        """A folder or archive gives its structure files and data sets at any depth, named by their paths within it."""
        files: dict[Path, str] = {}
        for path in as_paths(paths):
            require_existing(path)
            files |= _files_of(path, ignore) if is_collection(path) else {path: structure_name(path)}
        return cls(_told_apart(files))

    def signature(self) -> str:
        return files_signature(self.files)

    def count(self) -> int | None:
        """None where it would take a pass over the input."""
        return len(self.files) if all(map(is_structure_file, self.files)) else None

    def items(self) -> Iterator[Item]:
        for path, name in self.files.items():
            try:
                if path.name == DATA_SET.summary:
                    yield from _data_set_items(path.parent)
                elif ".jsonl" in path.name.lower():
                    yield from _line_items(path)
                else:
                    yield partial(_file_backbone, path, name)
            except UserError as error:
                yield partial(_raise, error)

    def backbones(self, failures: list[str]) -> Iterator[Backbone]:
        """What cannot be read is reported, and added to `failures`."""
        for item in self.items():
            try:
                yield item()
            except UserError as error:
                log.warning(str(error))
                failures.append(str(error))


def _files_of(collection: Path, ignore: Path | None) -> dict[Path, str]:
    below = [
        file for file in files_in(collection) if not any(p.startswith(".") for p in file.relative_to(collection).parts)
    ]
    data_sets = {file.parent for file in below if file.name == DATA_SET.summary}
    below = [file for file in below if file.name == DATA_SET.summary or data_sets.isdisjoint(file.parents)]
    usable = [file for file in below if is_structure_file(file) or file.name == DATA_SET.summary]
    if not usable:
        raise UserError(f"There is no structure file or data set in {collection}. Name a JSON Lines file itself.")
    if others := [
        file for file in set(below).difference(usable) if not (ignore and file.resolve() == ignore.resolve())
    ]:
        log.warning(f"Files that are not structures are left out: {len(others):,}, such as {min(others)}.")
    return {file: name_in(collection, file) for file in usable}


def _told_apart(files: dict[Path, str]) -> dict[Path, str]:
    """Files that would share a name get their path from the folder that holds them all, or else their extension too."""
    sharing = defaultdict(list)
    for path, name in files.items():
        sharing[name].append(path)
    names = dict(files)
    for paths in (paths for paths in sharing.values() if len(paths) > 1):
        whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  Resolving would follow links.
        common = Path(os.path.commonpath([path.parent for path in whole]))
        longer = [name_in(common, path) for path in whole]
        if len(set(longer)) < len(longer):
            longer = [as_text(path.relative_to(common).as_posix()) for path in whole]
        names |= zip(paths, longer, strict=True)
    repeated = {name for name, count in Counter(names.values()).items() if count > 1}
    return {path: as_text(path.as_posix()) if name in repeated else name for path, name in names.items()}


def _raise(error: UserError) -> Backbone:
    raise error


def _backbone(place: str, read: Callable[[], Structure]) -> Backbone:
    try:
        return Backbone.of(read())
    except UserError as error:
        raise UserError(str(error) if str(error).startswith(place) else f"{place}: {error}") from error


def _file_backbone(path: Path, name: str) -> Backbone:
    return _backbone(str(path), partial(read_structure, path)).renamed(name)


def _line_items(path: Path) -> Iterator[Item]:
    number = 0
    for number, line in read_lines(path):
        yield partial(_backbone, f"{path}, line {number}", partial(parse_structure, line))
    if not number:
        raise UserError(f"{path} is empty.")


def _data_set_items(folder: Path) -> Iterator[Item]:
    from foldlab.data.store import Dataset  # One small file should not wait for PyArrow.

    dataset = Dataset(folder)

    def structure(id_: str) -> Structure:
        labels, chain = dataset.labels(id_), id_.partition("_")[2]
        name = chain if chain.isalnum() and chain.isascii() and len(chain) <= 4 else "A"
        return Structure(
            id_, (Chain.from_atoms(dataset.aatype(id_), labels["atom14_positions"], labels["atom14_mask"], name=name),)
        )

    return (partial(_backbone, str(folder), partial(structure, id_)) for id_ in dataset.ids)
