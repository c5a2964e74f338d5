"""Atoms that cannot be where a file puts them. The bounds are far beyond those of a merely poor model."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import ATOM_EXISTS, CA, CB, DEPTHS, SLOTS, C, N, O

MIN_DISTANCE, MAX_BOND = 0.5, 3.0
"""In Å, within a residue."""

_INWARDS = DEPTHS[:, :, None] == DEPTHS[:, None] + 1
_INWARDS[:, O], _INWARDS[:, CB + 1 :, [N, C, O]] = np.arange(SLOTS) == C, False
"""(21, 14, 14): for each atom, those one bond nearer to CA. It is bonded to one of them."""


def impossible_atoms(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L, 14): each side chain with atoms that coincide or are torn apart, and each residue with such a backbone."""
    first = _first_faults(_INWARDS[aatype], np.array(positions, np.float32, order="C"), mask & ATOM_EXISTS[aatype])
    return mask & (np.arange(SLOTS) >= np.select([first < CB, first < SLOTS], [0, CB], SLOTS)[:, None])


@kernel
def _first_faults(inwards: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L,) slots, with 14 for none. An atom whose partner may be a missing one counts as bonded."""
    first = np.full(len(mask), SLOTS)
    for i in range(len(mask)):
        for slot in range(SLOTS):
            bonded, collapsed = slot == CA, False
            for other in range(SLOTS if mask[i, slot] else 0):
                square = 0.0
                for axis in range(3 if mask[i, other] else 0):
                    square += (positions[i, slot, axis] - positions[i, other, axis]) ** 2
                bonded |= inwards[i, slot, other] and square <= MAX_BOND**2
                collapsed |= other < slot and mask[i, other] and square < MIN_DISTANCE**2
            if mask[i, slot] and (collapsed or not bonded):
                first[i] = min(first[i], slot)
    return first
