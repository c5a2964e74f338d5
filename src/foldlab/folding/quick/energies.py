"""The terms of the descent. Each returns its energy, and adds its gradient to the last argument."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.base.vectors import LANES
from foldlab.folding.quick.distograms import BINS, FIRST_ROOT, ROOT_STEP
from foldlab.scoring.contacts import CLASH_OVERLAP, bounding_spheres, mark_near
from foldlab.structure.residues import SLOTS

CLASH_MARGIN = 0.15
"""In Å. A soft wall lets atoms in a little, so it stands this far before a clash."""
_MAX_REACH = 3.4


@kernel
def distance_energy(points: np.ndarray, pairs: np.ndarray, tables: np.ndarray, gradient: np.ndarray) -> float:
    """For (P, 2) indices of atoms, quadratic splines through (P, BINS) energies, straight beyond their ends."""
    flat, out, total = points.reshape(-1, 3), gradient.reshape(-1, 3), 0.0
    half, one = np.float32(0.5), np.float32(1)
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        x, y, z = flat[i, 0] - flat[j, 0], flat[i, 1] - flat[j, 1], flat[i, 2] - flat[j, 2]
        distance = np.sqrt(x * x + y * y + z * z + np.float32(1e-4))
        root = np.sqrt(distance)
        place = (root - np.float32(FIRST_ROOT)) * np.float32(1 / ROOT_STEP)
        inside = min(max(place, half), np.float32(BINS - 1.501))
        knot = np.uint32(inside - half)
        share, middle = inside - half - np.float32(knot), tables[pair, knot + 1]
        before, after = middle - tables[pair, knot], tables[pair, knot + 2] - middle
        slope = before + share * (after - before)
        total += middle + half * (after * share * share - before * (one - share) ** 2) + slope * (place - inside)
        scale = slope * np.float32(0.5 / ROOT_STEP) / (root * distance)
        out[i, 0], out[i, 1], out[i, 2] = out[i, 0] + scale * x, out[i, 1] + scale * y, out[i, 2] + scale * z
        out[j, 0], out[j, 1], out[j, 2] = out[j, 0] - scale * x, out[j, 1] - scale * y, out[j, 2] - scale * z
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
