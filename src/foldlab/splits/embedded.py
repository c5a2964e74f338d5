"""The embedded aligner: exact Smith-Waterman on every pair, through pyopal."""

from collections.abc import Sequence

import numpy as np
import pyopal
from scipy.sparse import coo_array

from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.splits.homology import COVERAGE, HIT, NEAR_SCORE, is_homologous

_ALIGNER = pyopal.Aligner("BLOSUM62", gap_open=11, gap_extend=1)


class EmbeddedAligner:
    name = "embedded"

    def describe(self) -> str:
        return f"pyopal {pyopal.__version__}"

    def search(self, queries: Sequence[str], targets: Sequence[str] | None = None) -> np.ndarray:
        sequences = queries if targets is None else targets
        database, lengths = pyopal.Database(sequences, _ALIGNER.alphabet), np.array([*map(len, sequences)])

        def search_one(index: int) -> np.ndarray:
            query, stop = queries[index], index if targets is None else len(lengths)
            ends = _ALIGNER.align(query, database, mode="end", end=stop) if stop else []
            found = np.array([(end.score, end.query_end + 1, end.target_end + 1) for end in ends]).reshape(-1, 3)
            # An alignment that ends early cannot cover its sequence, which spares most tracebacks.
            may_cover = (found[:, 1] >= COVERAGE * len(query)) & (found[:, 2] >= COVERAGE * lengths[:stop])
            hits = _align(
                index, query, database, np.flatnonzero((may_cover & (found[:, 0] > 0)) | (found[:, 0] >= NEAR_SCORE))
            )
            return hits[is_homologous(hits) | (hits["score"] >= NEAR_SCORE)]

        searches = progress(map_threads(search_one, range(len(queries))), "Aligning", len(queries))
        return np.concatenate([np.zeros(0, HIT), *searches])

    def cluster(self, sequences: Sequence[str]) -> np.ndarray:
        """Greedy set cover, as in MMseqs2: the best-connected sequence takes its neighbours, and so on."""
        hits = self.search(sequences)
        hits = hits[is_homologous(hits)]
        links = coo_array((np.ones(len(hits)), (hits["query"], hits["target"])), shape=(len(sequences),) * 2)
        links = (links + links.T).tocsr()
        centres = np.full(len(sequences), -1)
        for centre in np.argsort(-np.diff(links.indptr), kind="stable"):
            if centres[centre] < 0:
                members = np.append(links.indices[links.indptr[centre] : links.indptr[centre + 1]], centre)
                centres[members[centres[members] < 0]] = centre
        return centres


def best_hits(queries: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """One `HIT` for each query: its highest-scoring target, however weak."""
    database = pyopal.Database(targets, _ALIGNER.alphabet)

    def best(index: int) -> np.ndarray:
        scores = [result.score for result in _ALIGNER.align(queries[index], database)]
        if max(scores) <= 0:
            return np.array([(index, 0, 0, 0, 0, 0)], HIT)
        return _align(index, queries[index], database, np.argmax(scores, keepdims=True))

    return np.concatenate(list(progress(map_threads(best, range(len(queries))), "Aligning", len(queries))))


def _align(index: int, query: str, database: pyopal.Database, chosen: np.ndarray) -> np.ndarray:
    if len(chosen) == 0:
        return np.zeros(0, HIT)
    hits = []
    for target, result in zip(
        chosen, _ALIGNER.align(query, database.extract(chosen.tolist()), mode="full"), strict=True
    ):
        # pyopal's own identity leaves the gap columns out.
        columns = result.alignment
        query_coverage = (result.query_end - result.query_start + 1) / result.query_length
        target_coverage = (result.target_end - result.target_start + 1) / result.target_length
        hits.append((index, target, columns.count("M") / len(columns), query_coverage, target_coverage, result.score))
    return np.array(hits, HIT)
