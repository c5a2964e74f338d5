"""`foldlab data export`: a benchmark or a data set in the official npz or Parquet form."""

from functools import partial
from operator import call
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, write_json
from foldlab.base.output.folder import claim_folder
from foldlab.base.output.formats import FolderFormat, Summary
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.data.example import chain_stem
from foldlab.data.manifests import manifest_hash, write_manifest
from foldlab.data.official import npz as official_npz
from foldlab.data.official import parquet as official_parquet
from foldlab.data.store import Dataset
from foldlab.splits.stored import BENCHMARK, OFFICIAL_FINGERPRINT, PUBLIC_SPLITS, Benchmark, manifest_path

_ENTRIES = (
    *(f"{folder}/chain_*.npz" for folder in official_npz.FOLDERS.values()),
    *(f"data/{name}-#-of-#.parquet" for name in official_parquet.SPLIT_NAMES.values()),
    *(f"manifests/{name}.txt" for name in (*PUBLIC_SPLITS, "all")),
)


class Exported(Summary):
    form: str
    chains: dict[str, int]


EXPORT = FolderFormat[Exported]("export", 1, "export.json", (*_ENTRIES, OFFICIAL_FINGERPRINT))


def export_official(source: StrPath, out: StrPath, format: str = "npz", force: bool = False) -> Exported:
    """Write a benchmark's public splits with their manifests, or all of a data set. Nothing hidden is written."""
    source, out, format = Path(source), Path(out), format.lower()
    if format not in ("npz", "parquet"):
        raise UserError(f"The format {format!r} is neither npz nor parquet.")
    if BENCHMARK.is_finished(source):
        benchmark = Benchmark(source)
        splits = {name: (benchmark.data(name), benchmark.ids(name)) for name in PUBLIC_SPLITS}
    else:
        dataset = Dataset(source)
        splits = {"train": (dataset, dataset.ids)}
    plan = {"format": format, "data": {name: dataset.fingerprint for name, (dataset, _) in splits.items()}}
    with claim_folder(EXPORT, out, plan, force) as work:
        jobs: list[partial[None]] = []
        for name, (dataset, ids) in splits.items():
            if format == "npz":
                # The labels are written second.
                done = work / official_npz.FOLDERS["labels"]
                jobs += [
                    partial(_write_npz, work, dataset, id_)
                    for id_ in ids
                    if not (done / f"{chain_stem(id_)}.npz").exists()
                ]
            else:
                files = official_parquet.file_plan(work, name, ids).items()
                jobs += [
                    partial(official_parquet.write_file, path, name, dataset, part)
                    for path, part in files
                    if not path.exists()
                ]
        for _ in progress(map_processes(call, jobs), "Exporting", len(jobs)):
            pass
        if len(splits) > 1:
            _write_manifests(work, {name: ids for name, (_, ids) in splits.items()})
        return EXPORT.finish(work, {"form": format, "chains": {name: len(ids) for name, (_, ids) in splits.items()}})


def _write_npz(out: Path, dataset: Dataset, chain_id: str) -> None:
    official_npz.write_example(out, dataset.example(chain_id))


def _write_manifests(out: Path, splits: dict[str, list[str]]) -> None:
    everything = sorted(set().union(*splits.values()))
    for name, ids in (splits | {"all": everything}).items():
        write_manifest(manifest_path(out, name), ids)
    hashes = {name: {"chain_count": len(ids), "sha256": manifest_hash(ids)} for name, ids in splits.items()}
    write_json(out / OFFICIAL_FINGERPRINT, {"manifests": hashes})
