"""A chain as a tree of bonds that turn. It moves the atoms of any one conformation, so it needs no geometry tables."""

from typing import NamedTuple, Self

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.geometry.measuring import ATOM_GROUP, TORSIONS, TURN_ATOMS
from foldlab.structure.residues import ATOM_EXISTS, CA, CHI_COUNT, C, N

_PARENTS = np.array([2 - TORSIONS, 0, 1, 1, 3, 4, 5])
"""ω hangs from the ψ before, and χ1 from φ."""


class TorsionTree(NamedTuple):
    atoms: np.ndarray
    """(L, 14, 3) before any turn."""
    sizes: np.ndarray
    """(L,) how many atoms each residue has."""
    owners: np.ndarray
    """(L, 14) the last torsion that moves each atom."""
    torsions: np.ndarray
    """Those of the 7 L that exist, each after its parent."""
    parents: np.ndarray
    """(7 L,), where -1 is the fixed root."""
    origins: np.ndarray
    directions: np.ndarray
    """(7 L, 3) each torsion's axis before any turn."""

    @classmethod
    def of(cls, atoms: np.ndarray, aatype: np.ndarray) -> Self:
        atoms, residues = atoms.astype(np.float64), np.arange(len(atoms))[:, None]
        bonds = [
            np.stack([np.roll(atoms[:, C], 1, 0), atoms[:, N]], 1)[:, None],
            atoms[:, None, [N, CA]],
            atoms[residues[..., None], TURN_ATOMS[aatype][..., 1:3]],
        ]
        starts, ends = np.concatenate(bonds, 1).reshape(-1, 2, 3).swapaxes(0, 1)
        directions = (ends - starts) / np.maximum(np.linalg.norm(ends - starts, axis=-1, keepdims=True), 1e-6)
        return cls(
            atoms,
            ATOM_EXISTS[aatype].sum(1),
            TORSIONS * residues + 1 + ATOM_GROUP[aatype],
            np.flatnonzero(np.arange(TORSIONS) < 3 + CHI_COUNT[aatype, None]),
            np.maximum(TORSIONS * residues + _PARENTS, -1).ravel(),
            ends.copy(),
            directions,
        )


@kernel
def _moved(motion: np.ndarray, point: np.ndarray, shift: float) -> tuple[float, float, float]:
    x, y, z = point[0], point[1], point[2]
    return (
        motion[0, 0] * x + motion[0, 1] * y + motion[0, 2] * z + motion[0, 3] * shift,
        motion[1, 0] * x + motion[1, 1] * y + motion[1, 2] * z + motion[1, 3] * shift,
        motion[2, 0] * x + motion[2, 1] * y + motion[2, 2] * z + motion[2, 3] * shift,
    )


