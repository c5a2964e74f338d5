"""The FoldScore components that look at atoms in contact: CAD, clashes and SphereGrinder.

Positions are (L, 14, 3) float32 in Å, and `mask` (L, 14) marks the reference's atoms.
"""

import numpy as np

from foldlab.base.kernels import LANES, kernel
from foldlab.structure.neighbours import CLASH_OVERLAP, bounding_spheres, mark_near
from foldlab.structure.residues import CA, RADII, SLOTS
from foldlab.structure.superposition import fitted_rmsd

CONTACT_DISTANCE = 5.0
SPHERE_RADIUS = 6.0


def contact_scores(
    model: np.ndarray, reference: np.ndarray, mask: np.ndarray, aatype: np.ndarray
) -> tuple[float, float, float]:
    """`cad_atom14`, `molprobity_clash_atom14` and `sg_atom14`."""
    made, true = _lanes(model, mask), _lanes(reference, mask)
    made_spheres, true_spheres = bounding_spheres(model, mask), bounding_spheres(reference, mask)
    radii = np.zeros((len(mask), LANES), np.float32)
    radii[:, :SLOTS] = RADII[aatype] * mask
    cad, clashes = _compare_contacts(made, true, made_spheres, true_spheres, radii)
    return cad, 1 / (1 + 10 * clashes / max(1, int(mask.sum()))), _sphere_grinder(model, reference, mask, true_spheres)


def _lanes(positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(L, 3, 16), one vector register to an axis, with absent atoms far away."""
    lanes = np.full((len(mask), 3, LANES), 1e9, np.float32)
    np.copyto(lanes[..., :SLOTS], positions.transpose(0, 2, 1), where=mask[:, None])
    return lanes


@kernel
def _touching(lanes: np.ndarray, radii: np.ndarray, i: int, j: int) -> tuple[int, int]:
    """The atom pairs of two residues that are in contact, and those that clash."""
    contacts = clashes = np.int32(0)
    for slot in range(SLOTS):
        if radii[i, slot] > 0:
            x, y, z = lanes[i, 0, slot], lanes[i, 1, slot], lanes[i, 2, slot]
            reach = radii[i, slot] - np.float32(CLASH_OVERLAP)
            for lane in range(LANES):
                square = (lanes[j, 0, lane] - x) ** 2 + (lanes[j, 1, lane] - y) ** 2 + (lanes[j, 2, lane] - z) ** 2
                contacts = np.int32(contacts + (square < np.float32(CONTACT_DISTANCE**2)))
                clashes = np.int32(clashes + (square < (reach + radii[j, lane]) ** 2))
    return int(contacts), int(clashes)


@kernel
def _compare_contacts(
    made: np.ndarray, true: np.ndarray, made_spheres: np.ndarray, true_spheres: np.ndarray, radii: np.ndarray
) -> tuple[float, int]:
    sizes = (radii > 0).sum(axis=1)
    near_made, near_true = np.empty(len(radii), np.bool_), np.empty(len(radii), np.bool_)
    difference, largest, clashes = 0.0, 0.0, 0
    for i in range(len(radii)):
        for spheres, near in ((made_spheres, near_made), (true_spheres, near_true)):
            mark_near(spheres, spheres[0, i], spheres[1, i], spheres[2, i], spheres[3, i] + CONTACT_DISTANCE, near[:i])
        for j in range(i):
            if (near_made[j] or near_true[j]) and sizes[i] * sizes[j] > 0:
                made_contacts, clashing = _touching(made, radii, i, j) if near_made[j] else (0, 0)
                true_contacts = _touching(true, radii, i, j)[0] if near_true[j] else 0
                difference += abs(made_contacts - true_contacts) / (sizes[i] * sizes[j])
                largest += max(made_contacts, true_contacts) / (sizes[i] * sizes[j])
                clashes += clashing if i - j > 1 else 0
    return 1 - difference / largest if largest > 0 else 1.0, clashes


@kernel
def _sphere_grinder(model: np.ndarray, reference: np.ndarray, mask: np.ndarray, spheres: np.ndarray) -> float:
    near, inside = np.empty(len(mask), np.bool_), np.empty((mask.size, 2), np.int64)
    passed = scored = 0
    for i in range(len(mask)):
        if not mask[i, CA]:
            continue
        x, y, z = reference[i, CA, 0], reference[i, CA, 1], reference[i, CA, 2]
        mark_near(spheres, float(x), float(y), float(z), SPHERE_RADIUS, near)
        count = 0
        for j in range(len(mask)):
            for slot in range(SLOTS if near[j] else 0):
                square = (
                    (reference[j, slot, 0] - x) ** 2
                    + (reference[j, slot, 1] - y) ** 2
                    + (reference[j, slot, 2] - z) ** 2
                )
                inside[count, 0], inside[count, 1] = j, slot
                count += mask[j, slot] & (square <= SPHERE_RADIUS**2)
        if count >= 3:
            points = np.empty((6, count))
            for atom in range(count):
                for axis in range(3):
                    points[axis, atom] = model[inside[atom, 0], inside[atom, 1], axis]
                    points[3 + axis, atom] = reference[inside[atom, 0], inside[atom, 1], axis]
            error = fitted_rmsd(points)
            passed, scored = passed + (error <= 2) + (error <= 4), scored + 2
    return passed / scored if scored else 1.0
