"""The last step of decoding: ideal bonds and no clashes, by moving pairs of atoms as little as will do."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import CA, C, N, O
from foldlab.tokenizers.backbone import ATOMS

NEXT_N, NEXT_CA = ATOMS + N, ATOMS + CA
_DISTANCES = np.array(
    [
        # Two atoms, their distance in Å at a trans and at a cis peptide bond, and how far it may stray.
        (CA, NEXT_CA, 3.80, 2.92, 0.03),
        (O, NEXT_CA, 2.77, 3.58, 0.05),
        (N, C, 2.46, 2.46, 0.06),
        (CA, O, 2.40, 2.39, 0.02),
        (CA, NEXT_N, 2.43, 2.46, 0.02),
        (O, NEXT_N, 2.25, 2.23, 0.02),
        (C, NEXT_CA, 2.43, 2.49, 0.02),
        (N, CA, 1.458, 1.458, 0.005),
        (CA, C, 1.525, 1.525, 0.005),
        (C, O, 1.231, 1.231, 0.005),
        (C, NEXT_N, 1.329, 1.335, 0.005),
    ]
)
_RADII = np.array([1.42, 1.8, 1.6, 1.33])
"""In Å, of N, CA, C and O. Real atoms that are two or more residues apart seldom come nearer than their sum."""
ROUNDS, SWEEPS, _MARGIN, _MOST_LOOKED_AT = 3, 12, 0.4, 12
_REACH = 2 * _RADII.max() + _MARGIN


def relax(atoms: np.ndarray, segment_lengths: list[int]) -> np.ndarray:
    """(L, 4, 3) from the same."""
    points, residues = atoms.reshape(-1, 3).copy(), np.arange(len(atoms))
    segments = np.repeat(np.arange(len(segment_lengths)), segment_lengths)
    bonded, bonded_limits = _bonded_pairs(atoms, np.diff(segments, append=-1) == 0)
    # Neighbours across a break may clash, and so count as far apart.
    places, radii = (residues + 2 * segments).repeat(ATOMS), np.tile(_RADII, len(atoms))
    near, moved = np.zeros((0, 2), np.int64), np.arange(len(points))
    for _ in range(ROUNDS):
        near, before = np.concatenate([near, _near_pairs(points, places, moved)]), points.copy()
        limits = np.stack([radii[near].sum(1), np.full(len(near), 1e9)], 1)
        _project(points, np.concatenate([near, bonded]), np.concatenate([limits, bonded_limits]), SWEEPS)
        if not len(moved := np.flatnonzero(np.linalg.norm(points - before, axis=1) > _MARGIN)):
            break
    _project(points, bonded, bonded_limits, SWEEPS)
    return points.reshape(atoms.shape)


def _bonded_pairs(atoms: np.ndarray, is_bonded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, 2) atoms, and (pairs, 2) their least and greatest distances."""
    spans = np.linalg.norm(atoms[:, [CA, O]] - np.roll(atoms[:, CA, None], -1, 0), axis=-1)
    ideal = np.where((is_bonded & (spans[:, 0] < spans[:, 1]))[:, None], _DISTANCES[:, 3], _DISTANCES[:, 2])
    pairs = _DISTANCES[:, :2].astype(np.int64) + ATOMS * np.arange(len(atoms))[:, None, None]
    present = is_bonded[:, None] | (_DISTANCES[:, 1] < ATOMS)
    return pairs[present], (ideal[..., None] + _DISTANCES[:, 4:] * [-1, 1])[present]


@kernel
def _near_pairs(points: np.ndarray, places: np.ndarray, asking: np.ndarray) -> np.ndarray:
    """(pairs, 2) each asking atom with those in reach that are not its neighbours in the chain, by a hashed grid."""
    cells, slots = np.floor(points / _REACH).astype(np.int64), 8 * len(points) + 1
    first, following = np.full(slots, -1), np.empty(len(points), np.int64)
    for i in range(len(points)):
        slot = (cells[i, 0] * 73856093 + cells[i, 1] * 19349663 + cells[i, 2] * 83492791) % slots
        first[slot], following[i] = i, first[slot]
    pairs = []
    for i in asking:
        for around in range(27):
            x, y, z = cells[i, 0] + around % 3 - 1, cells[i, 1] + around // 3 % 3 - 1, cells[i, 2] + around // 9 - 1
            j = first[(x * 73856093 + y * 19349663 + z * 83492791) % slots]
            # A fixed number in each cell, so that tokens which pile all atoms up still take linear time.
            for _ in range(_MOST_LOOKED_AT):
                if j < 0:
                    break
                u, v, w = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
                is_repeated = j < i and len(asking) == len(points)
                if abs(places[j] - places[i]) > 1 and not is_repeated and u * u + v * v + w * w < _REACH**2:
                    pairs.append(i)
                    pairs.append(j)
                j = following[j]
    return np.array(pairs).reshape(-1, 2)


@kernel
def _project(points: np.ndarray, pairs: np.ndarray, limits: np.ndarray, sweeps: int) -> None:
    for _ in range(sweeps):
        for at in range(len(pairs)):
            i, j = pairs[at, 0], pairs[at, 1]
            x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            distance = np.sqrt(x * x + y * y + z * z) + 1e-9
            share = (min(max(distance, limits[at, 0]), limits[at, 1]) / distance - 1) / 2
            for axis, offset in enumerate((x, y, z)):
                points[i, axis] -= share * offset
                points[j, axis] += share * offset
