"""How varied an alignment's rows are, and the most varied of them."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.data.alignments import Alignment
from foldlab.structure.residues import GAP

SAME_FAMILY = 0.8
"""A row shares its vote with those that have this share of its residues."""


def effective_rows(msa: np.ndarray) -> float:
    """The rows of (N, L) tokens, with each family of near copies counted once."""
    msa = np.ascontiguousarray(msa, np.uint8)
    allowed = (1 - SAME_FAMILY) * (msa != GAP).sum(1) + 1e-6
    families = sum(_novelties(msa, row) <= allowed for row in msa)
    return float(((msa != GAP).any(1) / families).sum())


def diverse_rows(alignment: Alignment, count: int) -> Alignment:
    """At most `count` rows, in their order. After the query, each is the one least like any taken before."""
    if len(alignment.msa) <= count:
        return alignment
    msa, taken = np.ascontiguousarray(alignment.msa, np.uint8), [0]
    least = np.full(len(msa), msa.shape[1])
    while len(taken) < count:
        least = np.minimum(least, _novelties(msa, msa[taken[-1]]))
        least[taken[-1]] = -1
        taken.append(int(least.argmax()))
    return Alignment(msa[kept := np.sort(taken)], alignment.deletions[kept])


@kernel
def _novelties(msa: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(N,) how many of each row's residues the other row lacks. Gaps add nothing, so a fragment is not novel."""
    counts, gap = np.empty(len(msa), np.int32), np.uint8(GAP)
    for index in range(len(msa)):
        row, count = msa[index], np.int32(0)
        for at in range(len(other)):
            count = np.int32(count + ((row[at] != other[at]) & (row[at] != gap)))
        counts[index] = count
    return counts
