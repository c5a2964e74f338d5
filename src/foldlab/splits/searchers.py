"""Choosing between the embedded aligner and MMseqs2."""

from typing import Literal

from foldlab.splits.embedded import EmbeddedAligner
from foldlab.splits.homology import Searcher
from foldlab.splits.mmseqs import MMseqs2

Choice = Literal["auto", "embedded", "mmseqs2"]

QUICK_PAIRS = 20_000_000
"""About a minute of the embedded aligner on two cores: all pairs among 6,300 sequences."""
BEARABLE_PAIRS = 1_000_000_000


def for_pool(choice: Choice, sequences: int) -> Searcher:
    """By size alone, so that which chains are drawn never depends on what is installed."""
    if choice == "auto":
        choice = "embedded" if sequences**2 / 2 <= QUICK_PAIRS else "mmseqs2"
    return EmbeddedAligner() if choice == "embedded" else MMseqs2()


def for_pairs(choice: Choice, pairs: int) -> Searcher:
    """For a search that does not decide the draw: MMseqs2 if it is there and saves time."""
    if choice == "auto":
        choice = "embedded" if pairs <= (QUICK_PAIRS if MMseqs2.is_installed() else BEARABLE_PAIRS) else "mmseqs2"
    return EmbeddedAligner() if choice == "embedded" else MMseqs2()
