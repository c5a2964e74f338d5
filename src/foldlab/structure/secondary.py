"""Secondary structure in three states, by the hydrogen-bond patterns of Kabsch and Sander (1983)."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.record import find_breaks
from foldlab.structure.residues import CA, LETTERS, C, N, O

COIL, HELIX, STRAND = 0, 1, 2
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
    return _assign(np.ascontiguousarray(positions[:, : O + 1], np.float64), complete, donates, segment)


@kernel
def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return max(0.5, np.sqrt((first[0] - second[0]) ** 2 + (first[1] - second[1]) ** 2 + (first[2] - second[2]) ** 2))


@kernel
def _hydrogen_bonds(backbone: np.ndarray, complete: np.ndarray, donates: np.ndarray) -> np.ndarray:
    """(L, L) true where the C=O of the first residue takes the N-H of the second."""
    bonds = np.zeros((len(backbone), len(backbone)), np.bool_)
    hydrogen = np.empty(3)
    for donor in range(len(backbone)):
        if not donates[donor]:
            continue
        nitrogen, carbon, oxygen = backbone[donor, N], backbone[donor - 1, C], backbone[donor - 1, O]
        for axis in range(3):
            hydrogen[axis] = nitrogen[axis] + (carbon[axis] - oxygen[axis]) / _distance(carbon, oxygen)
        for acceptor in range(len(backbone)):
            near = _distance(backbone[acceptor, CA], backbone[donor, CA]) < _MAX_CA_DISTANCE
            if near and complete[acceptor] and acceptor != donor and acceptor != donor - 1:
                carbon, oxygen = backbone[acceptor, C], backbone[acceptor, O]
                attraction = 1 / _distance(oxygen, hydrogen) + 1 / _distance(carbon, nitrogen)
                repulsion = 1 / _distance(oxygen, nitrogen) + 1 / _distance(carbon, hydrogen)
                bonds[acceptor, donor] = _COUPLING * (repulsion - attraction) < _MAX_BOND_ENERGY
    return bonds


@kernel
def _mark_strands(bonds: np.ndarray, segment: np.ndarray, states: np.ndarray) -> None:
    bridges = [(0, 0, 0)][:0]
    for i in range(1, len(states) - 1):
        for j in range(i + 3, len(states) - 1):
            if segment[i - 1] == segment[i + 1] and segment[j - 1] == segment[j + 1]:
                if (bonds[i - 1, j] and bonds[j, i + 1]) or (bonds[j - 1, i] and bonds[i, j + 1]):
                    bridges.append((i, j, 1))
                elif (bonds[i, j] and bonds[j, i]) or (bonds[i - 1, j + 1] and bonds[j - 1, i + 1]):
                    bridges.append((i, j, -1))
    for i, j, direction in bridges:
        for k, m, other_direction in bridges:
            # Two bridges of a ladder may be a bulge apart: one extra residue on a strand, and four on the other.
            steps = (k - i, (m - j) * direction)
            if direction == other_direction and 0 <= min(steps) <= 2 and max(steps) <= 5:
                states[i : k + 1] = STRAND
                states[min(j, m) : max(j, m) + 1] = STRAND


@kernel
def _assign(backbone: np.ndarray, complete: np.ndarray, donates: np.ndarray, segment: np.ndarray) -> np.ndarray:
    bonds = _hydrogen_bonds(backbone, complete, donates)
    states = np.zeros(len(backbone), np.int8)
    _mark_strands(bonds, segment, states)
    for turn in (4, 3, 5):
        for i in range(1, len(states) - turn):
            two_turns = segment[i - 1] == segment[i + turn] and bonds[i - 1, i - 1 + turn] and bonds[i, i + turn]
            if two_turns and (turn == 4 or states[i : i + turn].max() != STRAND):
                states[i : i + turn] = HELIX
    return states
