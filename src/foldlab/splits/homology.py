"""What counts as homologous, and the interface of the programs that search for it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

IDENTITY, COVERAGE = 0.30, 0.80
"""The paper's rule: identity over all columns of a local alignment, and coverage of both sequences."""
NEAR_IDENTITY, NEAR_COVERAGE, NEAR_SCORE = 0.27, 0.60, 50
"""A margin around the rule, because two aligners seldom end an alignment at the same residue."""
SIGNIFICANT_SCORE = 80
"""A BLOSUM62 score that chance gives to about one query in a thousand, among a few thousand chains."""

HIT = np.dtype(
    [
        ("query", np.int64),
        ("target", np.int64),
        ("identity", np.float64),
        ("query_coverage", np.float64),
        ("target_coverage", np.float64),
        ("score", np.int64),
    ]
)


class Searcher(Protocol):
    name: str

    def describe(self) -> str:
        """The program and its version, for the lock."""

    def search(self, queries: Sequence[str], targets: Sequence[str] | None = None) -> np.ndarray:
        """`HIT` records that include every pair that `is_close`. Without targets, among the queries themselves."""

    def cluster(self, sequences: Sequence[str]) -> np.ndarray:
        """For each of the distinct, sorted sequences, the index of its cluster's centre."""


def is_homologous(hits: np.ndarray) -> np.ndarray:
    return (hits["identity"] >= IDENTITY) & (np.minimum(hits["query_coverage"], hits["target_coverage"]) >= COVERAGE)


def is_close(hits: np.ndarray) -> np.ndarray:
    """Homologous, or nearly so, or one sequence is a homologous part of the other."""
    coverages = hits["query_coverage"], hits["target_coverage"]
    near = (
        (hits["identity"] >= NEAR_IDENTITY) & (np.minimum(*coverages) >= NEAR_COVERAGE) & (hits["score"] >= NEAR_SCORE)
    )
    part = (hits["identity"] >= IDENTITY) & (np.maximum(*coverages) >= COVERAGE) & (hits["score"] >= SIGNIFICANT_SCORE)
    return is_homologous(hits) | near | part
