"""What counts as homologous, and what counts as close to that."""

import numpy as np
import pyopal

MATRIX, GAP_OPEN, GAP_EXTEND = "BLOSUM62", 11, 1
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


ALIGNER = pyopal.Aligner(MATRIX, gap_open=GAP_OPEN, gap_extend=GAP_EXTEND)


def align(number: int, query: str, targets: pyopal.Database, target_numbers: np.ndarray) -> np.ndarray:
    """A `HIT` for each target. Each must score above 0."""
    hits = []
    for target, result in zip(target_numbers, ALIGNER.align(query, targets, mode="full"), strict=True):
        # pyopal's own identity leaves the gap columns out.
        columns = result.alignment
        query_coverage = (result.query_end - result.query_start + 1) / result.query_length
        target_coverage = (result.target_end - result.target_start + 1) / result.target_length
        hits.append((number, target, columns.count("M") / len(columns), query_coverage, target_coverage, result.score))
    return np.array(hits, HIT)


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
