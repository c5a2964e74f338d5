"""A benchmark on disk: the public folder, and the private one with the hidden split."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Required, TypedDict

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.output.formats import FolderFormat, Summary
from foldlab.data.layout import DATA_SET
from foldlab.data.manifests import manifest_hash, read_manifest, write_manifest
from foldlab.data.store import Dataset

POOL, DOWNLOAD, LACKING, RUNS = "pool.parquet", ".download", "lacking.txt", "run-scores"
PUBLIC_SPLITS = ("train", "val")
WHOLE_POOL, OFFICIAL_FINGERPRINT = f"work/{POOL}", "metadata/official_dataset_fingerprint.json"


type Counts = dict[str, dict[str, int]]
"""For each field of the strata, the chains in each bucket."""


class LockedSplit(TypedDict):
    chains: int
    manifest_sha256: str
    data_fingerprint: str | None


class Lock(Summary):
    splits: dict[str, LockedSplit]
    strata: dict[str, Counts]


class PrivateLock(Lock):
    salt_sha256: str
    benchmark_fingerprint: str


class BenchmarkLock(Lock, total=False):
    """A benchmark's summary. An imported one has only the first three keys, and perhaps `origin`."""

    fingerprint: Required[str]
    protocol: Required[str]
    hidden_chains: Required[int]
    seed: int
    hidden_guessable_share: float
    paired_spares: bool
    pool: dict[str, int | dict[str, int]]
    homology: dict[str, str | float | None]
    alignment_row_filter: dict[str, str | int] | None
    origin: dict[str, str]


def _split_entries(split: str) -> tuple[str, ...]:
    return f"manifests/{split}.txt", *DATA_SET.within(f"data/{split}")


BENCHMARK = FolderFormat[BenchmarkLock](
    "benchmark", 1, "benchmark.json", (*_split_entries("train"), *_split_entries("val"), POOL, f"{DOWNLOAD}/**")
)
PRIVATE = FolderFormat[PrivateLock](
    "private folder", 1, "private.json", (*_split_entries("hidden"), "manifests/candidates.txt", POOL, WHOLE_POOL)
)


class _SplitFolder[Content: Lock]:
    def __init__(self, folder: StrPath, stored_as: FolderFormat[Content]) -> None:
        self.folder = Path(folder)
        self.lock = stored_as.read(self.folder)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{split['chains']:,} {name}" for name, split in self.lock["splits"].items())
        return f"<{type(self).__name__} {self.folder}: {sizes} chains>"

    def ids(self, split: str) -> list[str]:
        """The manifest, checked against the lock."""
        path = manifest_path(self.folder, split)
        ids = read_manifest(path)
        if manifest_hash(ids) != self.lock["splits"][split]["manifest_sha256"]:
            raise UserError(f"{path} does not match its hash in the lock. Restore it, or split again.")
        return ids

    def has_data(self, split: str) -> bool:
        """A split drawn from a chain cache may have its manifest only."""
        return self.lock["splits"][split]["data_fingerprint"] is not None

    def data(self, split: str) -> Dataset:
        """The split's chains, checked against the lock."""
        expected = self.lock["splits"][split]["data_fingerprint"]
        if not self.has_data(split):
            raise UserError(
                f"{self.folder} has manifests only. Build their chains, then repeat `foldlab split` with --data."
            )
        dataset = Dataset(data_path(self.folder, split))
        if dataset.fingerprint != expected or dataset.ids != sorted(self.ids(split)):
            raise UserError(f"{dataset.folder} is not the data that the lock of {self.folder} names. Restore it.")
        return dataset


class Benchmark(_SplitFolder[BenchmarkLock]):
    """A folder that `make_split` wrote, with the splits `train` and `val`.

    Open it as `Benchmark(folder)`. `lock` is its summary, `ids(split)` lists chains, and `data(split)` is a `Dataset`.
    """

    def __init__(self, folder: StrPath) -> None:
        super().__init__(folder, BENCHMARK)

    @cached_property
    def fingerprint(self) -> str:
        return splits_fingerprint(self.lock["splits"])


class PrivateFolder(_SplitFolder[PrivateLock]):
    """The split `hidden`."""

    def __init__(self, folder: StrPath, benchmark: Benchmark) -> None:
        super().__init__(folder, PRIVATE)
        if self.lock["benchmark_fingerprint"] != benchmark.fingerprint:
            raise UserError(f"{folder} belongs to another benchmark than {benchmark.folder}.")


def manifest_path(folder: Path, split: str) -> Path:
    return folder / "manifests" / f"{split}.txt"


def data_path(folder: Path, split: str) -> Path:
    return folder / "data" / split


def lock_split(folder: Path, split: str, ids: Sequence[str], data_fingerprint: str | None) -> LockedSplit:
    """Write a manifest, and return its entry in the lock."""
    write_manifest(manifest_path(folder, split), ids)
    return {"chains": len(ids), "manifest_sha256": manifest_hash(ids), "data_fingerprint": data_fingerprint}


def splits_fingerprint(splits: dict[str, LockedSplit]) -> str:
    """Of the arrays in each split, so the same data has the same fingerprint by whatever route it came."""
    lines = (
        f"{name}\t{split['data_fingerprint'] or split['manifest_sha256']}\n" for name, split in sorted(splits.items())
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def strata_counts(benchmark: Benchmark, private: PrivateFolder | None) -> dict[str, Counts]:
    """Each split's chains, and the pool's units, by field and bucket."""
    counts = benchmark.lock["strata"] | (private.lock["strata"] if private and benchmark.lock["hidden_chains"] else {})
    return {name: counts[name] for name in ("train", "val", "hidden", "pool") if name in counts}
