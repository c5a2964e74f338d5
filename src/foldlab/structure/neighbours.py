"""Which residues may touch, by a sphere around each."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import SLOTS

CLASH_OVERLAP = 0.4
"""In Å. Atoms whose van der Waals spheres overlap by more clash."""


@kernel
def bounding_spheres(positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(4, L): centre and radius of a sphere around each residue's atoms, with a margin for rounding."""
    spheres = np.zeros((4, len(mask)))
    for residue in range(len(mask)):
        count = mask[residue].sum()
        for slot in range(SLOTS):
            if mask[residue, slot]:
                for axis in range(3):
                    spheres[axis, residue] += positions[residue, slot, axis] / count
        for slot in range(SLOTS):
            if mask[residue, slot]:
                x, y, z = positions[residue, slot, 0], positions[residue, slot, 1], positions[residue, slot, 2]
                square = (
                    (x - spheres[0, residue]) ** 2 + (y - spheres[1, residue]) ** 2 + (z - spheres[2, residue]) ** 2
                )
                spheres[3, residue] = max(spheres[3, residue], np.sqrt(square) + 0.01)
    return spheres


@kernel
def mark_near(spheres: np.ndarray, x: float, y: float, z: float, reach: float, near: np.ndarray) -> None:
    for j in range(len(near)):
        square = (spheres[0, j] - x) ** 2 + (spheres[1, j] - y) ** 2 + (spheres[2, j] - z) ** 2
        near[j] = square <= (reach + spheres[3, j]) ** 2
