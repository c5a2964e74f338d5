"""A segment's atoms as units and frames, and where it starts."""

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.residues import CA, C, N, O
from foldlab.structure.superposition import best_quaternion

N_CA_BOND, C_O_BOND = 1.458, 1.231
_FIRST_PHI = np.radians(-90.0)
_START_GRID = 16.0
"""Steps to an Å, and about as many to a radian."""

Vector = tuple[float, float, float]
Segment = tuple[np.ndarray, np.ndarray]
"""A start frame, and (n, 12) units."""


@kernel
def _point(array: np.ndarray, at: int) -> Vector:
    return array[at], array[at + 1], array[at + 2]


@kernel
def _plus(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _direction(a: Vector) -> Vector:
    return _plus((0.0, 0.0, 0.0), 1 / np.sqrt(_dot(a, a) + 1e-24), a)


@kernel
def set_frame(frame: np.ndarray, origin: Vector, along: Vector, towards: Vector) -> None:
    """Atoms that coincide or lie in a line still give a proper frame."""
    x = _direction(along) if _dot(along, along) > 1e-12 else (1.0, 0.0, 0.0)
    y = _plus(towards, -_dot(towards, x), x)
    if _dot(y, y) < 1e-12:
        y = (-x[1], x[0], 0.0) if abs(x[2]) < 0.9 else (0.0, -x[2], x[1])
    y = _direction(y)
    z = x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]
    for axis in range(3):
        frame[axis], frame[3 + axis], frame[6 + axis], frame[9 + axis] = x[axis], y[axis], z[axis], origin[axis]


@kernel
def to_local(frame: np.ndarray, values: np.ndarray, out: np.ndarray, start: int, stop: int, are_points: bool) -> None:
    """Points or directions, three numbers each."""
    for at in range(start, stop, 3):
        offset = _plus(_point(values, at), -1.0 if are_points else 0.0, _point(frame, 9))
        out[at], out[at + 1], out[at + 2] = (
            _dot(offset, _point(frame, 0)),
            _dot(offset, _point(frame, 3)),
            _dot(offset, _point(frame, 6)),
        )


@kernel
def to_global(frame: np.ndarray, values: np.ndarray, out: np.ndarray, start: int, stop: int, are_points: bool) -> None:
    for at in range(start, stop, 3):
        x, y, z = _point(values, at)
        for axis in range(3):
            out[at + axis] = (
                x * frame[axis] + y * frame[3 + axis] + z * frame[6 + axis] + (frame[9 + axis] if are_points else 0.0)
            )


@kernel
def compose(frame: np.ndarray, step: np.ndarray, out: np.ndarray) -> None:
    to_global(frame, step, out, 0, 9, False)
    to_global(frame, step, out, 9, 12, True)


@kernel
def unit_frames(units: np.ndarray) -> np.ndarray:
    """(n, 12) from (n, 12)."""
    frames = np.empty_like(units)
    for index, unit in enumerate(units):
        nitrogen, alpha = _point(unit, 6), _point(unit, 9)
        set_frame(frames[index], alpha, _plus(alpha, -1.0, nitrogen), _plus(_point(unit, 0), -1.0, nitrogen))
    return frames


@kernel
def _units(atoms: np.ndarray, has_oxygen: np.ndarray) -> np.ndarray:
    units = np.empty((len(atoms), 12))
    for index in range(len(atoms)):
        alpha, carbon, after = _point(atoms[index, CA], 0), _point(atoms[index, C], 0), min(index + 1, len(atoms) - 1)
        # A missing oxygen is put in the plane of its peptide bond; at a segment's end, of its own N, CA and C.
        other = (
            _plus(carbon, -1.0, _point(atoms[after, N], 0))
            if after > index
            else _plus(_point(atoms[index, N], 0), -1.0, alpha)
        )
        outwards = _direction(_plus(_direction(_plus(carbon, -1.0, alpha)), 1.0, _direction(other)))
        oxygen = _point(atoms[index, O], 0) if has_oxygen[index] else _plus(carbon, C_O_BOND, outwards)
        for axis in range(3):
            units[index, axis], units[index, 3 + axis] = carbon[axis], oxygen[axis]
            units[index, 6 + axis], units[index, 9 + axis] = atoms[after, N, axis], atoms[after, CA, axis]
        if after == index:
            _complete_last(units[index], alpha, carbon, oxygen)
    return units


