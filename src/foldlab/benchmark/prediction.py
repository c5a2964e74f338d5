"""`foldlab predict`: sequences or alignments to structure files, with the shipped model or a trained run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.code import files_hash, package_hash
from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath, StrPaths, as_paths, files_below, safe_name, split_name
from foldlab.base.output.stamped import StampedFiles, claim_stamped, make_key
from foldlab.base.progress import log
from foldlab.benchmark.predictor import Prediction, Predictor
from foldlab.benchmark.results import Run
from foldlab.data.alignments import Alignment, is_alignment_file, is_nucleic_acid, read_queries
from foldlab.data.example import alignment_features, content_hash
from foldlab.folding import shipped
from foldlab.structure.record import MADE_BY_FOLDLAB, Chain, Structure
from foldlab.structure.writing import structure_bytes, structure_extension
from foldlab.training.devices import using_device

MAX_RESIDUES = 2048


@dataclass(frozen=True, eq=False)
class _Job:
    source: Path
    alignment: Alignment
    path: Path


def predict_files(
    inputs: StrPaths,
    out: StrPath,
    model: StrPath | None = None,
    format: str = "cif",
    device: str = "auto",
    trusted: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Write `out/<name>.<format>` for each FASTA record and each alignment file, with pLDDT as the B factor.

    `model` is a finished run, and by default the shipped model. Every input is checked first. A file that the
    same input, recipe, weights and code already made is kept.
    """
    out, run, format = Path(out), Run(model) if model else None, structure_extension(format)
    with using_device(device) as world:
        predictor = Predictor.of_run(run, world, trusted) if run else Predictor.shipped(world)
        recipe = predictor.recipe
        jobs = _plan_jobs(as_paths(inputs), out, format, recipe.runner.data.msa_depth)
        weights = files_hash([run.final_weights if run else shipped.WEIGHTS])
        model_key = make_key(weights, recipe.config, recipe.code_hash(), package_hash())
        keys = {job.path.name: make_key(model_key, content_hash(alignment_features(job.alignment))) for job in jobs}
        with claim_stamped(out, keys, force, reuse=True) as files:
            pending = {job.path.stem: job for job in jobs if not files.is_made(job.path.name)}
            log.info(f"Predicting {plural(len(pending), 'chain')} with {recipe.name} on {world.describe()}.")
            if not run:
                log.warning(shipped.CAUTION)
            found = predictor.predict_each(list(pending), lambda name: alignment_features(pending[name].alignment))
            confidence = {job.path: _write(files, job, one) for job, one in zip(pending.values(), found, strict=True)}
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


def _write(files: StampedFiles, job: _Job, prediction: Prediction) -> float | None:
    """Returns the mean confidence."""
    chain = Chain.from_atoms(job.alignment.msa[0], prediction.atoms, b_factors=prediction.plddt)
    files.write(job.path.name, structure_bytes(Structure(job.path.stem, (chain,), predicted=MADE_BY_FOLDLAB), job.path))
    return None if prediction.plddt is None else float(np.mean(prediction.plddt))


def _plan_jobs(inputs: list[Path], out: Path, format: str, depth: int) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    for source in _input_files(inputs):
        for name, alignment in read_queries(source):
            if (length := alignment.msa.shape[1]) > MAX_RESIDUES:
                raise UserError(
                    f"{source}: {name} has {length:,} residues, and the limit is {MAX_RESIDUES:,}. Split it up."
                )
            if is_nucleic_acid(alignment.query):
                raise UserError(
                    f"{source}: {name} is DNA or RNA by its letters. foldlab folds proteins, so translate it."
                )
            # A file's own name stays as it is, so that `score` finds the reference of that name.
            stem = name if name == split_name(source)[0] else safe_name(name) or split_name(source)[0]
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
