"""`foldlab predict`: sequences or alignments to structure files, with the shipped model or a trained run."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.errors import AlreadyFinished, UserError, plural
from foldlab.base.files import StrPath, files_below, read_json, safe_name, split_name, write_json
from foldlab.base.progress import log
from foldlab.benchmark.predictor import Prediction, Predictor
from foldlab.benchmark.results import Run
from foldlab.data.alignments import Alignment, is_alignment_file, read_queries
from foldlab.data.example import alignment_features, content_hash
from foldlab.folding import shipped
from foldlab.structure.record import Chain, Structure
from foldlab.structure.writing import structure_extension, write_structure
from foldlab.training.devices import World, pick_device

MAX_RESIDUES = 2048
_MADE_FROM = ".predictions.json"


@dataclass(frozen=True, eq=False)
class _Job:
    source: Path
    alignment: Alignment
    path: Path


def predict_files(
    inputs: Sequence[StrPath],
    out: StrPath,
    model: StrPath | None = None,
    format: str = "cif",
    device: str = "auto",
    trusted: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Write `out/<name>.<format>` for each FASTA record and each alignment file, with pLDDT as the B factor.

    `model` is a finished run, and by default the shipped model. Every input is checked first. A file that this
    model already made from the same input is kept.
    """
    out, run, format = Path(out), Run(model) if model else None, structure_extension(format)
    world = World(pick_device(device))
    predictor = Predictor.of_run(run, world, trusted) if run else Predictor.shipped(world)
    jobs = _plan_jobs([Path(path) for path in inputs], out, format, predictor.recipe.runner.data.msa_depth)
    weights = run.final_weights if run else shipped.WEIGHTS
    pending = _claim_files(jobs, out, hashlib.sha256(weights.read_bytes()).hexdigest(), force)
    log.info(f"Predicting {plural(len(pending), 'chain')} with {predictor.recipe.name} on {world.describe()}.")
    if not run:
        log.warning(shipped.CAUTION)
    by_name = {job.path.stem: job.alignment for job in pending}
    predictions = predictor.predict_each(list(by_name), lambda name: alignment_features(by_name[name]))
    confidence = {job.path: _write(job, prediction) for job, prediction in zip(pending, predictions, strict=True)}
    rows = [
        {
            "name": job.path.stem,
            "path": str(job.path),
            "residues": job.alignment.msa.shape[1],
            "msa_rows": len(job.alignment.msa),
            "plddt": confidence.get(job.path),
            "kept": job.path not in confidence,
        }
        for job in jobs
    ]
    return {
        "model": str(model or predictor.recipe.name),
        "caution": None if run else shipped.CAUTION,
        "predictions": rows,
    }


def _write(job: _Job, prediction: Prediction) -> float | None:
    """Returns the mean confidence."""
    chain = Chain.from_atoms(job.alignment.msa[0], prediction.atoms, b_factors=prediction.plddt)
    write_structure(Structure(job.path.stem, (chain,)), job.path)
    return None if prediction.plddt is None else float(np.mean(prediction.plddt))


def _plan_jobs(inputs: list[Path], out: Path, format: str, depth: int) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    for source in _input_files(inputs):
        for name, alignment in read_queries(source):
            if (length := alignment.msa.shape[1]) > MAX_RESIDUES:
                raise UserError(
                    f"{source}: {name} has {length:,} residues, and the limit is {MAX_RESIDUES:,}. Split it up."
                )
            stem = safe_name(name) or split_name(source)[0]
            job = _Job(
                source,
                Alignment(alignment.msa[:depth].copy(), alignment.deletions[:depth].copy()),
                out / f"{stem}.{format}",
            )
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


def _claim_files(jobs: list[_Job], out: Path, weights_hash: str, force: bool) -> list[_Job]:
    """Note what each file is made from, and return the jobs still to do."""
    made_from = read_json(out / _MADE_FROM) if (out / _MADE_FROM).exists() else {}
    wanted = {job.path.name: f"{weights_hash} {content_hash(alignment_features(job.alignment))}" for job in jobs}
    for job in jobs:
        if force:
            job.path.unlink(missing_ok=True)
        elif job.path.exists() and made_from.get(job.path.name) != wanted[job.path.name]:
            raise AlreadyFinished(
                f"{job.path} exists, from another model or input. Choose another folder, or pass --force."
            )
    write_json(out / _MADE_FROM, made_from | wanted)
    return [job for job in jobs if not job.path.exists()]
