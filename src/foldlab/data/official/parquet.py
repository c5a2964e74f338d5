"""The official form on the Hugging Face Hub: Parquet shards with a row for each chain."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from foldlab.base.errors import UserError
from foldlab.base.files import atomic
from foldlab.base.files.arrays import Arrays
from foldlab.base.files.parquet import ERRORS, open_parquet, parquet_writer
from foldlab.base.workers import chunks
from foldlab.data.example import Example
from foldlab.data.official import npz as official_npz
from foldlab.data.official.arrays import ABSENT, FILE_HASHES, from_official, to_official
from foldlab.data.store import Dataset

SPLIT_NAMES = {"train": "train", "val": "validation"}
ROWS_PER_GROUP, ROWS_PER_FILE = 16, 1000
_MIN_ROWS_PER_PIECE, _ROWS_IN_MEMORY = 128, 4
_LABEL_COLUMNS = ("ca_coords", "ca_mask", "atom14_positions", "atom14_mask", "resolution", FILE_HASHES["labels"])
_DERIVED_COLUMNS = ("pdb_id", "pdb_chain_id", "split", "length", "msa_depth", "template_count")


@dataclass(frozen=True)
class Piece:
    """Some row groups of a file."""

    path: Path
    groups: tuple[int, ...]


def split_files(folder: Path, split: str) -> list[Path]:
    """By the Hub's naming: `train-00000-of-00002.parquet`, or files in a folder `train`."""
    name = SPLIT_NAMES[split]
    return [
        path
        for path in sorted(folder.rglob("*.parquet"))
        if path.stem.split("-")[0] == name or path.parent.name == name
    ]


def stored_ids(files: Sequence[Path]) -> list[str]:
    return [id_ for path in files for id_ in _open(path).read(["chain_id"])["chain_id"].to_pylist()]


def pieces(files: Sequence[Path]) -> list[Piece]:
    found = []
    for path in files:
        metadata = _open(path).metadata
        groups = -(-_MIN_ROWS_PER_PIECE * metadata.num_row_groups // max(1, metadata.num_rows))
        found += [Piece(path, tuple(part)) for part in chunks(range(metadata.num_row_groups), max(1, groups))]
    return found


def read_examples(piece: Piece) -> Iterator[Example]:
    """A few rows at a time, however large the row groups are."""
    try:
        for batch in _open(piece.path).iter_batches(_ROWS_IN_MEMORY, piece.groups, use_threads=False):
            for index in range(len(batch)):
                cells = {
                    name: batch[name].slice(index, 1) for name in batch.schema.names if name not in _DERIVED_COLUMNS
                }
                row = {name: _to_array(cell) for name, cell in cells.items() if cell.null_count == 0}
                labels = {name: row.pop(name) for name in _LABEL_COLUMNS if name in row}
                if np.isnan(labels.get("resolution", 0.0)):
                    del labels["resolution"]
                yield from_official(str(row["chain_id"]), row, labels)
    except UserError as error:
        raise UserError(f"{piece.path}: {error}") from error
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UserError(f"{piece.path} is damaged, or has a table with uneven rows: {error}") from error


def file_plan(folder: Path, split: str, ids: Sequence[str]) -> dict[Path, Sequence[str]]:
    parts = chunks(ids, ROWS_PER_FILE)
    return {
        folder / "data" / f"{SPLIT_NAMES[split]}-{index:05d}-of-{len(parts):05d}.parquet": part
        for index, part in enumerate(parts)
    }


def write_file(path: Path, split: str, dataset: Dataset, ids: Sequence[str]) -> None:
    rows = (pa.table(_row(dataset.example(id_), split)) for id_ in ids)
    # A column that only some chains have must be in the schema from the start.
    schema = pa.unify_schemas([pa.table(_row(dataset.example(id_), split, hashes=False)).schema for id_ in ids])
    with atomic(path) as temporary, parquet_writer(temporary, schema) as writer:
        for part in chunks(ids, ROWS_PER_GROUP):
            writer.write_table(
                pa.concat_tables([schema.empty_table(), *(next(rows) for _ in part)], promote_options="default")
            )


def _open(path: Path) -> pq.ParquetFile:
    try:
        file = open_parquet(path)
    except ERRORS as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from error
    if "chain_id" not in file.schema_arrow.names:
        raise UserError(f"{path} has no chain_id column, so it is not NanoFold data.")
    return file


def _to_array(cell: pa.Array) -> np.ndarray:
    shape = []
    cell = getattr(cell, "storage", cell)
    while hasattr(cell, "value_lengths") and hasattr(cell, "flatten"):
        lengths = set(cell.value_lengths().unique().to_pylist()) or {0}
        if len(lengths) > 1:
            raise ValueError(f"lengths {sorted(lengths)}")
        shape.append(lengths.pop())
        cell = cell.flatten()
    values = cell.to_numpy(zero_copy_only=False)
    return (values.astype(str) if values.dtype == object else values).reshape(shape)


def _to_cell(array: np.ndarray) -> pa.Array:
    cell = pa.array(array.ravel())
    for axis in reversed(range(array.ndim)):
        lists = int(np.prod(array.shape[:axis]))
        cell = pa.ListArray.from_arrays(np.arange(lists + 1, dtype=np.int32) * array.shape[axis], cell)
    return cell


def _row(example: Example, split: str, hashes: bool = True) -> dict[str, pa.Array]:
    features, labels = to_official(example)
    entry, _, chain = example.info.id.partition("_")
    row: Arrays = {
        "chain_id": features["chain_id"],
        **{
            name: np.array(value)
            for name, value in (("pdb_id", entry), ("pdb_chain_id", chain), ("split", SPLIT_NAMES[split]))
        },
        **{
            name: np.array(size, np.int32)
            for name, size in zip(("msa_depth", "length", "template_count"), (*features["msa"].shape, 0), strict=True)
        },
        **{name: example.features[name] for name in ABSENT},
    }
    known = example.features | example.labels
    contents = official_npz.file_contents(example) if hashes and not known.keys() >= set(FILE_HASHES.values()) else {}
    for group, name in FILE_HASHES.items():
        row[name] = known.get(name, np.array(hashlib.sha256(contents.get(group, b"")).hexdigest()))
    return {name: _to_cell(array) for name, array in (row | labels | features).items()}
