"""The terms of the descent. Each returns its energy, and adds its gradient to the last argument."""

import numpy as np

from foldlab.base.kernels import LANES, kernel
from foldlab.folding.quick.distograms import BINS, FIRST_ROOT, ROOT_STEP
from foldlab.structure.neighbours import CLASH_OVERLAP, bounding_spheres, mark_near
from foldlab.structure.residues import SLOTS

CLASH_MARGIN = 0.15
"""In Å. A soft wall lets atoms in a little, so it stands this far before a clash."""
_MAX_REACH = 3.4


@kernel
def distance_energy(points: np.ndarray, slots: np.ndarray, tables: np.ndarray, gradient: np.ndarray) -> float:
    """For each residue's atom of (L,) slots, and the P pairs of `np.triu_indices(L, 2)`.

    Each pair's energy is a quadratic spline through its column of (BINS, P) tables, straight beyond their ends.
    """
    count, first, total = len(slots), 0, 0.0
    own, forces = np.empty((3, count), np.float32), np.zeros((3, count), np.float32)
    for i in range(count):
        for axis in range(3):
            own[axis, i] = points[i, slots[i], axis]
    places, scales = np.empty(count, np.float32), np.empty(count, np.float32)
    # In three passes over a row of pairs, so that the first and the last vectorise.
    for i in range(count - 2):
        xs, ys, zs, later = own[0, i + 2 :], own[1, i + 2 :], own[2, i + 2 :], count - i - 2
        x, y, z = own[0, i], own[1, i], own[2, i]
        for j in range(later):
            distance = np.sqrt((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2 + np.float32(1e-4))
            root = np.sqrt(distance)
            places[j] = (root - np.float32(FIRST_ROOT)) * np.float32(1 / ROOT_STEP)
            scales[j] = np.float32(0.5 / ROOT_STEP) / (root * distance)
        total += _splines(tables, first, places[:later], scales)
        first += later
        for axis in range(3):
            others, pushes, centre, pull = own[axis, i + 2 :], forces[axis, i + 2 :], own[axis, i], np.float32(0)
            for j in range(later):
                push = scales[j] * (others[j] - centre)
                pushes[j], pull = pushes[j] + push, pull + push
            forces[axis, i] -= pull
    for i in range(count):
        for axis in range(3):
            gradient[i, slots[i], axis] += forces[axis, i]
    return total


@kernel
def _splines(tables: np.ndarray, first: int, places: np.ndarray, scales: np.ndarray) -> float:
    """The sum of the splines from the `first` on, at their places. Each scale is multiplied by its slope."""
    half, one, total = np.float32(0.5), np.float32(1), 0.0
    for j in range(len(places)):
        inside, pair = min(max(places[j], half), np.float32(BINS - 1.501)), np.uint64(first + j)
        knot = np.uint32(inside - half)
        share, middle = inside - half - np.float32(knot), tables[knot + 1, pair]
        before, after = middle - tables[knot, pair], tables[knot + 2, pair] - middle
        slope = before + share * (after - before)
        total += middle + half * (after * share * share - before * (one - share) ** 2) + slope * (places[j] - inside)
        scales[j] *= slope
    return total


@kernel
def clash_energy(points: np.ndarray, radii: np.ndarray, weight: float, gradient: np.ndarray) -> float:
    """Squared overlaps between residues that are not adjacent. Atoms whose (L, 14) radius is 0 do not count."""
    spheres, near, total = bounding_spheres(points, radii > 0), np.empty(len(points), np.bool_), 0.0
    lanes = np.full((len(points), 4, LANES), 1e6, np.float32)
    for i in range(len(points)):
        for slot in range(SLOTS):
            lanes[i, 3, slot] = radii[i, slot] + (CLASH_MARGIN - CLASH_OVERLAP) / 2
            for axis in range(3 if radii[i, slot] else 0):
                lanes[i, axis, slot] = points[i, slot, axis]
    lanes[:, 3, SLOTS:] = 0
    for i in range(2, len(points)):
        mark_near(spheres, spheres[0, i], spheres[1, i], spheres[2, i], spheres[3, i] + _MAX_REACH, near[: i - 1])
        for j in range(i - 1):
            if near[j]:
                total += _push_apart(lanes, radii, spheres, i, j, weight, gradient)
    return weight * total


@kernel
def _push_apart(
    lanes: np.ndarray, radii: np.ndarray, spheres: np.ndarray, i: int, j: int, weight: float, gradient: np.ndarray
) -> float:
    total, reach = 0.0, (spheres[3, j] + _MAX_REACH) ** 2
    for slot in range(SLOTS):
        x, y, z, radius = lanes[i, 0, slot], lanes[i, 1, slot], lanes[i, 2, slot], lanes[i, 3, slot]
        if (spheres[0, j] - x) ** 2 + (spheres[1, j] - y) ** 2 + (spheres[2, j] - z) ** 2 > reach:
            continue
        count = np.int32(0)
        for lane in range(LANES):
            square = (lanes[j, 0, lane] - x) ** 2 + (lanes[j, 1, lane] - y) ** 2 + (lanes[j, 2, lane] - z) ** 2
            count = np.int32(count + (square < (radius + lanes[j, 3, lane]) ** 2))
        for lane in range(SLOTS if count else 0):
            offset = x - lanes[j, 0, lane], y - lanes[j, 1, lane], z - lanes[j, 2, lane]
            square, limit = offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2, radius + lanes[j, 3, lane]
            if square < limit**2:
                distance = np.sqrt(square + 1e-6)
                total += (limit - distance) ** 2
                for axis in range(3):
                    push = 2 * weight * (limit - distance) / distance * offset[axis]
                    gradient[i, slot, axis] -= push
                    gradient[j, lane, axis] += push
    return total


@kernel
def mixture_energy(angles: np.ndarray, log_scales: np.ndarray, vectors: np.ndarray, gradient: np.ndarray) -> float:
    """Minus the log density of (L, A) angles under (L, K) and (L, K, A, 2) parameters of a `Mixture`."""
    logits, total = np.empty(log_scales.shape[1]), 0.0
    slopes = np.empty(vectors.shape[1:3])
    for i in range(len(angles)):
        logits[:] = log_scales[i]
        for angle in range(angles.shape[1]):
            sine, cosine = np.sin(angles[i, angle]), np.cos(angles[i, angle])
            for k in range(len(logits)):
                logits[k] += vectors[i, k, angle, 0] * sine + vectors[i, k, angle, 1] * cosine
                slopes[k, angle] = vectors[i, k, angle, 0] * cosine - vectors[i, k, angle, 1] * sine
        largest, norm = logits.max(), 0.0
        for k in range(len(logits)):
            logits[k] = np.exp(logits[k] - largest)
            norm += logits[k]
        total -= largest + np.log(norm)
        for k in range(len(logits)):
            for angle in range(angles.shape[1]):
                gradient[i, angle] -= logits[k] / norm * slopes[k, angle]
    return total
