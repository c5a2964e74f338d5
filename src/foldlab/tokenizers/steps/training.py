"""`foldlab tokens train`: new weights for `steps`."""

from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths
from foldlab.base.files.arrays import Arrays
from foldlab.base.files.tensors import read_arrays, write_arrays
from foldlab.base.output.folder import claim_folder
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_threads
from foldlab.structure.superposition import rmsd
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.files.training_set import TOKENIZER, WEIGHTS_FILE, TrainedTokenizer, TrainingSet
from foldlab.tokenizers.records import SIZES, require_size
from foldlab.tokenizers.steps.codebook import Codebook
from foldlab.tokenizers.steps.fitting import SHAPES, cluster_steps, doubled, fit_codes, fit_smoothing, sample
from foldlab.tokenizers.steps.letters import choose_letters
from foldlab.tokenizers.steps.tokenizer import (
    StepTokenizer,
    codebook_arrays,
    read_codebook,
    segments_of,
)
from foldlab.tokenizers.steps.units import Segment, to_atoms, true_steps

ROUNDS = 40
HELD_OUT_SHARE = 0.05
MAX_RESIDUES, SMOOTHING_RESIDUES, CLUSTERED_RESIDUES = 5_000_000, 800_000, 50_000
MIN_RESIDUES_PER_CODE = 10


def train_steps(
    sources: StrPaths,
    out: StrPath,
    max_codes: int = SIZES[-1],
    rounds: int = ROUNDS,
    seed: int = 0,
    force: bool = False,
) -> TrainedTokenizer:
    """Fit every size up to `max_codes`, each from the one before, and report on 5% of structures, held out by name."""
    out, found = Path(out), Sources.find(sources)
    require_size(max_codes, SIZES)
    plan = {"sources": found.signature(), "max_codes": max_codes, "rounds": rounds, "seed": seed}
    with claim_folder(TOKENIZER, out, plan, force) as work:
        data = TrainingSet.read(found, HELD_OUT_SHARE, MAX_RESIDUES)
        training, held_out = (
            [segment for backbone in part for segment in segments_of(backbone)]
            for part in (data.training, data.held_out)
        )
        residues = sum(len(units) for _, units in training)
        if residues < MIN_RESIDUES_PER_CODE * max_codes:
            raise UserError(
                f"{residues:,} residues are too few for {max_codes} codes. Add structures, or lower --max-codes."
            )
        steps = np.concatenate(
            [true_steps(*segment) for segment in sample(training, CLUSTERED_RESIDUES, np.random.default_rng(seed))]
        )
        arrays: Arrays = {}
        errors = {}
        for size in progress(SIZES[: SIZES.index(max_codes) + 1], "Fitting", SIZES.index(max_codes) + 1):
            path = work / "sizes" / f"{size}.safetensors"
            if not path.exists():
                smaller = arrays.get(f"codes.{size // 2}")
                write_arrays(path, codebook_arrays(_fit(size, smaller, training, steps, rounds, seed)))
            arrays |= read_arrays(path)
            if held_out:
                errors[str(size)] = _mean_rmsd(read_codebook(arrays, size), held_out)
                log.info(f"{size:>5} codes: {errors[str(size)]:.3f} Å on held-out segments")
        arrays["letters"], arrays["letter_shares"] = choose_letters(arrays[f"codes.{SIZES[0]}"], steps)
        write_arrays(work / WEIGHTS_FILE, arrays)
        summary: TrainedTokenizer = {
            "tokenizer": StepTokenizer.name,
            "file": WEIGHTS_FILE,
            "weights": StepTokenizer(work / WEIGHTS_FILE).weights,
        }
        return TOKENIZER.finish(
            work, summary | {"residues": residues, "seed": seed, "held_out_rmsd": errors, "failures": data.failures}
        )


def _fit(
    size: int, smaller: np.ndarray | None, segments: list[Segment], steps: np.ndarray, rounds: int, seed: int
) -> Codebook:
    generator = np.random.default_rng([seed, size])
    start = (
        cluster_steps(steps, size, seed)
        if smaller is None
        else doubled(smaller.astype(np.float64), segments, generator)
    )
    # As they will be stored, so that the smoothing is fitted to the very same codes.
    codes = fit_codes(start, segments, rounds, generator).astype(np.float32)
    return fit_smoothing(codes, cluster_steps(steps, SHAPES, seed), sample(segments, SMOOTHING_RESIDUES, generator))


def _mean_rmsd(codebook: Codebook, segments: list[Segment]) -> float:
    """Weighted by length."""

    def error(segment: Segment) -> float:
        start, units = segment
        decoded = codebook.decode(start, codebook.encode(start, units))
        return rmsd(*(to_atoms(start, values).reshape(-1, 3) for values in (decoded, units)))

    return float(np.average(list(map_threads(error, segments)), weights=[len(units) for _, units in segments]))
