"""The FoldScore components that look along the chain: backbone and side-chain dihedrals, and DipDiff.

Positions are (L, 14, 3) float32 in Å, and `mask` (L, 14) marks the reference's atoms. As in the official scorer,
residues that follow each other in the arrays count as neighbours, and a component with nothing to measure is 1.
"""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import CA, CB, CHI_ATOMS, CHI_EXISTS, NAMES, SLOTS, C, N, O

_BACKBONE_DIHEDRALS = np.array(
    [[C, SLOTS + N, SLOTS + CA, SLOTS + C], [N, CA, C, SLOTS + N], [CA, C, SLOTS + N, SLOTS + CA]]
)
_CHI_WEIGHTS = np.array([2.0, 1.0])
# The official list, which counts valine and leucine although their methyls are not half a turn apart.
_HALF_PERIOD = np.array([[name == "VAL", name in ("ASP", "PHE", "TYR", "LEU")] for name in NAMES])


def backbone_score(model: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
    """`bb_atom14`: one minus the mean error of φ, ψ and ω, in half turns."""
    atoms = _BACKBONE_DIHEDRALS[:, None] + SLOTS * np.arange(len(mask) - 1)[:, None]
    measured = mask.ravel()[atoms].all(-1)
    errors = _dihedral_errors(model, reference, atoms) * measured
    counts = measured.sum(-1)
    return float(1 - (errors.sum(-1)[counts > 0] / counts[counts > 0]).mean()) if counts.any() else 1.0


def side_chain_score(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, aatype: np.ndarray) -> float:
    """`sc_atom14`: one minus the mean error of χ1 and χ2 in half turns, weighted towards χ1 and buried residues."""
    atoms = CHI_ATOMS[aatype, :2] + SLOTS * np.arange(len(mask))[:, None, None]
    measured = CHI_EXISTS[aatype, :2] & mask.ravel()[atoms].all(-1)
    if not measured.any():
        return 1.0
    errors = _dihedral_errors(model, reference, atoms)
    errors = np.where(_HALF_PERIOD[aatype], np.minimum(errors, 1 - errors), errors)
    burial = np.minimum(1, _neighbour_counts(reference, mask) / 20)
    weights = measured * _CHI_WEIGHTS * (0.25 + 0.75 * burial[:, None])
    return float(1 - (errors * weights).sum() / weights.sum())


def _dihedral_errors(model: np.ndarray, reference: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """In half turns, for (..., 4) indices of atoms."""
    rows = np.ascontiguousarray(atoms.reshape(-1, 4))
    turn = np.abs(_dihedrals(model.reshape(-1, 3), rows) - _dihedrals(reference.reshape(-1, 3), rows)) / np.pi
    return np.minimum(turn, 2 - turn).reshape(atoms.shape[:-1])


@kernel
def _dihedrals(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sines, cosines, bonds = np.empty(len(rows)), np.empty(len(rows)), np.empty((3, 3))
    for row in range(len(rows)):
        for bond in range(3):
            for axis in range(3):
                bonds[bond, axis] = points[rows[row, bond + 1], axis] - points[rows[row, bond], axis]
        first_middle = middle_last = first_last = middle_middle = volume = 0.0
        for x in range(3):
            y, z = (x + 1) % 3, (x + 2) % 3
            first_middle, middle_last = (
                first_middle + bonds[0, x] * bonds[1, x],
                middle_last + bonds[1, x] * bonds[2, x],
            )
            first_last, middle_middle = first_last + bonds[0, x] * bonds[2, x], middle_middle + bonds[1, x] ** 2
            volume += bonds[0, x] * (bonds[1, y] * bonds[2, z] - bonds[1, z] * bonds[2, y])
        sines[row], cosines[row] = (
            volume * np.sqrt(middle_middle),
            first_middle * middle_last - first_last * middle_middle,
        )
    # Coinciding atoms have no dihedral; it counts as 0.
    return np.arctan2(sines, np.where(np.abs(cosines) + np.abs(sines) > 0, cosines, 1.0))


@kernel
def _neighbour_counts(reference: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Other residues with CB, or else CA, within 10 Å."""
    centres = np.full((3, len(mask)), 1e9, np.float32)
    for residue in range(len(mask)):
        for slot in (CA, CB):
            for axis in range(3 if mask[residue, slot] else 0):
                centres[axis, residue] = reference[residue, slot, axis]
    counts = np.empty(len(mask))
    for i in range(len(mask)):
        count, x, y, z = -1, centres[0, i], centres[1, i], centres[2, i]
        for j in range(len(mask)):
            count += (centres[0, j] - x) ** 2 + (centres[1, j] - y) ** 2 + (centres[2, j] - z) ** 2 <= 100
        counts[i] = count
    return counts


@kernel
def dipdiff_score(model: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
    """`dipdiff_atom14`: the share of preserved distances among CA and O of each three residues."""
    total, windows = 0.0, 0
    for centre in range(len(mask)):
        met = pairs = 0
        start, stop = 2 * max(0, centre - 1), 2 * min(len(mask), centre + 2)
        for first in range(start, stop):
            for second in range(start, first):
                i, a, j, b = first // 2, O if first % 2 else CA, second // 2, O if second % 2 else CA
                if mask[i, a] and mask[j, b]:
                    made = true = 0.0
                    for axis in range(3):
                        made += (model[i, a, axis] - model[j, b, axis]) ** 2
                        true += (reference[i, a, axis] - reference[j, b, axis]) ** 2
                    error = abs(np.sqrt(made) - np.sqrt(true))
                    met, pairs = met + (error < 0.25) + (error < 0.5) + (error < 1) + (error < 2), pairs + 4
        if pairs:
            total, windows = total + met / pairs, windows + 1
    return total / windows if windows else 1.0
