"""The local distance difference test (Mariani et al., Bioinformatics 29, 2013), averaged over atoms."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import SLOTS, swap_table

INCLUSION_RADIUS = 15.0
_TILE = 64
_EQUIVALENT_SLOT = swap_table(
    {
        "ARG": [("NH1", "NH2")],
        "ASP": [("OD1", "OD2")],
        "GLU": [("OE1", "OE2")],
        "LEU": [("CD1", "CD2")],
        "PHE": [("CD1", "CD2"), ("CE1", "CE2")],
        "TYR": [("CD1", "CD2"), ("CE1", "CE2")],
        "VAL": [("CG1", "CG2")],
    }
)


def lddt(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, present: np.ndarray) -> float:
    """Over the atoms in `mask`. Those that are not `present` in the model preserve no distance.

    `model` and `reference` are (L, 14, 3) float32 in Å, and the masks (L, 14). Pairs within a residue do not count.
    """
    atoms = _tiles(model, reference, mask, present)
    preserved, neighbours = _count_preserved(atoms, atoms, True)
    scored = neighbours > 0
    return float((preserved[scored] / neighbours[scored]).mean(dtype=np.float64) / 4) if scored.any() else 0.0


def lddt_by_residue(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(L,) over all the distances from each residue's atoms, and NaN where it has none."""
    atoms, owner = _tiles(model, reference, mask, present), np.nonzero(mask)[0]
    preserved, neighbours = (
        np.bincount(owner, counts[: len(owner)], len(mask)) for counts in _count_preserved(atoms, atoms, True)
    )
    return np.divide(preserved / 4, neighbours, out=np.full(len(mask), np.nan), where=neighbours > 0)


def symmetric_lddt(
    model: np.ndarray, reference: np.ndarray, mask: np.ndarray, present: np.ndarray, aatype: np.ndarray
) -> float:
    """`lddt` after naming each residue's equivalent atoms in the way that best fits the unambiguous atoms."""
    rows, slots = np.arange(len(aatype))[:, None], _EQUIVALENT_SLOT[aatype]
    ambiguous = mask & (slots != np.arange(SLOTS))
    anchors = _tiles(model, reference, mask & ~ambiguous, present)
    owner = np.nonzero(ambiguous)[0]

    def fit(positions: np.ndarray, there: np.ndarray) -> np.ndarray:
        preserved = _count_preserved(_tiles(positions, reference, ambiguous, there), anchors, False)[0]
        return np.bincount(owner, preserved[: len(owner)], len(aatype))

    swap = fit(model[rows, slots], present[rows, slots]) > fit(model, present)
    slots = np.where(swap[:, None], slots, np.arange(SLOTS))
    return lddt(model[rows, slots], reference, mask, present[rows, slots])


@kernel
def _tiles(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(tiles, 8, 64): reference x, y, z, model x, y, z, presence and residue. Padding is far from everything."""
    atoms = np.zeros(((mask.sum() + _TILE - 1) // _TILE, 8, _TILE), np.float32)
    atoms[:, 0], atoms[:, 7] = 1e9, -1
    count = 0
    for residue in range(len(mask)):
        for slot in range(SLOTS):
            if mask[residue, slot]:
                tile, lane = count // _TILE, count % _TILE
                for axis in range(3):
                    atoms[tile, axis, lane] = reference[residue, slot, axis]
                    atoms[tile, 3 + axis, lane] = model[residue, slot, axis]
                atoms[tile, 6, lane], atoms[tile, 7, lane] = present[residue, slot], residue
                count += 1
    return atoms


@kernel
def _boxes(atoms: np.ndarray) -> np.ndarray:
    """(tiles, 2, 3) corners around each tile's reference atoms."""
    boxes = np.empty((len(atoms), 2, 3), np.float32)
    for tile in range(len(atoms)):
        for axis in range(3):
            low = high = atoms[tile, axis, 0]
            for lane in range(_TILE):
                if atoms[tile, 7, lane] >= 0:
                    low, high = min(low, atoms[tile, axis, lane]), max(high, atoms[tile, axis, lane])
            boxes[tile, 0, axis], boxes[tile, 1, axis] = low, high
    return boxes


@kernel
def _count_preserved(first: np.ndarray, second: np.ndarray, same: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each atom of `first`: its thresholds met, and its neighbours in `second`."""
    one, zero, limit = np.float32(1), np.float32(0), np.float32(INCLUSION_RADIUS**2)
    preserved, neighbours = np.zeros((len(first), _TILE), np.float32), np.zeros((len(first), _TILE), np.float32)
    first_boxes, second_boxes = _boxes(first), _boxes(second)
    for a in range(len(first)):
        for b in range(a if same else 0, len(second)):
            gap = zero
            for axis in range(3):
                below, above = first_boxes[a, 0, axis], first_boxes[a, 1, axis]
                gap += max(zero, below - second_boxes[b, 1, axis], second_boxes[b, 0, axis] - above) ** 2
            if gap >= limit:
                continue
            for j in range(_TILE):
                x, y, z, u, v, w = (
                    second[b, 0, j],
                    second[b, 1, j],
                    second[b, 2, j],
                    second[b, 3, j],
                    second[b, 4, j],
                    second[b, 5, j],
                )
                there, residue, met_sum, near_sum = second[b, 6, j], second[b, 7, j], zero, zero
                for i in range(_TILE):
                    true = (first[a, 0, i] - x) ** 2 + (first[a, 1, i] - y) ** 2 + (first[a, 2, i] - z) ** 2
                    made = (first[a, 3, i] - u) ** 2 + (first[a, 4, i] - v) ** 2 + (first[a, 5, i] - w) ** 2
                    near = one if (true < limit) & (first[a, 7, i] != residue) else zero
                    error = abs(np.sqrt(true) - np.sqrt(made))
                    met = (one if error < np.float32(0.5) else zero) + (one if error < one else zero)
                    met += (one if error < np.float32(2) else zero) + (one if error < np.float32(4) else zero)
                    met *= near * there * first[a, 6, i]
                    preserved[a, i] += met
                    neighbours[a, i] += near
                    met_sum, near_sum = met_sum + met, near_sum + near
                if same and a != b:
                    preserved[b, j] += met_sum
                    neighbours[b, j] += near_sum
    return preserved.ravel(), neighbours.ravel()
