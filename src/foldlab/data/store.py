"""The stored data set: an index, and memory-mapped Arrow shards with one compressed record batch to a chain."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np
import pyarrow as pa

from foldlab.base.code import files_hash
from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath, atomic
from foldlab.base.files.arrays import Arrays, read_npz, to_npz
from foldlab.base.workers.resuming import JOURNAL
from foldlab.data.example import FEATURES, LABELS, ChainInfo, Example, content_hash, with_ca, with_templates
from foldlab.data.layout import DATA_SET, DatasetSummary, Provenance
from foldlab.structure.residues import SLOTS, to_tokens


class IndexRow(TypedDict):
    """Beside the fields of `ChainInfo`."""

    id: str
    sequence: str
    msa_rows: int
    shard: int
    batch: int
    features_sha256: str
    labels_sha256: str


_GROUPS: dict[str, Mapping[str, tuple[Any, str]]] = {"features": FEATURES, "labels": LABELS}
_OTHERS = "others"
"""An npz of the arrays that foldlab does not use. They are outside the fingerprint."""
_INDEX = pa.schema(
    [
        ("id", pa.string()),
        ("entry", pa.string()),
        ("sequence", pa.string()),
        ("resolution", pa.float64()),
        ("date", pa.string()),
        ("secondary_class", pa.string()),
        ("msa_rows", pa.int32()),
        ("shard", pa.int32()),
        ("batch", pa.int32()),
        ("features_sha256", pa.string()),
        ("labels_sha256", pa.string()),
    ]
)


class Dataset:
    """A folder that `build_dataset` wrote, with its chains' `ids`.

    Opening reads the index alone, and every read is checked against the index's hashes.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self._absolute = self.folder.absolute()
        self.summary = DATA_SET.read(self.folder)
        try:
            # The fingerprint leaves out sequences and resolutions. Version 0.1 wrote no other hash.
            if self.summary.get("index_sha256") not in (None, files_hash([self.folder / "index.arrow"])):
                raise self._damaged("index.arrow")
            self._rows = {row["id"]: row for row in _open_arrow(self.folder / "index.arrow").read_all().to_pylist()}
        except (OSError, pa.ArrowException) as error:
            raise self._damaged("index.arrow") from error
        self.fingerprint = fingerprint(self._rows.values())
        if self.fingerprint != self.summary["fingerprint"]:
            raise self._damaged("index.arrow")
        self.ids = list(self._rows)
        self._shard = lru_cache(maxsize=128)(_open_arrow)

    def __reduce__(self) -> tuple[Callable[..., Dataset], tuple[Path, str]]:
        """Another process maps the files itself."""
        return _reopen, (self._absolute, self.fingerprint)

    def __repr__(self) -> str:
        return f"<Dataset {self.folder}: {plural(len(self), 'chain')}>"

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def chains(self) -> dict[str, ChainInfo]:
        names = [field.name for field in fields(ChainInfo)]
        return {id_: ChainInfo(*(row[name] for name in names)) for id_, row in self._rows.items()}

    def features(self, chain_id: str) -> Arrays:
        """What a model may see of a chain, such as `aatype` (L,) and `msa` (N, L)."""
        return with_templates(self._read("features", chain_id))

    def labels(self, chain_id: str) -> Arrays:
        """A chain's true structure, such as `atom14_positions` (L, 14, 3) and `atom14_mask` (L, 14)."""
        return with_ca(self._read("labels", chain_id))

    def example(self, chain_id: str) -> Example:
        """With whatever other arrays an import brought along."""
        features, labels = (self._read(group, chain_id, with_others=True) for group in _GROUPS)
        return Example(self.chains[chain_id], features, labels)

    def aatype(self, chain_id: str) -> np.ndarray:
        return to_tokens(self._rows[chain_id]["sequence"])

    def msa_rows(self, chain_id: str) -> int:
        return int(self._rows[chain_id]["msa_rows"])

    def _read(self, group: str, chain_id: str, with_others: bool = False) -> Arrays:
        if chain_id not in self._rows:
            raise UserError(f"{self.folder} has no chain {chain_id!r}.")
        row = self._rows[chain_id]
        sizes = {"L": len(row["sequence"]), "N": row["msa_rows"], "A": SLOTS, "X": 3}
        try:
            batch = self._shard(_shard_path(self._absolute, group, row["shard"])).get_batch(row["batch"])
            arrays = {
                name: batch[name].values.to_numpy(zero_copy_only=False).reshape([sizes[axis] for axis in axes])
                for name, (_, axes) in _GROUPS[group].items()
            }
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._damaged(f"the {group} of {chain_id}") from error
        if content_hash(arrays) != row[f"{group}_sha256"]:
            raise self._damaged(f"the {group} of {chain_id}")
        others = batch[_OTHERS][0].as_py() if with_others else None
        return arrays | (read_npz(self.folder, content=others) if others else {})

    def _damaged(self, what: str) -> UserError:
        return UserError(f"{self.folder} is damaged or was edited, in {what}. Restore it, or build it again.")


