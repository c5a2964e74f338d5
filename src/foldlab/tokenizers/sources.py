"""Structures to be encoded, one at a time: from files, folders, data sets and FoldToken's JSON Lines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, files_below, files_signature, read_lines, require_existing, split_name
from foldlab.base.progress import log
from foldlab.data.layout import DATA_SET
from foldlab.structure.formats import is_structure_file
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken_lines import parse_structure

Item = Callable[[], Backbone]
"""Reads one structure, or raises a `UserError` that says where it is and what is wrong."""


@dataclass(frozen=True)
class Sources:
    files: dict[Path, str]
    """Each file, or data set's summary, and the name that a lone structure in it gets."""

    @classmethod
    def find(cls, paths: Sequence[StrPath], ignore: Path | None = None) -> Self:
        """A folder gives its structure files and data sets at any depth, named by their paths within it."""
        files: dict[Path, str] = {}
        for path in map(Path, paths):
            require_existing(path)
            if not path.is_dir():
                files[path] = split_name(path)[0]
                continue
            below = files_below(path)
            data_sets = {file.parent for file in below if file.name == DATA_SET.summary}
            below = [file for file in below if file.name == DATA_SET.summary or data_sets.isdisjoint(file.parents)]
            below = [file for file in below if not any(part.startswith(".") for part in file.relative_to(path).parts)]
            usable = [file for file in below if is_structure_file(file) or file.name == DATA_SET.summary]
            if not usable:
                raise UserError(f"There is no structure file or data set in {path}. Name a JSON Lines file itself.")
            if others := [
                file for file in set(below).difference(usable) if not (ignore and file.resolve() == ignore.resolve())
            ]:
                log.warning(f"Files that are not structures are left out: {len(others):,}, such as {min(others)}.")
            files |= {file: file.relative_to(path).with_name(split_name(file)[0]).as_posix() for file in usable}
        return cls(files)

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
