"""`foldlab audit`: every check of a benchmark, as one document."""

from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from pydantic import Field

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath
from foldlab.base.progress import log
from foldlab.base.settings import Settings
from foldlab.splits.audit.coverage import audit_coverage
from foldlab.splits.audit.embeddings import PAPER_MODEL, ModelUnavailable, embed, read_embeddings
from foldlab.splits.audit.findings import Audit, Maps
from foldlab.splits.audit.inputs import AuditInputs, open_inputs
from foldlab.splits.audit.leakage import MAX_PAIRS, audit_leakage, violations
from foldlab.splits.audit.projection import project_splits
from foldlab.splits.audit.randomization import REDRAWS, audit_randomization
from foldlab.splits.audit.space import EmbeddingSpace, records
from foldlab.splits.balance import balance_table, field_counts
from foldlab.splits.homology.clustering import Choice
from foldlab.splits.stored import Benchmark, PrivateFolder


class AuditSettings(Settings):
    """The options of `foldlab audit`."""

    private: Path | None = None
    homology: Choice = "auto"
    max_pairs: int = Field(default=MAX_PAIRS, ge=1)
    """Of training rows and held-out chains. Past it, a random sample of the rows is aligned."""
    coverage: bool = True
    model: str | None = None
    """By default the paper's. If that one cannot be had, coverage is left out and the audit says why."""
    embeddings: Path | None = None
    cache: Path | None = None
    umap: bool = True
    redraws: int = Field(default=REDRAWS, ge=1, le=1_000_000)
    seed: int = Field(default=0, ge=0)
    pool: Path | None = None
    clusters: Path | None = None
    classifications: tuple[Path, ...] = ()


def audit_benchmark(folder: StrPath, settings: AuditSettings | None = None) -> Audit:
    """Check a benchmark for leaks, balance and coverage. `passed` is false where the split breaks its own protocol.

    Hidden chains appear only in aggregates.
    """
    settings, benchmark = settings or AuditSettings(), Benchmark(folder)
    private = PrivateFolder(settings.private, benchmark) if settings.private else None
    inputs = open_inputs(
        benchmark, private, settings.homology, settings.pool, settings.clusters, settings.classifications
    )
    skipped: dict[str, str] = {}
    space = _space(inputs, settings, skipped)
    log.info("Searching for leaks.")
    leakage = audit_leakage(inputs, settings.max_pairs, settings.seed)
    broken = violations(inputs, leakage)
    counts = {name: field_counts(inputs.chains(name)) for name in inputs.splits}
    protocol = benchmark.lock["protocol"]
    counts["pool"] = (
        field_counts(inputs.pool.representatives) if protocol == "imported" else benchmark.lock["strata"]["pool"]
    )
    source = settings.embeddings.name if settings.embeddings else settings.model or PAPER_MODEL
    return {
        "fingerprint": benchmark.fingerprint,
        "protocol": protocol,
        "passed": not broken,
        "violations": broken,
        "chains": {name: int(mask.sum()) for name, mask in inputs.splits.items()},
        "pool": {"scope": inputs.scope, "chains": len(inputs.pool), "units": len(inputs.pool.representatives)},
        "leakage": leakage,
        "balance": {"counts": counts, "comparisons": balance_table(counts)},
        "coverage": audit_coverage(space, inputs.splits, source) if space else None,
        "umap": _umap(space, inputs, settings, skipped),
        "randomization": audit_randomization(
            inputs.pool, inputs.splits, benchmark.lock, space, settings.redraws, settings.seed
        ),
        "skipped": skipped,
    }


def _space(inputs: AuditInputs, settings: AuditSettings, skipped: dict[str, str]) -> EmbeddingSpace | None:
    if not settings.coverage:
        skipped["coverage"] = "It was not asked for."
        return None
    record_of_chain, names = records(inputs.pool)
    if settings.embeddings:
        return EmbeddingSpace.of(inputs.pool, record_of_chain, read_embeddings(settings.embeddings, names))
    sequences = inputs.pool["sequence"][np.unique(record_of_chain, return_index=True)[1]].tolist()
    try:
        vectors = embed(
            sequences, settings.model or PAPER_MODEL, settings.cache or user_cache_path("foldlab") / "embeddings"
        )
    except ModelUnavailable as error:
        if settings.model:
            raise
        skipped["coverage"] = str(error)
        return None
    return EmbeddingSpace.of(inputs.pool, record_of_chain, vectors)


def _umap(
    space: EmbeddingSpace | None, inputs: AuditInputs, settings: AuditSettings, skipped: dict[str, str]
) -> Maps | None:
    try:
        return project_splits(space, inputs.pool, inputs.splits, settings.seed) if space and settings.umap else None
    except UserError as error:
        skipped["umap"] = str(error)
        return None
