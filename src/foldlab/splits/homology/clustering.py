"""Choosing the program that clusters a pool. The search for leaks never depends on it."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.mmseqs import MMseqs2

type Choice = Literal["auto", "embedded", "mmseqs2"]

MAX_EMBEDDED_SEQUENCES = 6324
"""Another limit would change the clusters, and so the splits, of pools between the two."""


class Clusterer(Protocol):
    name: str

    def describe(self) -> str:
        """The program and its version, for the lock."""

    def cluster(self, sequences: Sequence[str]) -> np.ndarray:
        """For each of the distinct, sorted sequences, the index of its cluster's centre."""


def choose_clusterer(choice: Choice, sequences: int) -> Clusterer:
    """By size alone, so that which chains are drawn never depends on what is installed."""
    is_embedded = sequences <= MAX_EMBEDDED_SEQUENCES if choice == "auto" else choice == "embedded"
    return EmbeddedAligner() if is_embedded else MMseqs2()
