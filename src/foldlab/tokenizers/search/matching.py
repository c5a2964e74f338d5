"""How alike two described structures are: by their letters, or by their descriptors and a superposition."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.kernels import kernel
from foldlab.base.workers import map_threads
from foldlab.tokenizers.alignment import local_pairs, local_score, superposed_pairs
from foldlab.tokenizers.steps.aligner import LetterAligner
from foldlab.tokenizers.tokenizer import SearchEntry

TARGET_WEIGHT = 0.4
"""How far a long target is marked down, since it has more chances to match."""
STRIDE, SHORT_LIST = 4, 20
"""Every fourth residue's descriptors choose the targets that are superposed."""
ROUGH_OFFSET, ROUGH_GAPS = 0.4, (0.2, 0.03)
FINE_OFFSET, FINE_GAPS = 0.2, (1.0, 0.1)
ROUGH_SHARE = 0.3
MAX_RESIDUE_PAIRS = 10**8

Hits = list[tuple[int, float]]
"""Targets and their similarities, best first. A similarity of 1 means identical."""


def best_hits(
    substitution_matrix: np.ndarray | None, queries: Sequence[SearchEntry], targets: Sequence[SearchEntry], top: int
) -> Iterator[Hits]:
    """For each query. Without `substitution_matrix`, the features are descriptors."""
    if substitution_matrix is None:
        return _descriptor_hits(queries, targets, top)
    scores = LetterAligner(substitution_matrix).similarities(
        *([one.features for one in side] for side in (queries, targets))
    )
    return ([(index, float(row[index])) for index in _best(row, top)] for row in scores)


def _best(scores: np.ndarray, count: int) -> list[int]:
    return np.argsort(-scores, kind="stable")[:count].tolist()


def _descriptor_hits(queries: Sequence[SearchEntry], targets: Sequence[SearchEntry], top: int) -> Iterator[Hits]:
    longest = [max(side, key=lambda one: len(one.features)) for side in (queries, targets)]
    if len(longest[0].features) * len(longest[1].features) > MAX_RESIDUE_PAIRS:
        raise UserError(
            f"{longest[0].name} and {longest[1].name} have over {MAX_RESIDUE_PAIRS:,} pairs of residues, too many to "
            "superpose. Search with a part of the query, or in tokens of `steps`."
        )
    sampled = [one.features[::STRIDE] for one in targets]
    joined, bounds = np.concatenate(sampled), np.cumsum([0, *map(len, sampled)])

    def rank(query: SearchEntry) -> Hits:
        own = query.features[::STRIDE].copy()
        rough = _rough_scores(own, joined, bounds) / ((1 - ROUGH_OFFSET) * _mean_length(len(own), np.diff(bounds)))
        hits = [
            (index, float(ROUGH_SHARE * rough[index] + (1 - ROUGH_SHARE) * _superposed_score(query, targets[index])))
            for index in _best(rough, max(top, SHORT_LIST))
        ]
        return heapq.nlargest(top, hits, key=lambda hit: hit[1])

    return map_threads(rank, queries)


def _mean_length(query: int, target: int | np.ndarray) -> float | np.ndarray:
    return query ** (1 - TARGET_WEIGHT) * target**TARGET_WEIGHT


@kernel
def _rough_scores(query: np.ndarray, targets: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    scores = np.empty(len(bounds) - 1)
    for index in range(len(scores)):
        cosines = query @ targets[bounds[index] : bounds[index + 1]].T
        scores[index] = local_score(cosines - np.float32(ROUGH_OFFSET), *ROUGH_GAPS)
    return scores


def _superposed_score(query: SearchEntry, target: SearchEntry) -> float | np.ndarray:
    """Like a TM-score, with each pair of residues weighted by the cosine of their descriptors."""
    cosines = query.features @ target.features.T
    seed = local_pairs(cosines - np.float32(FINE_OFFSET), *FINE_GAPS)
    pairs, closeness = superposed_pairs(query.alpha_carbons, target.alpha_carbons, seed, 2, 3)
    return closeness @ cosines[tuple(pairs.T)] / _mean_length(*cosines.shape)
