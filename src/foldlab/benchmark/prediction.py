"""`foldlab predict`: sequences or alignments to structure files, with the shipped model or a trained run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from foldlab.base.code import files_hash, package_hash
from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath, StrPaths, as_paths, files_below, safe_name, split_name
from foldlab.base.output.stamped import claim_stamped, make_key
from foldlab.base.progress import log
from foldlab.benchmark.model import load_model, require_foldable
from foldlab.data.alignments import Alignment, is_alignment_file, read_queries
from foldlab.data.example import content_hash
from foldlab.folding import shipped
from foldlab.structure.writing import structure_bytes, structure_extension
from foldlab.training.devices import using_device


class PredictedFile(TypedDict):
    name: str
    path: str
    residues: int
    msa_rows: int
    effective_rows: float | None
    plddt: float | None
    """The mean. Both are None for a file that was kept from an earlier call."""
    kept: bool


class Predictions(TypedDict):
    model: str
    caution: str | None
    predictions: list[PredictedFile]


@dataclass(frozen=True, eq=False)
class _Job:
    source: Path
    path: Path
    key: str
    shape: tuple[int, ...]
    sequence: Alignment | None
    """A deeper alignment is read again in its turn, since a folder of them may not fit in memory."""

    def alignment(self) -> Alignment:
        return self.sequence or read_queries(self.source)[0][1]


def predict_files(
    inputs: StrPaths,
    out: StrPath,
    model: StrPath | None = None,
    format: str = "cif",
    device: str = "auto",
    trusted: bool = False,
    force: bool = False,
) -> Predictions:
    """Write `out/<name>.<format>` for each FASTA record and each alignment file, with pLDDT as the B factor.

    `model` is what `load_model` takes. Every input is checked first. A file that the same input, recipe, weights and
    code already made is kept.
    """
    format, loaded = structure_extension(format), load_model(model or shipped.NAME, device, trusted)
    recipe, caution = loaded.recipe, shipped.CAUTION if loaded.weights == shipped.WEIGHTS else None
    jobs = _plan_jobs(as_paths(inputs), Path(out), format)
    model_key = make_key(files_hash(filter(None, [loaded.weights])), recipe.config, recipe.code_hash(), package_hash())
    keys = {job.path.name: make_key(model_key, job.key) for job in jobs}
    confidence, depths = dict[Path, float | None](), dict[Path, float]()
    with using_device(device), claim_stamped(Path(out), keys, force, reuse=True) as files:
        pending = [job for job in jobs if not files.is_made(job.path.name)]
        log.info(f"Predicting {plural(len(pending), 'chain')} with {recipe.name} on {loaded.world.describe()}.")
        if caution:
            log.warning(caution)
        if lone := sum(job.shape[0] == 1 for job in pending):
            log.warning(f"{lone:,} of them came without an alignment, and a lone sequence will not fold.")
        predictions = loaded.fold_each(
            ((job.path.stem, loaded.features(job.alignment())) for job in pending), len(pending)
        )
        for job, found in zip(pending, predictions, strict=True):
            files.write(job.path.name, structure_bytes(found, job.path))
            confidence[job.path] = None if found.plddt is None else float(found.plddt.mean())
            depths[job.path] = found.effective_rows
    rows = [
        PredictedFile(
            name=job.path.stem,
            path=str(job.path),
            residues=job.shape[1],
            msa_rows=min(job.shape[0], loaded.msa_depth),
            effective_rows=depths.get(job.path),
            plddt=confidence.get(job.path),
            kept=job.path not in confidence,
        )
        for job in jobs
    ]
    return {"model": str(model or recipe.name), "caution": caution, "predictions": rows}


def _plan_jobs(inputs: list[Path], out: Path, format: str) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    for source in _input_files(inputs):
        for name, alignment in read_queries(source):
            require_foldable(alignment, f"{source}: {name}")
            # A file's own name stays as it is, so that `score` finds the reference of that name.
            stem = name if name == split_name(source)[0] else safe_name(name) or split_name(source)[0]
            key, shape = content_hash(vars(alignment)), alignment.msa.shape
            job = _Job(source, out / f"{stem}.{format}", key, shape, alignment if shape[0] == 1 else None)
            # Some file systems ignore case.
            if (other := jobs.setdefault(stem.casefold(), job)) is not job:
                raise UserError(
                    f"{other.source} and {source} would both write {job.path}. Give each record and file its own name."
                )
    return list(jobs.values())


def _input_files(inputs: list[Path]) -> Iterator[Path]:
    for path in inputs:
        files = files_below(path) if path.is_dir() else [path]
        usable = [
            file for file in files if not path.is_dir() or (is_alignment_file(file) and not file.name.startswith("."))
        ]
        if not usable:
            raise UserError(f"{path} holds no FASTA or alignment file.")
        if others := sorted(set(files).difference(usable)):
            log.warning(f"Files that are not FASTA or alignments are left out: {len(others)}, such as {others[0]}.")
        yield from usable
