"""Smith-Waterman alignment of structures, spelt in the letters of `steps`."""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import pyopal
from scoring_matrices import ScoringMatrix

from foldlab.base.workers import map_threads

GAP_OPEN, GAP_EXTEND = 12, 2
TARGET_WEIGHT = 0.25
"""How far a long target is marked down, since it has more chances to match."""
_ALPHABET = np.frombuffer(ascii_uppercase.encode(), np.uint8)


class LetterAligner:
    def __init__(self, scores: np.ndarray) -> None:
        self._aligner = pyopal.Aligner(
            ScoringMatrix(scores.tolist(), ascii_uppercase[: len(scores)]), gap_open=GAP_OPEN, gap_extend=GAP_EXTEND
        )

    def align(self, queries: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
        """(queries, targets) Smith-Waterman scores."""
        database = pyopal.Database([_ALPHABET[letters].tobytes() for letters in targets], self._aligner.alphabet)

        def row(letters: np.ndarray) -> list[int]:
            return [result.score for result in self._aligner.align(_ALPHABET[letters].tobytes(), database)]

        return np.array(list(map_threads(row, queries)))

    def own_scores(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        own = np.array(self._aligner.scoring_matrix).diagonal()
        return np.array([max(1, own[letters].sum()) for letters in sequences])

    def similarities(self, queries: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
        """The scores over a weighted geometric mean of what each scores with itself."""
        own = self.own_scores(queries)[:, None] ** (1 - TARGET_WEIGHT)
        return self.align(queries, targets) / (own * self.own_scores(targets) ** TARGET_WEIGHT)
