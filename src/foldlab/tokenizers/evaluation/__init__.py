"""`foldlab tokens evaluate`: FoldToken4's Tables 1 and 2 for any tokenizer, and what reconstruction hides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.scoring.global_fit import tm_score
from foldlab.structure.residues import CA
from foldlab.tokenizers.backbone import Backbone, backbone_rmsd
from foldlab.tokenizers.evaluation.results import Evaluation, Measured, SizeEvaluation, Usage
from foldlab.tokenizers.evaluation.top_hits import top_hit_accuracy
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, load_tokenizer
from foldlab.tokenizers.records import TokenRecord, require_size
from foldlab.tokenizers.tokenizer import DEFAULT_CODES, Tokenizer

NOISE = 0.1
"""In Å, the standard deviation along each axis."""
WRONG_SHARE = 0.01
SHORT = 256
MAX_STRUCTURES = 20_000


@dataclass(frozen=True, eq=False)
class _Trial:
    record: TokenRecord
    rmsd: float
    tm_score: float
    survivors: int
    damaged_rmsd: float
    composed_rmsds: tuple[float, float] | None
    """Of the decoder's start, without and with wrong tokens."""
    translation: tuple[int, float] | None
    """Of tokens converted from the finest size: how many equal the direct ones, and their RMSD."""


def evaluate_tokenizer(
    sources: StrPaths,
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    sizes: Sequence[int] = (),
    search: bool = True,
    labels: StrPath | None = None,
) -> Evaluation:
    """A row for each size, by default all. With `labels`, also the accuracy of `search` among the structures."""
    model, failures = load_tokenizer(tokenizer), list[str]()
    return evaluate_backbones(model, read_backbones(sources, failures), sizes, search, labels) | {"failures": failures}


def evaluate_backbones(
    model: Tokenizer,
    backbones: Sequence[Backbone],
    sizes: Sequence[int] = (),
    search: bool = True,
    labels: StrPath | None = None,
) -> Evaluation:
    for codes in sizes:
        require_size(codes, model.sizes)
    stored_at = DEFAULT_CODES if DEFAULT_CODES in (sizes or model.sizes) else max(sizes or model.sizes)
    return {
        **measured(model, backbones, search),
        "top_hit": top_hit_accuracy(model, backbones, Path(labels), stored_at, search) if labels else None,
        "sizes": evaluate_sizes(model, backbones, sizes or model.sizes, search),
        "names": [backbone.layout.name for backbone in backbones],
        "lengths": [*map(len, backbones)],
    }


def read_backbones(sources: StrPaths, failures: list[str]) -> list[Backbone]:
    backbones = list(islice(Sources.find(sources).backbones(failures), MAX_STRUCTURES + 1))
    if not 0 < len(backbones) <= MAX_STRUCTURES:
        raise UserError(
            f"An evaluation takes from 1 to {MAX_STRUCTURES:,} readable structures. {''.join(failures[:1])}"
        )
    return backbones


def measured(model: Tokenizer, backbones: Sequence[Backbone], search: bool) -> Measured:
    structures, residues = len(backbones), sum(map(len, backbones))
    return Measured(
        tokenizer=model.name,
        weights=model.weights,
        search=search and model.searches,
        structures=structures,
        residues=residues,
        failures=[],
    )


def usage(counts: np.ndarray) -> Usage:
    """From how often each code occurs."""
    shares = counts[counts > 0] / counts.sum()
    perplexity = float(np.exp(-(shares * np.log(shares)).sum()))
    return {"codes": len(counts), "codes_used": len(shares) / len(counts), "perplexity": perplexity}


def evaluate_sizes(
    model: Tokenizer, backbones: Sequence[Backbone], sizes: Sequence[int], search: bool = True
) -> list[SizeEvaluation]:
    def try_all(numbered: tuple[int, Backbone]) -> list[_Trial]:
        finest = model.encode(numbered[1], model.sizes[-1], search)
        return [_try(model, codes, search, *numbered, finest) for codes in sizes]

    by_size = zip(*progress(map_processes(try_all, enumerate(backbones)), "Evaluating", len(backbones)), strict=True)
    return [_summarise(trials, backbones, codes, model.sizes[-1]) for codes, trials in zip(sizes, by_size, strict=True)]


def _summarise(trials: Sequence[_Trial], backbones: Sequence[Backbone], codes: int, finest: int) -> SizeEvaluation:
    counts = np.bincount(np.concatenate([trial.record.tokens for trial in trials]), minlength=codes)
    residues = sum(map(len, backbones))
    errors, scores = np.array([trial.rmsd for trial in trials]), np.array([trial.tm_score for trial in trials])
    short = np.array([len(backbone) <= SHORT for backbone in backbones])
    composed = np.array([trial.composed_rmsds for trial in trials if trial.composed_rmsds])
    translations = np.array([trial.translation for trial in trials if trial.translation])
    return {
        **usage(counts),
        "bits_per_residue": sum(trial.record.bits for trial in trials) / residues,
        "rmsd": {"mean": errors.mean(), "best": errors.min(), "worst": errors.max()},
        "rmsd_up_to_256_residues": errors[short].mean() if short.any() else None,
        "tm_score": {"mean": scores.mean(), "best": scores.max(), "worst": scores.min()},
        "worst_structure": backbones[int(errors.argmax())].layout.name,
        "tokens_surviving_noise": sum(trial.survivors for trial in trials) / residues,
        "rmsd_with_wrong_tokens": float(np.mean([trial.damaged_rmsd for trial in trials])),
        "composed": dict(zip(("rmsd", "rmsd_with_wrong_tokens"), composed.mean(0), strict=True))
        if len(composed)
        else None,
        "translated": {
            "from_codes": finest,
            "same_tokens": translations[:, 0].sum() / residues,
            "rmsd": translations[:, 1].mean(),
        }
        if len(translations)
        else None,
        "rmsd_by_structure": errors.tolist(),
    }


def _try(model: Tokenizer, codes: int, search: bool, seed: int, truth: Backbone, finest: TokenRecord) -> _Trial:
    generator = np.random.default_rng(seed)
    record = finest if finest.codes == codes else model.encode(truth, codes, search)
    decoded = model.decode(record)
    noisy = model.encode(
        replace(truth, atoms=truth.atoms + generator.normal(0, NOISE, truth.atoms.shape)), codes, search
    )
    # Exactly the share on average, with the fraction of a token drawn.
    wrong = generator.choice(len(truth), int(WRONG_SHARE * len(truth) + generator.random()), replace=False)
    tokens = record.tokens.copy()
    tokens[wrong] = (tokens[wrong] + generator.integers(1, codes, len(wrong))) % codes
    damaged, translation = replace(record, tokens=tokens), None
    if finest.codes > codes:
        translated = model.convert(finest, codes)
        translation = int((translated.tokens == record.tokens).sum()), backbone_rmsd(model.decode(translated), truth)
    start, damaged_start = model.composed(record), model.composed(damaged)
    return _Trial(
        record=record,
        rmsd=backbone_rmsd(decoded, truth),
        tm_score=tm_score(decoded.atoms[:, CA], truth.atoms[:, CA], len(truth)),
        survivors=int((noisy.tokens == record.tokens).sum()),
        damaged_rmsd=backbone_rmsd(model.decode(damaged), truth),
        composed_rmsds=(backbone_rmsd(start, truth), backbone_rmsd(damaged_start, truth))
        if start and damaged_start
        else None,
        translation=translation,
    )