@kernel
def _complete_last(unit: np.ndarray, alpha: Vector, carbon: Vector, oxygen: Vector) -> None:
    """The N and CA that a trans peptide bond would lead to, so that the last residue is coded like any other."""
    frame = np.empty(12)
    set_frame(frame, carbon, _plus(carbon, -1.0, alpha), _plus(oxygen, -1.0, carbon))
    to_global(
        frame, np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.587, -1.192, 0.0, 2.038, -1.332, 0.0]), unit, 6, 12, True
    )


def to_units(atoms: np.ndarray) -> np.ndarray:
    """(n, 12) from a segment's (n, 4, 3)."""
    has_oxygen = ~np.isnan(atoms[:, O, 0])
    return _units(atoms if has_oxygen.all() else np.nan_to_num(atoms), has_oxygen)


def to_atoms(start: np.ndarray, units: np.ndarray) -> np.ndarray:
    atoms = np.empty((len(units) * 4, 3))
    atoms[N], atoms[CA], atoms[C:] = start[9:] - N_CA_BOND * start[:3], start[9:], units.reshape(-1, 3)[:-2]
    return atoms.reshape(-1, 4, 3)


@kernel
def true_steps(start: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(n, 12) each unit in the true frame before it."""
    frames, steps = unit_frames(units), np.empty_like(units)
    for index in range(len(units)):
        to_local(frames[index - 1] if index else start, units[index], steps[index], 0, 12, True)
    return steps


@kernel
def start_frame(atoms: np.ndarray) -> np.ndarray:
    """The frame before the first unit, turned as if the first φ were a common one.

    Rounding in three atoms would swing the far end of the chain, and the search would then find other tokens for the
    same structure in another pose. So the frame is snapped to a grid whose axes come from the whole segment.
    """
    whole, frame, local = np.empty(12), np.empty(12), np.empty(12)
    centre = linear = quadratic = (0.0, 0.0, 0.0)
    first, count = _point(atoms[0, CA], 0), 3 * len(atoms)
    for index in range(count):
        offset, place = _plus(_point(atoms[index // 3, index % 3], 0), -1.0, first), index - (count - 1) / 2
        centre, linear = _plus(centre, 1 / count, offset), _plus(linear, place, offset)
        quadratic = _plus(quadratic, place**2 - (count**2 - 1) / 12, offset)
    set_frame(whole, _plus(first, 1.0, centre), linear, quadratic)

    along = _plus(first, -1.0, _point(atoms[0, N], 0))
    set_frame(frame, first, along, _plus(_point(atoms[0, C], 0), -1.0, first))
    towards = _plus(_plus((0.0, 0.0, 0.0), np.cos(_FIRST_PHI), _point(frame, 3)), -np.sin(_FIRST_PHI), _point(frame, 6))
    set_frame(frame, first, along, towards)
    to_local(whole, frame, local, 0, 9, False)
    to_local(whole, frame, local, 9, 12, True)
    for at in range(12):
        local[at] = np.rint(local[at] * _START_GRID) / _START_GRID
    set_frame(local, _point(local, 9), _point(local, 0), _point(local, 3))
    compose(whole, local, frame)
    return frame


@kernel
def to_placement(frame: np.ndarray) -> np.ndarray:
    """(6,) a rotation vector and the origin."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = (
        frame[0],
        frame[1],
        frame[2],
        frame[3],
        frame[4],
        frame[5],
        frame[6],
        frame[7],
        frame[8],
    )
    w, x, y, z = best_quaternion(xx, xy, xz, yx, yy, yz, zx, zy, zz)
    sine = np.sqrt(x * x + y * y + z * z) + 1e-30
    scale = 2 * np.arctan2(sine, abs(w)) / sine * (1 if w >= 0 else -1)
    return np.array([x * scale, y * scale, z * scale, frame[9], frame[10], frame[11]])


@kernel
def from_placement(placement: np.ndarray) -> np.ndarray:
    """By Rodrigues' formula."""
    vector = np.float64(placement[0]), np.float64(placement[1]), np.float64(placement[2])
    angle, (x, y, z), frame = np.sqrt(_dot(vector, vector)), _direction(vector), np.empty(12)
    sine, cosine = np.sin(angle), np.cos(angle)
    along = _plus((cosine, sine * z, -sine * y), (1 - cosine) * x, (x, y, z))
    towards = _plus((-sine * z, cosine, sine * x), (1 - cosine) * y, (x, y, z))
    set_frame(frame, (np.float64(placement[3]), np.float64(placement[4]), np.float64(placement[5])), along, towards)
    return frame
