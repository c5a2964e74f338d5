"""The audit's own search. pyopal aligns every pair, so a fault in the split's screen cannot hide a leak here."""

from collections.abc import Callable, Sequence

import numpy as np
import pyopal

from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.splits.homology.rule import ALIGNER, COVERAGE, HIT, NEAR_SCORE, align


def all_hits(queries: Sequence[str], targets: Sequence[str], min_score: float = NEAR_SCORE) -> np.ndarray:
    """`HIT` records that include every homologous pair, and every pair with that score."""
    lengths = np.array([*map(len, targets)])

    def choose(query: str, database: pyopal.Database) -> np.ndarray:
        ends = ALIGNER.align(query, database, mode="end")
        score, query_end, target_end = np.array([(end.score, end.query_end, end.target_end) for end in ends]).T
        # An alignment that ends early does not cover its sequence, so it need not be traced.
        may_cover = (query_end + 1 >= COVERAGE * len(query) - 1e-9) & (target_end + 1 >= COVERAGE * lengths - 1e-9)
        return np.flatnonzero((may_cover & (score > 0)) | (score >= min_score))

    return _align_chosen(queries, targets, choose)


def best_hits(queries: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """One `HIT` for each query: its highest-scoring target, however weak."""

    def choose(query: str, database: pyopal.Database) -> np.ndarray:
        scores = [result.score for result in ALIGNER.align(query, database)]
        return np.argmax(scores, keepdims=True)[: max(scores) > 0]

    hits, found = np.zeros(len(queries), HIT), _align_chosen(queries, targets, choose)
    hits[found["query"]] = found
    return hits


def _align_chosen(
    queries: Sequence[str], targets: Sequence[str], choose: Callable[[str, pyopal.Database], np.ndarray]
) -> np.ndarray:
    database = pyopal.Database(targets, ALIGNER.alphabet)

    def hits_of(number: int) -> np.ndarray:
        if not targets or not len(chosen := choose(queries[number], database)):
            return np.zeros(0, HIT)
        return align(number, queries[number], database.extract(chosen.tolist()), chosen)

    return np.concatenate(list(progress(map_threads(hits_of, range(len(queries))), "Aligning", len(queries))))
