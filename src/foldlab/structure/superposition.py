"""Least-squares superposition by a proper rotation (Kabsch's problem, solved with Horn's quaternion).

Kernels take `points` as (6, n) float64: rows x, y, z of the moving set, then of the fixed set.
"""

import numpy as np

from foldlab.base.kernels import kernel

Motion = tuple[float, ...]
"""A rotation's nine entries by rows, then the shift."""


def superpose(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (3, 3) rotation and (3,) shift that put `moving @ rotation.T + shift` closest to `fixed`, both (n, 3)."""
    motion = np.array(fit(stack_points(moving, fixed), np.ones(len(moving))))
    return motion[:9].reshape(3, 3), motion[9:]


def rmsd(moving: np.ndarray, fixed: np.ndarray) -> float:
    """In Å, after superposition, over all points."""
    return float(fitted_rmsd(stack_points(moving, fixed)))


def stack_points(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.hstack([moving, fixed]).T, np.float64)


@kernel
def fitted_rmsd(points: np.ndarray) -> float:
    squares = np.ones(points.shape[1])
    squared_distances(points, fit(points, squares), squares)
    return np.sqrt(squares.sum() / len(squares))


@kernel
def squared_distances(points: np.ndarray, motion: Motion, out: np.ndarray) -> None:
    xx, xy, xz, yx, yy, yz, zx, zy, zz, shift_x, shift_y, shift_z = motion
    for i in range(points.shape[1]):
        x, y, z = points[0, i], points[1, i], points[2, i]
        dx = xx * x + xy * y + xz * z + shift_x - points[3, i]
        dy = yx * x + yy * y + yz * z + shift_y - points[4, i]
        dz = zx * x + zy * y + zz * z + shift_z - points[5, i]
        out[i] = dx * dx + dy * dy + dz * dz


@kernel
def fit(points: np.ndarray, weights: np.ndarray) -> Motion:
    """The best motion for points with (n,) weights."""
    total = x = y = z = u = v = w = xu = xv = xw = yu = yv = yw = zu = zv = zw = 0.0
    for i in range(points.shape[1]):
        weight = weights[i]
        px, py, pz = weight * points[0, i], weight * points[1, i], weight * points[2, i]
        qu, qv, qw = points[3, i], points[4, i], points[5, i]
        total, x, y, z = total + weight, x + px, y + py, z + pz
        u, v, w = u + weight * qu, v + weight * qv, w + weight * qw
        xu, xv, xw = xu + px * qu, xv + px * qv, xw + px * qw
        yu, yv, yw = yu + py * qu, yv + py * qv, yw + py * qw
        zu, zv, zw = zu + pz * qu, zv + pz * qv, zw + pz * qw
    x, y, z = x / total, y / total, z / total
    xx, xy, xz, yx, yy, yz, zx, zy, zz = _rotation(
        best_quaternion(
            xu - x * u, xv - x * v, xw - x * w, yu - y * u, yv - y * v, yw - y * w, zu - z * u, zv - z * v, zw - z * w
        )
    )
    shift_x = u / total - (xx * x + xy * y + xz * z)
    shift_y = v / total - (yx * x + yy * y + yz * z)
    shift_z = w / total - (zx * x + zy * y + zz * z)
    return xx, xy, xz, yx, yy, yz, zx, zy, zz, shift_x, shift_y, shift_z


@kernel
def best_rotations(covariances: np.ndarray) -> np.ndarray:
    """(n, 9) rotations by rows, for (n, 9) sums of centred moving × fixed points."""
    found = np.empty_like(covariances)
    for index, (xu, xv, xw, yu, yv, yw, zu, zv, zw) in enumerate(covariances):
        for at, entry in enumerate(_rotation(best_quaternion(xu, xv, xw, yu, yv, yw, zu, zv, zw))):
            found[index, at] = entry
    return found


@kernel
def _rotation(quaternion: tuple[float, float, float, float]) -> tuple[float, ...]:
    a, b, c, d = quaternion
    twice = 2.0 / (a * a + b * b + c * c + d * d)
    xx, xy, xz = 1 - twice * (c * c + d * d), twice * (b * c - a * d), twice * (b * d + a * c)
    yx, yy, yz = twice * (b * c + a * d), 1 - twice * (b * b + d * d), twice * (c * d - a * b)
    zx, zy, zz = twice * (b * d - a * c), twice * (c * d + a * b), 1 - twice * (b * b + c * c)
    return xx, xy, xz, yx, yy, yz, zx, zy, zz


@kernel
def best_quaternion(
    xu: float, xv: float, xw: float, yu: float, yv: float, yw: float, zu: float, zv: float, zw: float
) -> tuple[float, float, float, float]:
    """The top eigenvector, unnormalised, of Horn's 4 × 4 matrix for a covariance.

    The matrix is shifted to be positive and then squared until it has rank one. Unlike the characteristic
    polynomial, that needs no special case for collinear, mirrored or collapsed points.
    """
    shift = np.sqrt(3.0 * (xu * xu + xv * xv + xw * xw + yu * yu + yv * yv + yw * yw + zu * zu + zv * zv + zw * zw))
    shift += 1e-12
    aa, bb, cc, dd = shift + xu + yv + zw, shift + xu - yv - zw, shift - xu + yv - zw, shift - xu - yv + zw
    ab, ac, ad, bc, bd, cd = yw - zv, zu - xw, xv - yu, xv + yu, zu + xw, yw + zv
    for _ in range(48):
        scale = 1.0 / (aa + bb + cc + dd) ** 2
        aa, bb, cc, dd, ab, ac, ad, bc, bd, cd = (
            scale * (aa * aa + ab * ab + ac * ac + ad * ad),
            scale * (ab * ab + bb * bb + bc * bc + bd * bd),
            scale * (ac * ac + bc * bc + cc * cc + cd * cd),
            scale * (ad * ad + bd * bd + cd * cd + dd * dd),
            scale * (aa * ab + ab * bb + ac * bc + ad * bd),
            scale * (aa * ac + ab * bc + ac * cc + ad * cd),
            scale * (aa * ad + ab * bd + ac * cd + ad * dd),
            scale * (ab * ac + bb * bc + bc * cc + bd * cd),
            scale * (ab * ad + bb * bd + bc * cd + bd * dd),
            scale * (ac * ad + bc * bd + cc * cd + cd * dd),
        )
        if aa + bb + cc + dd > 1.0 - 1e-6:
            break
    largest = max(aa, bb, cc, dd)
    if aa == largest:
        return aa, ab, ac, ad
    if bb == largest:
        return ab, bb, bc, bd
    return (ac, bc, cc, cd) if cc == largest else (ad, bd, cd, dd)