@lru_cache(maxsize=4)
def _reopen(folder: Path, expected: str) -> Dataset:
    if (dataset := Dataset(folder)).fingerprint != expected:
        raise UserError(f"{folder} has been replaced since it was opened. Open it again.")
    return dataset


def fingerprint(rows: Iterable[IndexRow]) -> str:
    lines = sorted(f"{row['id']}\t{row['features_sha256']}\t{row['labels_sha256']}\n" for row in rows)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def write_shard(folder: Path, shard: int, examples: Iterable[Example]) -> list[IndexRow]:
    """Stream examples to disk. They join the data set when their rows are given to `finish`."""
    rows: list[IndexRow] = []
    with (
        atomic(_shard_path(folder, "features", shard)) as features_path,
        atomic(_shard_path(folder, "labels", shard)) as labels_path,
        pa.OSFile(os.fsencode(features_path), "wb") as features_file,
        pa.OSFile(os.fsencode(labels_path), "wb") as labels_file,
        _new_shard(features_file, "features") as features,
        _new_shard(labels_file, "labels") as labels,
    ):
        for example in examples:
            place = {"msa_rows": len(example.features["msa"]), "shard": shard, "batch": len(rows)}
            hashes = {
                "features_sha256": _append(features, "features", example.features),
                "labels_sha256": _append(labels, "labels", example.labels),
            }
            rows.append(cast(IndexRow, asdict(example.info) | place | hashes))
    return rows


def finish(folder: Path, rows: list[IndexRow], details: Provenance) -> DatasetSummary:
    """Write the index and the summary, with `details` on where the chains came from."""
    rows = sorted(rows, key=lambda row: row["id"])
    with atomic(folder / "index.arrow") as path, path.open("wb") as file, pa.ipc.new_file(file, _INDEX) as writer:
        writer.write_table(pa.Table.from_pylist(rows, _INDEX))
    residues = sum(len(row["sequence"]) for row in rows)
    counts = DatasetSummary(chains=len(rows), residues=residues, fingerprint=fingerprint(rows))
    summary = DATA_SET.finish(folder, {**counts, "index_sha256": files_hash([folder / "index.arrow"]), **details})
    (folder / JOURNAL).unlink(missing_ok=True)
    return summary


def _shard_path(folder: Path, group: str, shard: int) -> Path:
    return folder / group / f"{shard:05d}.arrow"


def _open_arrow(path: Path) -> pa.ipc.RecordBatchFileReader:
    return pa.ipc.open_file(pa.memory_map(os.fsencode(path)), options=pa.ipc.IpcReadOptions(use_threads=False))


def _new_shard(file: pa.OSFile, group: str) -> pa.ipc.RecordBatchFileWriter:
    schema = pa.schema([(name, pa.list_(pa.from_numpy_dtype(dtype))) for name, (dtype, _) in _GROUPS[group].items()])
    schema = schema.append(pa.field(_OTHERS, pa.binary()))
    return pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False))


def _append(writer: pa.ipc.RecordBatchFileWriter, group: str, given: Arrays) -> str:
    arrays = {name: np.asarray(given[name], dtype) for name, (dtype, _) in _GROUPS[group].items()}
    columns = [
        pa.ListArray.from_arrays(np.array([0, array.size], np.int32), array.ravel()) for array in arrays.values()
    ]
    unused = {name: array for name, array in given.items() if name not in arrays}
    # The type is given, because Arrow's guess tries to import an optional package each time.
    columns.append(pa.array([to_npz(unused) if unused else b""], pa.binary()))
    writer.write_batch(pa.record_batch(columns, names=[*arrays, _OTHERS]))
    return content_hash(arrays)
