"""Secondary structure in three states, by the hydrogen-bond patterns of Kabsch and Sander (1983)."""

import numpy as np

from foldlab.structure.record import find_breaks
from foldlab.structure.residues import CA, LETTERS, C, N, O

COIL, HELIX, STRAND = 0, 1, 2
MIN_HELIX_SHARE, MIN_STRAND_SHARE = 0.15, 0.10
_PROLINE = LETTERS.index("P")
_COUPLING = 27.888  # kcal Å / mol
_MAX_BOND_ENERGY = -0.5
_MAX_CA_DISTANCE = 9.0


def secondary_structure(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L,) states for atom14 arrays: HELIX for DSSP's H, G and I, STRAND for E and B, and otherwise COIL."""
    complete = np.asarray(mask[:, : O + 1].all(-1))
    broken = find_breaks(positions, mask) | ~complete[1:] | ~complete[:-1]
    segment = np.r_[0, np.cumsum(broken)]
    donates = np.r_[False, ~broken] & (aatype != _PROLINE)
    bonds = _hydrogen_bonds(
        np.where(complete[:, None, None], positions[:, : O + 1], 0).astype(np.float64), complete, donates
    )
    states = np.where(_strands(bonds, segment), STRAND, COIL).astype(np.int8)
    for turn in (4, 3, 5):
        turns = bonds.diagonal(turn)
        helices = np.flatnonzero(turns[:-1] & turns[1:] & (segment[: -turn - 1] == segment[turn + 1 :]))
        residues = helices[:, None] + 1 + np.arange(turn)
        states[residues[(turn == 4) | (states[residues] != STRAND).all(1)]] = HELIX
    return states


def secondary_class(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray) -> str:
    """The official class names, from the shares of helix and strand among residues with a whole backbone."""
    complete = mask[:, : O + 1].all(-1)
    if 2 * complete.sum() <= mask[:, CA].sum():
        return "mixed_low_confidence"
    states = secondary_structure(aatype, positions, mask)[complete]
    has_helix, has_strand = (states == HELIX).mean() >= MIN_HELIX_SHARE, (states == STRAND).mean() >= MIN_STRAND_SHARE
    if has_helix:
        return "alpha_beta" if has_strand else "alpha"
    return "beta" if has_strand else "coil_or_sparse"


def _hydrogen_bonds(backbone: np.ndarray, complete: np.ndarray, donates: np.ndarray) -> np.ndarray:
    """(L, L) true where the C=O of the first residue takes the N-H of the second."""

    def lengths(vectors: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("...x,...x->...", vectors, vectors)).clip(min=0.5)

    alpha, carbonyl = backbone[:, CA], np.roll(backbone[:, C] - backbone[:, O], 1, 0)
    norms = np.square(alpha).sum(-1)
    near = (2 * alpha @ alpha.T - norms > norms[:, None] - _MAX_CA_DISTANCE**2) & complete[:, None] & donates
    acceptor, donor = divmod(np.flatnonzero(near), len(near))
    nitrogen, hydrogen = (
        atoms.take(donor, 0) for atoms in (backbone[:, N], backbone[:, N] + carbonyl / lengths(carbonyl)[:, None])
    )
    carbon, oxygen = backbone[:, C].take(acceptor, 0), backbone[:, O].take(acceptor, 0)
    attraction = 1 / lengths(oxygen - hydrogen) + 1 / lengths(carbon - nitrogen)
    repulsion = 1 / lengths(oxygen - nitrogen) + 1 / lengths(carbon - hydrogen)
    is_bond = _COUPLING * (repulsion - attraction) < _MAX_BOND_ENERGY
    near[acceptor, donor] = is_bond & (acceptor != donor) & (acceptor != donor - 1)
    return near


def _strands(bonds: np.ndarray, segment: np.ndarray) -> np.ndarray:
    """(L,) true for the residues of bridges and of the ladders that those form."""
    inner, strands = segment[:-2] == segment[2:], np.zeros(len(bonds), bool)
    one_way, mutual = bonds[:-2, 1:-1] & bonds[1:-1, 2:].T, bonds[1:-1, 1:-1] & bonds[1:-1, 1:-1].T
    parallel, antiparallel = one_way | one_way.T, mutual | (bonds[:-2, 2:] & bonds[:-2, 2:].T)
    for direction, found in ((1, parallel), (-1, antiparallel & ~parallel)):
        i, j = divmod(np.flatnonzero(found), max(1, len(found)))
        i, j = np.array([i, j])[:, (j >= i + 3) & inner[i] & inner[j]] + 1
        # Two bridges of a ladder may be a bulge apart: one extra residue on a strand, and four on the other.
        shorter, longer = np.sort([i - i[:, None], (j - j[:, None]) * direction], 0)
        first, second = np.nonzero((shorter >= 0) & (shorter <= 2) & (longer <= 5))
        for ends in (i, j):
            low, high = np.sort([ends[first], ends[second]], 0)
            strands[np.minimum(low[:, None] + np.arange(6), high[:, None])] = True
    return strands
