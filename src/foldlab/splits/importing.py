"""`foldlab data import`: the official npz folders or Parquet files to a benchmark."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths, files_below, files_signature
from foldlab.base.output.folder import claim_folder
from foldlab.base.progress import log
from foldlab.base.workers import chunks
from foldlab.data import store
from foldlab.data.classifications import read_domain_classes
from foldlab.data.example import Example
from foldlab.data.layout import DATA_SET, DatasetSummary
from foldlab.data.manifests import read_manifest
from foldlab.data.official import npz as official_npz
from foldlab.data.official import parquet as official_parquet
from foldlab.data.parts import write_parts
from foldlab.data.store import Dataset
from foldlab.splits.balance import field_counts
from foldlab.splits.pool import Pool, make_pool
from foldlab.splits.stored import (
    BENCHMARK,
    POOL,
    PUBLIC_SPLITS,
    BenchmarkLock,
    data_path,
    lock_split,
    splits_fingerprint,
)
from foldlab.structure.plausibility import impossible_atoms

CHAINS_PER_SHARD = 128


@dataclass(frozen=True)
class StoredSplit:
    """The chains of one split in manifest order, and how to read them."""

    ids: list[str]
    jobs: Sequence[Any]
    read: Callable[[Any], Iterable[Example]]


def import_official(
    source: StrPath,
    out: StrPath,
    manifests: StrPath | None = None,
    classifications: StrPaths = (),
    force: bool = False,
) -> BenchmarkLock | DatasetSummary:
    """Import a folder that holds `processed_features` and `processed_labels`, or Parquet files named by split.

    The result is a benchmark, or a data set if there are no manifests. `manifests` is a folder with `train.txt`
    and `val.txt`; by default they are looked for in the source and its `manifests` folder.
    """
    source, out = Path(source), Path(out)
    if not source.is_dir():
        raise UserError(f"{source} is not a folder. Give the folder that holds the npz folders or the Parquet files.")
    splits = find_splits(source, Path(manifests) if manifests else None)
    tables = as_paths(classifications)
    files = [
        path
        for path in files_below(source)
        if path.suffix in (".npz", ".parquet") and not path.resolve().is_relative_to(out.resolve())
    ]
    plan = {"source": files_signature(files + tables), "chains": {name: split.ids for name, split in splits.items()}}
    if "val" not in splits:
        log.info(f"{source} has no validation split, so it becomes a data set, for `foldlab split`.")
        with claim_folder(DATA_SET, out, plan, force) as work:
            return _write(splits["train"], work)
    with claim_folder(BENCHMARK, out, plan, force) as work:
        return write_benchmark(splits, work, tables)


def find_splits(source: Path, manifests: Path | None) -> dict[str, StoredSplit]:
    feature_folders = sorted(source.rglob(official_npz.FOLDERS["features"]))
    if len(feature_folders) > 1:
        raise UserError(
            f"{source} holds both {feature_folders[0]} and {feature_folders[1]}. Give the folder above one of them."
        )
    root = feature_folders[0].parent if feature_folders else source
    listed = _find_manifests([manifests] if manifests else [root, root / "manifests", source, source / "manifests"])
    if manifests and not listed:
        raise UserError(f"{manifests} must hold train.txt and val.txt.")
    splits = _npz_splits(root, listed) if feature_folders else _parquet_splits(source, listed)
    for name, split in splits.items():
        if not split.ids:
            raise UserError(f"{source} has no {name} chains, as npz files in processed_features or as {name}*.parquet.")
        if (commonest := Counter(split.ids).most_common(1)[0])[1] > 1:
            raise UserError(f"{source}: the {name} split has {commonest[0]} twice.")
    return splits


def write_benchmark(
    splits: dict[str, StoredSplit], out: Path, tables: Sequence[Path], origin: dict[str, str] | None = None
) -> BenchmarkLock:
    """Into a folder that has been claimed. The split is kept as it is, and `audit` says how good it is."""
    classes = read_domain_classes(tables)
    locked = {
        name: lock_split(out, name, split.ids, _write(split, data_path(out, name))["fingerprint"])
        for name, split in splits.items()
    }
    chains = {id_: chain for name in splits for id_, chain in Dataset(data_path(out, name)).chains.items()}
    # No search is run here, so each chain is a cluster and a unit of its own.
    pool = make_pool(list(chains.values()), {id_: id_ for id_ in chains}, classes, seed=0)
    pool = Pool(pool.columns | {"unit": pool["id"]})
    pool.write(out / POOL)
    strata = {name: field_counts(pool.where(pool.has("id", split.ids))) for name, split in splits.items()}
    strata["pool"], fingerprint = field_counts(pool), splits_fingerprint(locked)
    lock = BenchmarkLock(fingerprint=fingerprint, protocol="imported", splits=locked, hidden_chains=0, strata=strata)
    return BENCHMARK.finish(out, lock | {"origin": origin} if origin else lock)


def _write(split: StoredSplit, folder: Path) -> DatasetSummary:
    if DATA_SET.is_finished(folder):
        return DATA_SET.read(folder)

    def examples(job: Any, implausible: list[str]) -> Iterator[Example]:
        for example in split.read(job):
            labels = example.labels
            if impossible_atoms(example.features["aatype"], labels["atom14_positions"], labels["atom14_mask"]).any():
                implausible.append(example.info.id)
            yield example

    rows, implausible = write_parts(folder, split.jobs, examples, f"Importing {folder.name}")
    if implausible:
        log.warning(
            f"Chains with impossible atoms: {len(implausible):,}, such as {implausible[0]}. They stay as published, "
            f"so that scores compare, and are listed in their {DATA_SET.summary}."
        )
    return store.finish(folder, rows, {"chains_with_impossible_atoms": implausible})


def _find_manifests(folders: list[Path]) -> dict[str, list[str]]:
    for folder in folders:
        if all((folder / f"{name}.txt").is_file() for name in PUBLIC_SPLITS):
            return {name: read_manifest(folder / f"{name}.txt") for name in PUBLIC_SPLITS}
    return {}


def _npz_splits(root: Path, listed: dict[str, list[str]]) -> dict[str, StoredSplit]:
    features, labels = (root / name for name in official_npz.FOLDERS.values())
    stored = official_npz.stored_ids(features)
    listed = listed or {"train": stored}
    wanted = {id_ for ids in listed.values() for id_ in ids}
    if lacking := sorted(wanted.difference(stored)):
        raise UserError(f"{features} lacks {len(lacking):,} chains of the manifests, such as {lacking[0]}.")
    if unlisted := sorted(set(stored) - wanted):
        log.warning(f"Chains that are in neither manifest are left out: {len(unlisted):,}, such as {unlisted[0]}.")
    read = partial(official_npz.read_examples, features, labels)
    return {name: StoredSplit(ids, chunks(ids, CHAINS_PER_SHARD), read) for name, ids in listed.items()}


def _parquet_splits(source: Path, listed: dict[str, list[str]]) -> dict[str, StoredSplit]:
    splits = {}
    for name in PUBLIC_SPLITS:
        files = official_parquet.split_files(source, name)
        stored = official_parquet.stored_ids(files)
        if listed and sorted(stored) != sorted(listed[name]):
            odd = sorted(set(stored).symmetric_difference(listed[name])) or ["a repeated chain"]
            raise UserError(
                f"The {name} Parquet files in {source} do not hold the chains of {name}.txt; they differ in {odd[0]}."
            )
        if files or name == "train":
            splits[name] = StoredSplit(
                listed.get(name, stored), official_parquet.pieces(files), official_parquet.read_examples
            )
    return splits
