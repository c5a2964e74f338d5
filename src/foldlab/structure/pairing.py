"""Which residue of one sequence is which of another."""

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.kernels import kernel
from foldlab.structure.record import Chain
from foldlab.structure.residues import UNKNOWN

MAX_RESIDUES = 20_000

_MATCH, _MISMATCH, _GAP_OPEN, _GAP_EXTEND, _GAP_AT_BREAK = 8, -4, 20, 1, 1
_MAX_BREAK_SHARE = 0.2
_PAIR, _SKIP_FIRST, _SKIP_SECOND = 0, 1, 2


def pair_residues(first: Chain | np.ndarray, second: Chain | np.ndarray) -> np.ndarray:
    """(P, 2) indices of corresponding residues in two chains or token arrays. Residue numbers play no part.

    The alignment is global. A gap is free at either end and nearly free at a break in a chain, which puts a
    missing loop in the right place even within a repeat.
    """
    (first_types, first_gaps), (second_types, second_gaps) = _with_gap_costs(first), _with_gap_costs(second)
    if np.array_equal(first_types, second_types):
        return np.arange(len(first_types)).repeat(2).reshape(-1, 2)
    return _align(first_types, second_types, first_gaps, second_gaps)


def _with_gap_costs(item: Chain | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(L,) types, and (L + 1, 2) the costs of opening and extending a gap before each residue."""
    if len(item) > MAX_RESIDUES:
        raise UserError(f"A chain of {len(item):,} residues is past the limit of {MAX_RESIDUES:,}.")
    costs = np.tile(np.array([_GAP_OPEN, _GAP_EXTEND], np.int32), (len(item) + 1, 1))
    # An untrained model breaks most of its bonds, and those breaks mean nothing.
    if isinstance(item, Chain) and (breaks := item.breaks).sum() <= 1 + _MAX_BREAK_SHARE * len(item):
        costs[1:-1][breaks] = _GAP_AT_BREAK, 0
    costs[[0, -1]] = 0
    return (item.aatype if isinstance(item, Chain) else item).astype(np.int64), costs


@kernel
def _best(pair: int, skip_first: int, skip_second: int) -> tuple[int, int]:
    if pair >= skip_first and pair >= skip_second:
        return pair, _PAIR
    return (skip_first, _SKIP_FIRST) if skip_first >= skip_second else (skip_second, _SKIP_SECOND)


@kernel
def _align(first: np.ndarray, second: np.ndarray, first_gaps: np.ndarray, second_gaps: np.ndarray) -> np.ndarray:
    """Gotoh's algorithm with gap costs by position. A byte of `came_from` holds two bits for each state."""
    impossible = -(1 << 40)
    came_from = np.zeros((len(first) + 1, len(second) + 1), np.uint8)
    above, row = np.full((len(second) + 1, 3), impossible), np.full((len(second) + 1, 3), impossible)
    for i in range(len(first) + 1):
        above, row = row, above
        for j in range(len(second) + 1):
            opening, extension = second_gaps[j, 0], second_gaps[j, 1]
            row[j, 1], down = _best(above[j, 0] - opening, above[j, 1] - extension, above[j, 2] - opening)
            row[j, 0], row[j, 2], diagonal, across = 0 if i + j == 0 else impossible, impossible, 0, 0
            if j > 0:
                opening, extension = first_gaps[i, 0], first_gaps[i, 1]
                row[j, 2], across = _best(row[j - 1, 0] - opening, row[j - 1, 1] - opening, row[j - 1, 2] - extension)
            if i > 0 and j > 0:
                score, diagonal = _best(above[j - 1, 0], above[j - 1, 1], above[j - 1, 2])
                if first[i - 1] == second[j - 1]:
                    score += _MATCH
                elif first[i - 1] != UNKNOWN and second[j - 1] != UNKNOWN:
                    score += _MISMATCH
                row[j, 0] = score
            came_from[i, j] = diagonal | down << 2 | across << 4
    i, j = len(first), len(second)
    state = _best(row[j, 0], row[j, 1], row[j, 2])[1]
    pairs, start = np.empty((min(i, j), 2), np.int64), min(i, j)
    while i > 0 and j > 0:
        previous = came_from[i, j] >> 2 * state & 3
        if state == _PAIR:
            start -= 1
            pairs[start, 0], pairs[start, 1] = i - 1, j - 1
        i, j, state = i - (state != _SKIP_SECOND), j - (state != _SKIP_FIRST), previous
    return pairs[start:]


def transfer_atoms(chain: Chain, aatype: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A chain's atoms laid out on another sequence: (L, 14, 3) positions and (L, 14) mask.

    `pairs` (P, 2) holds indices into the chain and into `aatype`. Where the types differ, only the backbone is kept.
    """
    source, target = pairs.T
    positions, mask = np.zeros((len(aatype), 14, 3), np.float32), np.zeros((len(aatype), 14), bool)
    mask[target] = chain.mask[source]
    mask[target[chain.aatype[source] != aatype[target]], 4:] = False
    positions[target] = chain.positions[source] * mask[target, :, None]
    return positions, mask
