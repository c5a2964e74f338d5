"""`foldlab tokens evaluate`: FoldToken4's Tables 1 and 2 for any tokenizer, and what reconstruction hides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.scoring.global_fit import tm_score
from foldlab.structure.residues import CA
from foldlab.structure.superposition import rmsd
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.interface import DEFAULT_CODES, DEFAULT_TOKENIZER, Tokenizer, load_tokenizer, require_size
from foldlab.tokenizers.search import top_hit_accuracy
from foldlab.tokenizers.sources import Sources

NOISE = 0.1
"""In Å, the standard deviation along each axis."""
WRONG_SHARE = 0.01
MAX_STRUCTURES = 20_000


@dataclass(frozen=True, eq=False)
class _Trial:
    tokens: np.ndarray
    bits: float
    rmsd: float
    tm_score: float
    survivors: int
    damaged_rmsd: float


def evaluate_tokenizer(
    sources: Sequence[StrPath],
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    sizes: Sequence[int] = (),
    search: bool = True,
    labels: StrPath | None = None,
) -> dict[str, Any]:
    """A row for each size, by default all. With `labels`, also the accuracy of `search` among the structures."""
    model, failures = load_tokenizer(tokenizer), list[str]()
    for codes in sizes:
        require_size(model, codes)
    backbones = list(islice(Sources.find(sources).backbones(failures), MAX_STRUCTURES + 1))
    if not 0 < len(backbones) <= MAX_STRUCTURES:
        raise UserError(
            f"An evaluation takes from 1 to {MAX_STRUCTURES:,} readable structures. {''.join(failures[:1])}"
        )
    stored_at = DEFAULT_CODES if DEFAULT_CODES in (sizes or model.sizes) else max(sizes or model.sizes)
    return {
        "tokenizer": model.name,
        "weights": model.weights,
        "search": search,
        "structures": len(backbones),
        "residues": sum(map(len, backbones)),
        "top_hit": top_hit_accuracy(model, backbones, Path(labels), stored_at) if labels else None,
        "sizes": [evaluate_size(model, backbones, codes, search) for codes in sizes or model.sizes],
        "failures": failures,
    }


def backbone_rmsd(model: Backbone, truth: Backbone) -> float:
    """Over N, CA, C and O of every residue that has them, after one superposition of all chains."""
    present = ~np.isnan(truth.atoms[..., 0])
    return rmsd(model.atoms[present], truth.atoms[present])


def evaluate_size(model: Tokenizer, backbones: Sequence[Backbone], codes: int, search: bool = True) -> dict[str, Any]:
    work = map_threads(partial(_try, model, codes, search), enumerate(backbones))
    trials = list(progress(work, f"{codes} codes", len(backbones)))
    counts = np.bincount(np.concatenate([trial.tokens for trial in trials]), minlength=codes)
    shares, residues = counts[counts > 0] / counts.sum(), int(counts.sum())
    errors, scores = np.array([trial.rmsd for trial in trials]), np.array([trial.tm_score for trial in trials])
    return {
        "codes": codes,
        "bits_per_residue": sum(trial.bits for trial in trials) / residues,
        "rmsd": {"mean": errors.mean(), "best": errors.min(), "worst": errors.max()},
        "tm_score": {"mean": scores.mean(), "best": scores.max(), "worst": scores.min()},
        "worst_structure": backbones[int(errors.argmax())].layout.name,
        "codes_used": len(shares) / codes,
        "perplexity": float(np.exp(-(shares * np.log(shares)).sum())),
        "tokens_surviving_noise": sum(trial.survivors for trial in trials) / residues,
        "rmsd_with_wrong_tokens": float(np.mean([trial.damaged_rmsd for trial in trials])),
    }


def _try(model: Tokenizer, codes: int, search: bool, numbered: tuple[int, Backbone]) -> _Trial:
    generator, truth = np.random.default_rng(numbered[0]), numbered[1]
    record = model.encode(truth, codes, search)
    decoded = model.decode(record)
    shaken = model.encode(
        replace(truth, atoms=truth.atoms + generator.normal(0, NOISE, truth.atoms.shape)), codes, search
    )
    # Exactly the share on average, with the fraction of a token drawn.
    wrong = generator.choice(len(truth), int(WRONG_SHARE * len(truth) + generator.random()), replace=False)
    tokens = record.tokens.copy()
    tokens[wrong] = (tokens[wrong] + generator.integers(1, codes, len(wrong))) % codes
    return _Trial(
        tokens=record.tokens,
        bits=record.bits,
        rmsd=backbone_rmsd(decoded, truth),
        tm_score=tm_score(decoded.atoms[:, CA], truth.atoms[:, CA], len(truth)),
        survivors=int((shaken.tokens == record.tokens).sum()),
        damaged_rmsd=backbone_rmsd(model.decode(replace(record, tokens=tokens)), truth),
    )