@kernel
def turn(tree: TorsionTree, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (L, 14, 3) float32 atoms after (7 L,) changes of the torsions in radians, and each torsion's motion."""
    atoms, sizes, owners, torsions, parents, origins, directions = tree
    motions, points = np.empty((len(changes) + 1, 3, 4)), np.zeros(atoms.shape, np.float32)
    motions[-1] = np.eye(3, 4)
    for own in torsions:
        sine, cosine, parent = np.sin(changes[own]), np.cos(changes[own]), parents[own]
        u, v, w = directions[own, 0], directions[own, 1], directions[own, 2]
        for row in range(3):
            # Rodrigues' formula on a row of the parent's rotation, and the shift that keeps the axis in place.
            a, b, c = motions[parent, row, 0], motions[parent, row, 1], motions[parent, row, 2]
            along = (a * u + b * v + c * w) * (1 - cosine)
            x = a * cosine + (b * w - c * v) * sine + u * along
            y = b * cosine + (c * u - a * w) * sine + v * along
            z = c * cosine + (a * v - b * u) * sine + w * along
            shift = (a - x) * origins[own, 0] + (b - y) * origins[own, 1] + (c - z) * origins[own, 2]
            motions[own, row, 0], motions[own, row, 1], motions[own, row, 2] = x, y, z
            motions[own, row, 3] = motions[parent, row, 3] + shift
    for i in range(len(atoms)):
        for slot in range(sizes[i]):
            points[i, slot, 0], points[i, slot, 1], points[i, slot, 2] = _moved(
                motions[owners[i, slot]], atoms[i, slot], 1.0
            )
    return points, motions


@kernel
def torsion_gradient(tree: TorsionTree, points: np.ndarray, motions: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """(7 L,) from the (L, 14, 3) gradient of the atoms: the torque about each axis of all that it carries."""
    _, sizes, owners, torsions, parents, origins, directions = tree
    sums, result = np.zeros((len(motions), 6)), np.zeros(len(parents))
    for i in range(len(points)):
        for slot in range(sizes[i]):
            own = owners[i, slot]
            for x in range(3):
                y, z = (x + 1) % 3, (x + 2) % 3
                sums[own, x] += gradient[i, slot, x]
                sums[own, 3 + x] += (
                    np.float64(points[i, slot, y]) * gradient[i, slot, z]
                    - np.float64(points[i, slot, z]) * gradient[i, slot, y]
                )
    for own in torsions[::-1]:
        origin, direction = _moved(motions[own], origins[own], 1.0), _moved(motions[own], directions[own], 0.0)
        for x in range(3):
            y, z = (x + 1) % 3, (x + 2) % 3
            result[own] += direction[x] * (sums[own, 3 + x] - origin[y] * sums[own, z] + origin[z] * sums[own, y])
        for column in range(6):
            sums[parents[own], column] += sums[own, column]
    return result


@kernel
def solve_inertia(
    tree: TorsionTree, points: np.ndarray, motions: np.ndarray, torques: np.ndarray, stiffness: np.ndarray, mass: float
) -> np.ndarray:
    """The (7 L,) turns x of (M + stiffness) x = torques, where xᵀMx is `mass` times the atoms' squared moves.

    A plain step on one torsion swings half the chain; this one lets its neighbours make up for it. Featherstone's
    articulated-body algorithm solves it in linear time. The chain as a whole floats freely.
    """
    _, sizes, owners, torsions, parents, origins, directions = tree
    inertias, forces = _inertias(points, sizes, owners, len(motions), mass), np.zeros((len(motions), 6))
    axes, responses, turns = np.empty((len(parents), 6)), np.zeros((len(parents), 6)), np.zeros(len(parents))
    for own in torsions[::-1]:
        origin, direction = _moved(motions[own], origins[own], 1.0), _moved(motions[own], directions[own], 0.0)
        for x in range(3):
            y, z = (x + 1) % 3, (x + 2) % 3
            axes[own, x], axes[own, 3 + x] = direction[x], origin[y] * direction[z] - origin[z] * direction[y]
        resistance, drive, parent = stiffness[own], torques[own], parents[own]
        for row in range(6):
            for column in range(6):
                responses[own, row] += inertias[own, row, column] * axes[own, column]
            resistance += axes[own, row] * responses[own, row]
            drive -= axes[own, row] * forces[own, row]
        turns[own] = drive / resistance
        for row in range(6):
            share = responses[own, row] / resistance
            forces[parent, row] += forces[own, row] + share * drive
            for column in range(6):
                inertias[parent, row, column] += inertias[own, row, column] - share * responses[own, column]
        for row in range(6):
            responses[own, row] /= resistance
    moves = np.empty_like(forces)
    moves[-1] = -np.linalg.solve(inertias[-1] + 1e-6 * np.eye(6), forces[-1])
    for own in torsions:
        for row in range(6):
            turns[own] -= responses[own, row] * moves[parents[own], row]
        for row in range(6):
            moves[own, row] = moves[parents[own], row] + axes[own, row] * turns[own]
    return turns


@kernel
def _inertias(points: np.ndarray, sizes: np.ndarray, owners: np.ndarray, count: int, mass: float) -> np.ndarray:
    """(count, 6, 6) of each torsion's own atoms about the origin, for a turn and then a shift."""
    inertias = np.zeros((count, 6, 6))
    for i in range(len(points)):
        for slot in range(sizes[i]):
            own = owners[i, slot]
            for x in range(3):
                y, z = (x + 1) % 3, (x + 2) % 3
                a, b, c = np.float64(points[i, slot, x]), np.float64(points[i, slot, y]), np.float64(points[i, slot, z])
                inertias[own, x, x] += mass * (b * b + c * c)
                inertias[own, 3 + x, 3 + x] += mass
                for row, column, value in ((x, y, -a * b), (x, 3 + y, -c), (y, 3 + x, c)):
                    inertias[own, row, column] += mass * value
                    inertias[own, column, row] += mass * value
    return inertias
