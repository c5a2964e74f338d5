"""A backbone from anchored tokens by least squares, in time linear in its length. Nothing here is a network.

The unknowns are the frames of `steps`, as (3, 4) matrices: one before each segment, and one after each residue. So a
residue's step leads from the frame on its own CA to the next, and its anchor pulls on a point between those two frames.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from foldlab.base.kernels import kernel
from foldlab.structure.superposition import best_rotations
from foldlab.tokenizers.foldtoken.anchored.anchors import SMALLEST_SCALE, anchor_axes, on_grid
from foldlab.tokenizers.foldtoken.anchored.tridiagonal import assemble, solve_chain, to_frames, to_pairs

UNKNOWN_STEP = 1
"""The root of the step tree, which stands for any step."""
OUTLIER_SIGMAS, OUTLIER_ROUNDS, NEWTON_ROUNDS, SCALE_ROUNDS = 3.7, 4, 3, 5
ROBUST = 10.0
"""The squared error, in variances, beyond which a term loses weight."""
_RIDGE, _TURN_DAMPING, _SHIFT_DAMPING, _LOOSE = 0.004, 1.0, 0.15, 0.005
_GENERATORS = np.cross(np.eye(3)[:, None], np.eye(3)).mT
"""(3, 3, 3): a small rotation about each axis, less the identity."""
_UNIT = np.array([[-2.155, 1.134, 0.0], [-1.631, 2.238, 0.0], [-1.46, 0.0, 0.0], [0.0, 0.0, 0.0]])
"""A peptide unit's C, O, N and CA in its own frame."""
_THIRD_NEIGHBOUR_SPREAD = 3.0
"""In Å, about the median distance along one axis between CA atoms three residues apart."""


