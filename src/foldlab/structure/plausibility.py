"""Atoms that cannot be where a file puts them. The bounds are far beyond those of a merely poor model."""

import numpy as np

from foldlab.structure.residues import ATOM_EXISTS, CA, CB, DEPTHS, SLOTS, C, N, O

MIN_DISTANCE, MAX_BOND = 0.5, 3.0
"""In Å, within a residue."""

_INWARDS = DEPTHS[:, :, None] == DEPTHS[:, None] + 1
_INWARDS[:, O], _INWARDS[:, CB + 1 :, [N, C, O]] = np.arange(SLOTS) == C, False
"""(21, 14, 14): for each atom, those one bond nearer to CA. It is bonded to one of them."""
_EARLIER = np.tri(SLOTS, k=-1, dtype=bool)


def impossible_atoms(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L, 14): each side chain with atoms that coincide or are torn apart, and each residue with such a backbone."""
    known = mask & ATOM_EXISTS[aatype]
    atoms = np.where(known[..., None], positions, 0).astype(np.float64)
    norms = np.einsum("lax,lax->la", atoms, atoms)
    squares = norms[:, :, None] + norms[:, None] - 2 * atoms @ atoms.mT.copy()
    # An atom whose partner may be a missing one counts as bonded.
    bonded = (_INWARDS[aatype] & ((squares <= MAX_BOND**2) | ~known[:, None])).any(-1) | (np.arange(SLOTS) == CA)
    faults = known & (~bonded | ((squares < MIN_DISTANCE**2) & known[:, None] & _EARLIER).any(-1))
    return mask & (faults[:, :CB].any(-1, keepdims=True) | (faults.any(-1, keepdims=True) & (np.arange(SLOTS) >= CB)))
