"""Which pairs of sequences can be close: exact Smith-Waterman scores, 128 targets at a time (Rognes, 2011).

No pair that is close fails the screen. Few others pass it, so only those few need their alignment traced.

A cell holds twice its score, plus 1 if its alignment starts early enough in both sequences to cover them. The byte's
lowest value stands for 0, so saturation is the local alignment's floor. Scores past 127 saturate, and pass anyway.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scoring_matrices import ScoringMatrix

from foldlab.base.kernels import kernel
from foldlab.base.kernels.byte_vectors import LANES, add, load, maximum, splat, store, subtract
from foldlab.splits.homology.rule import COVERAGE, GAP_EXTEND, GAP_OPEN, MATRIX, NEAR_SCORE

_ZERO = -128
_MATRIX = ScoringMatrix.from_name(MATRIX)
_PADDING = len(_MATRIX.alphabet)
_SCORES = np.pad(2 * np.array(_MATRIX, np.int8), ((0, 0), (0, 1)), constant_values=_ZERO)
_CODES = bytes.maketrans(_MATRIX.alphabet.encode(), bytes(range(_PADDING)))


class Encoded:
    """Sequences end to end, as rows of the substitution matrix."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self.letters = np.frombuffer("".join(sequences).encode().translate(_CODES), np.uint8)
        self.lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        self.starts = np.cumsum(self.lengths) - self.lengths
        if self.letters.max(initial=0) >= _PADDING:
            raise ValueError(f"A sequence has a letter outside {_MATRIX.alphabet}.")

    def blocks(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The chosen sequences, in groups of like length that fill a vector."""
        order = chosen[np.argsort(self.lengths[chosen], kind="stable")]
        return [order[start : start + LANES] for start in range(0, len(order), LANES)]

    def screen(self, block: np.ndarray, queries: Self, chosen: np.ndarray) -> np.ndarray:
        """(P, 2) the chosen queries and the block's targets that pass."""
        targets = self.letters, self.starts[block], self.lengths[block]
        passed = _screen(*targets, queries.letters, queries.starts[chosen], queries.lengths[chosen], _SCORES)
        query, lane = np.nonzero(passed)
        return np.c_[chosen[query], block[lane]]


@kernel
def _screen(
    letters: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    query_letters: np.ndarray,
    query_starts: np.ndarray,
    query_lengths: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    profile = _vectors(lengths.max() * len(scores)).reshape(-1, len(scores), LANES)
    profile[:] = _ZERO
    for lane in range(len(lengths)):
        for column in range(lengths[lane]):
            for letter in range(len(scores)):
                profile[column, letter, lane] = scores[letter, letters[starts[lane] + column]]
    passed = np.zeros((len(query_lengths), len(lengths)), np.bool_)
    for index in range(len(query_lengths)):
        query = query_letters[query_starts[index] : query_starts[index] + query_lengths[index]]
        best = _best_cells(profile, query, lengths.min())
        for lane in range(len(lengths)):
            anywhere, at_end = best[0, lane] - _ZERO, best[1, lane] - _ZERO
            passed[index, lane] = anywhere >= 2 * NEAR_SCORE or (at_end == anywhere and anywhere % 2 == 1 < anywhere)
    return passed


@kernel
def _vectors(count: int) -> np.ndarray:
    """(count, LANES), on the boundaries of cache lines."""
    memory = np.empty((count + 1) * LANES, np.int8)
    start = -np.int64(memory.ctypes.data) % LANES
    return memory[start : start + count * LANES].reshape(count, LANES)


@kernel
def _slack(length: int) -> int:
    """At least as many residues as an alignment may leave out, and still cover the sequence."""
    return int((1 - COVERAGE) * length) + 1


@kernel
def _best_cells(profile: np.ndarray, query: np.ndarray, shortest: int) -> np.ndarray:
    """(2, LANES): the best of all cells, and of those late enough in both sequences."""
    state = _vectors(2 * len(query))
    state[:] = _ZERO
    opening, extension = splat(2 * GAP_OPEN), splat(2 * GAP_EXTEND)
    best = best_at_end = splat(_ZERO)
    late_rows = max(0, len(query) - 1 - _slack(len(query)))
    for column in range(len(profile)):
        # Flagged zeros are where an early alignment starts.
        is_early = column <= _slack(len(profile))
        for row in range(min(len(query), _slack(len(query))) if is_early else 0):
            store(state, 2 * row, maximum(load(state, 2 * row), splat(_ZERO + 1)))
        diagonal, down, first_score = splat(_ZERO + is_early), splat(_ZERO), column * profile.shape[1]
        for first, stop in ((0, late_rows), (late_rows, len(query))):
            highest = splat(_ZERO)
            for row in range(first, stop):
                across = load(state, 2 * row + 1)
                matched = add(diagonal, load(profile, first_score + query[row]))
                diagonal, cell = load(state, 2 * row), maximum(maximum(matched, across), down)
                highest, opened = maximum(highest, matched), subtract(cell, opening)
                store(state, 2 * row, cell)
                store(state, 2 * row + 1, maximum(subtract(across, extension), opened))
                down = maximum(subtract(down, extension), opened)
            best = maximum(best, highest)
        if column >= shortest - 1 - _slack(shortest):
            best_at_end = maximum(best_at_end, highest)
    found = np.empty((2, LANES), np.int8)
    store(found, 0, best)
    store(found, 1, best_at_end)
    return found