class StepStatistics(NamedTuple):
    """Of the steps that each of K nodes stands for, as (3, 4) matrices."""

    means: np.ndarray
    precisions: np.ndarray
    """(K, 12, 12)."""
    row_precisions: np.ndarray
    """(K, 4, 4): of one row of the next frame, given that row of the frame before."""

    @classmethod
    def of(cls, means: np.ndarray, covariances: np.ndarray) -> Self:
        by_row = np.einsum("kiaib->kab", covariances.reshape(-1, 3, 4, 3, 4)) / 3
        precisions = (np.linalg.inv(own + _RIDGE * np.eye(own.shape[1])) for own in (covariances, by_row))
        return cls(means.reshape(-1, 3, 4), *precisions)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the tokens say about the L residues of one structure."""

    steps: np.ndarray
    """Rows of the statistics."""
    anchors: np.ndarray
    half_widths: np.ndarray
    """Of each anchor's cell. Both are in units of the scale."""
    segment_lengths: list[int]

    @cached_property
    def own_frames(self) -> np.ndarray:
        """The frame on each residue's CA."""
        return np.arange(len(self.steps)) + np.repeat(np.arange(len(self.segment_lengths)), self.segment_lengths)

    @cached_property
    def axes(self) -> np.ndarray:
        return anchor_axes(len(self.steps))

    @cached_property
    def mixtures(self) -> np.ndarray:
        """(L, 8) each anchor's point, as weights on the columns of its two frames. See `measure_anchors`."""
        own, mixtures = self.own_frames, np.zeros((len(self.steps), 8))
        mixtures[np.diff(own, prepend=-2) == 1, :3] = _UNIT[0] / 3
        mixtures[np.diff(own, append=0) == 1, 7] = 1 / 3
        mixtures[:, 3] = 1 - mixtures[:, 7]
        return mixtures

    def coordinates(self, frames: np.ndarray) -> np.ndarray:
        """(L,) what the anchors would be for these frames, in Å."""
        own = self.own_frames
        return (np.concatenate([frames[own, self.axes], frames[own + 1, self.axes]], 1) * self.mixtures).sum(1)

    def measured(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The anchors in Å, and their variances."""
        return self.anchors * scales[self.axes], (self.half_widths * scales[self.axes]) ** 2 / 3 + 1e-3


class _Equations(NamedTuple):
    """Gauss-Newton's, for a turn and a shift of each frame."""

    diagonal: np.ndarray
    upper: np.ndarray
    sums: np.ndarray
    by_step: np.ndarray
    """(L, 12, 12) and below (L, 12): how the sums of a residue's two frames change with its step, and its anchor."""
    by_anchor: np.ndarray
    weights: np.ndarray
    """(L,) of the anchors."""

    def solved(self, sums: np.ndarray) -> np.ndarray:
        return solve_chain(self.diagonal, self.upper, sums.reshape(len(sums), 6, -1), False)[0].reshape(sums.shape)


class Solution(NamedTuple):
    frames: np.ndarray
    own_frames: np.ndarray
    trusted: np.ndarray
    """(L,) false for a token that its neighbours outvote."""
    equations: _Equations

    @property
    def atoms(self) -> np.ndarray:
        """(L, 4, 3)."""
        units = _UNIT @ self.frames[..., :3].mT + self.frames[:, None, :, 3]
        return to_pairs(units, self.own_frames)[:, 2:6]

    def response(self, forces: np.ndarray) -> np.ndarray:
        """(L, 4, 3) how far the atoms would give way to these forces on them, against the tokens' pull."""
        moves = self._moves(forces)
        shifts = np.cross(moves[:, None, :3], _UNIT) @ self.frames[..., :3].mT + moves[:, None, 3:]
        return to_pairs(shifts, self.own_frames)[:, 2:6]

    def gradients(self, d_atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the (L, 12) mean steps and the (L,) anchors in Å."""
        moves = to_pairs(self._moves(d_atoms), self.own_frames)
        return (moves[:, None] @ self.equations.by_step)[:, 0], (moves * self.equations.by_anchor).sum(1)

    def _moves(self, forces: np.ndarray) -> np.ndarray:
        forces = to_frames(np.pad(forces, ((0, 0), (2, 2), (0, 0))), self.own_frames, len(self.frames))
        torques = np.cross(_UNIT, forces @ self.frames[..., :3])
        return self.equations.solved(np.concatenate([torques, forces], -1).sum(1))


def solve(statistics: StepStatistics, evidence: Evidence, scales: np.ndarray) -> Solution:
    rows, trusted = _linear_solution(statistics, evidence, scales)
    frames = _as_frames(rows)
    for _ in range(NEWTON_ROUNDS):
        equations = _equations(statistics, evidence, scales, trusted, frames, _SHIFT_DAMPING)
        # A segment with few anchors stays where the linear solution has it.
        equations.sums[:, 3:] += _SHIFT_DAMPING * (rows[..., 3] - frames[..., 3])
        frames = _moved(frames, equations.solved(equations.sums))
    return Solution(frames, evidence.own_frames, trusted, equations)


def estimate_scales(statistics: StepStatistics, evidence: Evidence) -> np.ndarray:
    """The scales at which the anchors neither stretch nor squeeze the steps, for tokens that come without any."""
    own, axes = evidence.own_frames, evidence.axes
    if len(own) < 6:
        return np.full(3, SMALLEST_SCALE, np.float32)
    gaps = np.abs(evidence.anchors[3:] - evidence.anchors[:-3]) + evidence.half_widths[3:] / 2
    scales = _THIRD_NEIGHBOUR_SPREAD / np.array([np.median(gaps[axis::3]) for axis in range(3)])
    for _ in range(SCALE_ROUNDS):
        rows, trusted = _linear_solution(statistics, evidence, scales)
        frames = _as_frames(rows)
        for _ in range(NEWTON_ROUNDS):
            equations = _equations(statistics, evidence, scales, trusted, frames, _LOOSE)
            coordinates = evidence.coordinates(frames)
            pulls, by_scale = equations.weights * coordinates, coordinates[:, None] * np.eye(3)[axes]
            couplings = to_frames(equations.by_anchor[..., None] * by_scale[:, None], own, len(frames))
            found = equations.solved(np.concatenate([equations.sums[..., None], couplings], -1))
            # The Schur complement leaves a system in the three logarithms alone.
            reduced = np.einsum("nia,nib->ab", couplings, found)
            stiffness = np.diag(np.bincount(axes, pulls * coordinates) + 10) - reduced[:, 1:]
            stress = reduced[:, 0] - np.bincount(axes, pulls * (evidence.measured(scales)[0] - coordinates))
            growth = np.linalg.solve(stiffness, stress).clip(-0.2, 0.2)
            frames, scales = _moved(frames, found @ np.r_[1, growth]), scales * np.exp(growth)
    return on_grid(scales, np.rint)


def _linear_solution(
    statistics: StepStatistics, evidence: Evidence, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where a frame need not be a rotation, each of its rows is a linear chain of its own, with no false minimum."""
    own, axes, (values, variances) = evidence.own_frames, evidence.axes, evidence.measured(scales)
    count, starts, trusted = own[-1] + 2, own[np.diff(own, prepend=-2) > 1], np.ones(len(own), bool)
    jacobians = np.zeros((len(statistics.means), 4, 8))
    jacobians[:, :, :3], jacobians[:, 3, 3], jacobians[:, :, 4:] = -statistics.means.mT, -1, np.eye(4)
    products, mixtures = jacobians.mT @ statistics.row_precisions @ jacobians, evidence.mixtures
    for rounds_left in range(OUTLIER_ROUNDS, -1, -1):
        diagonal, upper = assemble(products[np.where(trusted, evidence.steps, UNKNOWN_STEP)], own, count)
        diagonal[starts] += np.diag([3, 3, 3, _LOOSE])
        rows, spreads, pulls = np.empty((count, 3, 4)), np.empty(len(own)), mixtures * (trusted / variances)[:, None]
        for axis in range(3):
            mine, at, believed = slice(axis, None, 3), own[axis::3], (axes == axis) & trusted
            on, above = assemble(pulls[mine, :, None] * mixtures[mine, None], at, count)
            sums = to_frames(pulls[mine, :, None] * values[mine, None, None], at, count)
            if believed.any():
                # A segment too short to have an anchor on this axis stays near those beside it.
                sums[starts, 3, 0] += _LOOSE * np.interp(starts, own[believed], values[believed])
            found, on, above = solve_chain(diagonal + on, upper + above, sums, True)
            covariances = np.block([[on[at], above[at]], [above[at].mT, on[at + 1]]])
            rows[:, axis], spreads[mine] = (
                found[..., 0],
                np.einsum("ni,nij,nj->n", mixtures[mine], covariances, mixtures[mine]),
            )
        # As if each anchor had been left out of its own estimate.
        expected = np.sqrt(np.maximum(variances + np.where(trusted, -spreads, spreads), 1e-9))
        sigmas = np.abs(values - evidence.coordinates(rows)) / expected
        suspects = np.pad(sigmas * trusted, 6)
        is_worst = sigmas >= np.max([suspects[at : at + len(own)] for at in range(0, 13, 3)], 0)
        believed = (sigmas < OUTLIER_SIGMAS) | (trusted & ~is_worst)
        if not rounds_left or (believed == trusted).all():
            break
        trusted = believed
    return rows, trusted


def _as_frames(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([best_rotations(rows[..., :3].mT.reshape(-1, 9)).reshape(-1, 3, 3), rows[..., 3:]], -1)


def _equations(
    statistics: StepStatistics,
    evidence: Evidence,
    scales: np.ndarray,
    trusted: np.ndarray,
    frames: np.ndarray,
    damping: float,
) -> _Equations:
    own, axes, (values, variances) = evidence.own_frames, evidence.axes, evidence.measured(scales)
    steps, back = np.where(trusted, evidence.steps, UNKNOWN_STEP), frames[own, :, :3].mT
    relative = frames[own + 1]
    relative[:, :, 3] -= frames[own, :, 3]
    relative = back @ relative

    mixtures, directions, misses = evidence.mixtures, np.eye(3)[axes], values - evidence.coordinates(frames)
    turns = np.cross(mixtures[:, :3], frames[own, axes, :3])
    anchors = np.hstack(
        [turns, directions * mixtures[:, 3:4], 0 * turns, directions * mixtures[:, 7:], misses[:, None]]
    )
    weights = trusted / (variances + misses**2 / ROBUST)
    by_anchor = anchors[:, :12] * weights[:, None]
    by_step, products = _products(
        relative, back.copy(), steps, statistics.means, statistics.precisions, anchors, weights
    )
    diagonal, upper = assemble(products[..., :12], own, len(frames))
    diagonal += np.diag([_TURN_DAMPING] * 3 + [damping] * 3)
    return _Equations(diagonal, upper, to_frames(products[..., 12], own, len(frames)), by_step, by_anchor, weights)


@kernel
def _products(
    relative: np.ndarray,
    back: np.ndarray,
    steps: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each residue, JᵀP of its step, and (12, 13) JᵀPJ of step and anchor, with the sums as a last column."""
    by_step, products = np.empty((len(steps), 12, 12)), np.empty((len(steps), 12, 13))
    # The thirteenth row is what the step falls short by.
    rows, weighted = np.zeros((13, 12)), np.empty((13, 12))
    for i, step in enumerate(steps):
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            for k in range(4):
                rows[a, 4 * b + k], rows[a, 4 * c + k] = relative[i, c, k], -relative[i, b, k]
                rows[12, 4 * a + k] = means[step, a, k] - relative[i, a, k]
            for k in range(3):
                rows[6 + a, 4 * k + b], rows[6 + a, 4 * k + c] = relative[i, k, c], -relative[i, k, b]
                rows[3 + a, 4 * k + 3], rows[9 + a, 4 * k + 3] = -back[i, k, a], back[i, k, a]
        precision, square = precisions[step], 0.0
        for row in range(13):
            for column in range(12):
                total = 0.0
                for k in range(12):
                    total += rows[row, k] * precision[column, k]
                weighted[row, column] = total
        for k in range(12):
            square += weighted[12, k] * rows[12, k]
        trust = 1 / np.sqrt(1 + square / ROBUST)
        for row in range(12):
            for column in range(13):
                total = 0.0
                for k in range(12):
                    total += weighted[row, k] * rows[column, k]
                products[i, row, column] = trust * total + weights[i] * anchors[i, row] * anchors[i, column]
            for k in range(12):
                by_step[i, row, k] = trust * weighted[row, k]
    return by_step, products


def _moved(frames: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each frame turns about its own axes, by Cayley's formula, and shifts along the structure's."""
    halves = moves[:, :3] / 2
    turn = np.tensordot(halves, _GENERATORS, 1)
    turn = np.eye(3) + 2 * (turn + turn @ turn) / (1 + np.square(halves).sum(-1))[:, None, None]
    return np.concatenate([frames[:, :, :3] @ turn, frames[:, :, 3:] + moves[:, 3:, None]], -1)
