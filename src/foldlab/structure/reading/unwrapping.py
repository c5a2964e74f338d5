"""Making whole a chain that a simulation's periodic box has cut."""

import numpy as np

from foldlab.structure.residues import CA, CB, C, N, O

FAR = 12.0
"""In Å. No atom is that far from its residue's CA, and no box is that small."""
_DISTANCES = (
    *((N, CA, 0, 1.46), (CA, C, 0, 1.52), (C, O, 0, 1.23), (CA, CB, 0, 1.53), (C, N, 1, 1.33)),
    *((N, C, 0, 2.46), (CA, O, 0, 2.40), (N, CB, 0, 2.45), (C, CB, 0, 2.50)),
    *((CA, N, 1, 2.43), (C, CA, 1, 2.43), (O, N, 1, 2.25)),
)
"""Two slots, how many residues on the second is, and their distance in Å."""
_TOLERANCE, _MIN_MOVED_ATOMS = 0.3, 8


def unwrapped(
    positions: np.ndarray, mask: np.ndarray, numbers: np.ndarray, box: np.ndarray | None
) -> np.ndarray | None:
    """New (L, 14, 3) positions, or None unless a box's shifts mend the chain. `box` has its (3, 3) edges as rows.

    Where the file gives no box, a rectangular one is fitted to the bonds that it cuts within a residue.
    """
    is_cut = _has_far_atoms(positions, mask)
    if not is_cut and (box is None or not _cuts_a_peptide_bond(positions, mask, box)):
        return None
    if box is not None and not _has_far_atoms(whole := _shifted(positions, mask, box), mask):
        return whole
    if (fitted := _fitted_box(positions, mask, numbers)) is None:
        return None
    whole = _shifted(positions, mask, fitted)
    moved = (np.abs(whole - positions) > FAR).any(-1)[mask]
    # A few stray atoms are an error, which a made-up box would hide.
    return None if _has_far_atoms(whole, mask) or min(moved.sum(), (~moved).sum()) < _MIN_MOVED_ATOMS else whole


def _has_far_atoms(positions: np.ndarray, mask: np.ndarray) -> bool:
    is_far = np.abs(positions - positions[:, CA, None]) > FAR
    return bool((is_far & (mask & mask[:, CA, None])[..., None]).any())


def _cuts_a_peptide_bond(positions: np.ndarray, mask: np.ndarray, box: np.ndarray) -> bool:
    bonds = (positions[1:, N] - positions[:-1, C])[mask[1:, N] & mask[:-1, C]]
    bonds = bonds[np.square(bonds).sum(-1) > FAR**2]
    return bool(len(bonds) and (np.abs(np.linalg.norm(_nearest(bonds, box), axis=-1) - 1.33) < _TOLERANCE).any())


def _nearest(vectors: np.ndarray, box: np.ndarray) -> np.ndarray:
    return vectors - (vectors @ np.linalg.inv(box)).round() @ box


def _shifted(positions: np.ndarray, mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Each atom's image that is nearest to the atom before it."""
    atoms, whole = positions[mask].astype(np.float64), positions.copy()
    whole[mask] = atoms[0] + _nearest(np.diff(atoms, axis=0, prepend=atoms[:1]), box).cumsum(0)
    return whole


def _fitted_box(positions: np.ndarray, mask: np.ndarray, numbers: np.ndarray) -> np.ndarray | None:
    from scipy.optimize import least_squares

    vectors, lengths = [], []
    for first, second, step, length in _DISTANCES:
        end = len(mask) - step
        known = mask[:end, first] & mask[step:, second] & (numbers[step:] - numbers[:end] == step)
        vectors.append((positions[step:, second] - positions[:end, first])[known].astype(np.float64))
        lengths.append(np.full(known.sum(), length))
    pairs, ideal = np.concatenate(vectors), np.concatenate(lengths)
    crossings = np.sign(pairs) * (np.abs(pairs) > FAR)
    if not (is_cut := crossings.any(1)).any():
        return None

    def errors(edges: np.ndarray) -> np.ndarray:
        return (np.linalg.norm(pairs - crossings * edges, axis=1) - ideal)[is_cut]

    # An axis that cuts nothing gets an edge that is too long to matter.
    start = [np.median(np.abs(pairs[used != 0, axis])) if used.any() else 1e7 for axis, used in enumerate(crossings.T)]
    # A bond's length allows two edges, one on each side of the start.
    offsets = 3 * np.indices((2, 2, 2)).reshape(3, -1).T - 1.5
    best = min(
        (least_squares(errors, start + offset, x_scale=1.0, xtol=None) for offset in offsets), key=lambda fit: fit.cost
    )
    return np.diag(best.x) if np.abs(best.fun).max() < _TOLERANCE else None
