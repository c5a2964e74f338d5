"""The embedded aligner: exact Smith-Waterman on every pair, with pyopal for the alignments themselves."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyopal
from scipy.sparse import coo_array

from foldlab.base.progress import progress
from foldlab.base.workers import map_threads
from foldlab.splits.homology.rule import ALIGNER, HIT, NEAR_SCORE, align, is_homologous
from foldlab.splits.homology.screening import Encoded

PROBE_STEP = 16
SHORT, LIKE_LENGTH = 150, 1.6
"""Chance makes sequences homologous only up to this length, and within this ratio of lengths."""


class EmbeddedAligner:
    name = "embedded"

    def describe(self) -> str:
        return f"pyopal {pyopal.__version__}"

    def search(self, queries: Sequence[str], targets: Sequence[str] | None = None) -> np.ndarray:
        """`HIT` records that include every pair that `is_close`. Without targets, among the queries themselves."""
        asked, every_query = Encoded(queries), np.arange(len(queries))
        if targets is not None:
            searched = Encoded(targets)
            pairs = _screened(asked, searched, [(np.arange(len(targets)), every_query)])
            return _aligned(queries, targets, pairs)
        blocks = asked.blocks(every_query)
        pairs = _screened(asked, asked, ((block, np.concatenate(blocks[at:])) for at, block in enumerate(blocks)))
        return _aligned(queries, queries, np.sort(pairs[pairs[:, 0] != pairs[:, 1]])[:, ::-1])

    def search_families(
        self, queries: Sequence[str], targets: Sequence[str], families: Sequence[np.ndarray]
    ) -> np.ndarray:
        """`search` in a fraction of the time, for targets that come in families, such as the rows of alignments.

        Every sixteenth is a probe. A weak hit on any probe makes the whole family suspect, and that is aligned
        exactly. So are all pairs that may be homologous by chance, which no probe foretells.
        """
        asked, searched = Encoded(queries), Encoded(targets)
        probes = np.unique(np.concatenate([family[::PROBE_STEP] for family in families]))
        weak = _screened(asked, searched, [(probes, np.arange(len(queries)))])
        hit_by = coo_array((np.ones(len(weak), bool), (weak[:, 1], weak[:, 0])), (len(targets), len(queries))).tocsr()
        groups = [(family, np.unique(hit_by[family].indices)) for family in families]
        for block in searched.blocks(np.flatnonzero(searched.lengths <= SHORT)):
            low, high = searched.lengths[block[[0, -1]]] * [1 / LIKE_LENGTH, LIKE_LENGTH]
            groups.append((block, np.flatnonzero((low <= asked.lengths) & (asked.lengths <= min(high, SHORT)))))
        return _aligned(queries, targets, _screened(asked, searched, groups))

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


def _screened(queries: Encoded, targets: Encoded, groups: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """(P, 2) the pairs that pass, from groups of target numbers and query numbers."""
    jobs = [(block, chosen) for members, chosen in groups if len(chosen) for block in targets.blocks(members)]
    passed = map_threads(lambda job: targets.screen(job[0], queries, job[1]), jobs)
    return np.concatenate([np.zeros((0, 2), np.int64), *progress(passed, "Searching", len(jobs))])


def _aligned(queries: Sequence[str], targets: Sequence[str], pairs: np.ndarray) -> np.ndarray:
    def hits_of(own: np.ndarray) -> np.ndarray:
        database = pyopal.Database([targets[target] for target in own[:, 1]], ALIGNER.alphabet)
        hits = align(own[0, 0], queries[own[0, 0]], database, own[:, 1])
        return hits[is_homologous(hits) | (hits["score"] >= NEAR_SCORE)]

    pairs = np.unique(pairs, axis=0)
    by_query = np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0])) + 1) if len(pairs) else []
    return np.concatenate([np.zeros(0, HIT), *progress(map_threads(hits_of, by_query), "Aligning", len(by_query))])
