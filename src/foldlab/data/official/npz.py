"""The official form on disk: a feature file and a label file for each chain, in two folders."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import read_bytes, write_bytes
from foldlab.base.files.arrays import Arrays, read_npz, to_npz
from foldlab.data.example import Example, chain_stem, id_of_stem
from foldlab.data.official.arrays import FILE_HASHES, from_official, to_official

FOLDERS = {"features": "processed_features", "labels": "processed_labels"}


def stored_ids(features: Path) -> list[str]:
    ids = {path: id_of_stem(path.stem) for path in features.glob("*.npz") if not path.name.startswith(".")}
    if unnamed := [path for path, id_ in ids.items() if id_ is None]:
        raise UserError(f"{unnamed[0]} is not named `chain_` and the hex of a chain id.")
    return sorted(filter(None, ids.values()))


def read_examples(features: Path, labels: Path, ids: Sequence[str]) -> Iterator[Example]:
    for id_ in ids:
        name = f"{chain_stem(id_)}.npz"
        yield from_official(id_, _read(features / name, "features"), _read(labels / name, "labels"))


def write_example(folder: Path, example: Example) -> None:
    for group, content in file_contents(example).items():
        write_bytes(folder / FOLDERS[group] / f"{chain_stem(example.info.id)}.npz", content)


def file_contents(example: Example) -> dict[str, bytes]:
    return {group: to_npz(arrays, compress=True) for group, arrays in zip(FOLDERS, to_official(example), strict=True)}


def _read(path: Path, group: str) -> Arrays:
    content = read_bytes(path)
    return read_npz(path, content=content) | {FILE_HASHES[group]: np.array(hashlib.sha256(content).hexdigest())}
