"""How alike the splits are over the stratum fields (NanoFold, Table 1 and appendix A.1.1)."""

from collections import Counter
from itertools import combinations
from typing import TypedDict, cast

import numpy as np

from foldlab.splits.pool import Pool
from foldlab.splits.stored import Counts
from foldlab.splits.strata import FIELDS

MEASURES = ("jsd", "tv", "max_deviation")


class Divergence(TypedDict):
    first: str
    second: str
    jsd: float
    tv: float
    max_deviation: float


def field_counts(chains: Pool) -> Counts:
    return {field: dict(sorted(Counter(chains[field]).items())) for field in FIELDS}


def divergences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Base-2 Jensen-Shannon divergence, total variation and largest deviation between two (buckets,) counts."""
    shares = np.array([first / first.sum(), second / second.sum()])
    ratios = np.divide(shares, shares.mean(0), out=np.ones_like(shares), where=shares > 0)
    deviations = np.abs(shares[0] - shares[1])
    return np.array([(shares * np.log2(ratios)).sum() / 2, deviations.sum() / 2, deviations.max()])


def compare_counts(first: Counts, second: Counts) -> dict[str, float]:
    """Each measure's maximum over the fields."""
    rows = []
    for field in first:
        buckets = sorted(first[field].keys() | second[field].keys())
        rows.append(
            divergences(*(np.array([counts[field].get(name, 0) for name in buckets]) for counts in (first, second)))
        )
    return dict(zip(MEASURES, np.max(rows, axis=0).tolist(), strict=True))


def balance_table(counts: dict[str, Counts]) -> list[Divergence]:
    """Every pair of the given sets."""
    return [
        cast(Divergence, {"first": a, "second": b, **compare_counts(counts[a], counts[b])})
        for a, b in combinations(counts, 2)
    ]
