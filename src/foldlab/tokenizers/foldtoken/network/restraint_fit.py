"""Fitting a composed chain to the distance restraints that the network predicts.

A small error in one step swings all that follows, which frame passing cannot undo: it moves a residue one edge at a
time. So each edge restrains its CA distance, with a weight, and each CA is a joint with an expected angular error.
The least-squares rotations are found by conjugate gradients, whose products take linear time along a chain.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.base.kernels import kernel
from foldlab.geometry.frames import from_quaternions, rotations
from foldlab.structure.residues import CA, N
from foldlab.tokenizers.foldtoken.network.blockgat import zeroed
from foldlab.tokenizers.foldtoken.network.graph import Graph
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.settings import Architecture

TOLERANCE, MAX_ITERATIONS = 1e-5, 500
TRAINING_TOLERANCE = 1e-2


class DistanceRestraints(NamedTuple):
    """(N, K) in Å: the CA distances that the edges expect, and the logarithm of how far off each may be."""

    distances: Tensor
    log_errors: Tensor
    graph: Graph


class RestraintFit(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.edges, self.joints = zeroed(size.edge_width, 3), zeroed(size.width, 1)

    def forward(
        self, atoms: Tensor, nodes: Tensor, edges: Tensor, graph: Graph, angle_errors: Tensor
    ) -> tuple[Tensor, DistanceRestraints]:
        """`angle_errors` (N,) is how far each step may be off, in radians. Segments keep their starts."""
        change, log_errors, trust = self.edges(edges).unbind(-1)
        log_errors = 4 * torch.tanh(log_errors / 4)
        lengths = (graph.other_atoms[..., CA] - graph.own_atoms[:, None, CA, :]).norm(dim=-1)
        restraints = DistanceRestraints(lengths + change, log_errors, graph)
        if not angle_errors.any():
            return atoms, restraints
        # Edges err together, so each deserves less weight than its own error suggests.
        weights = (trust - 1).sigmoid() * (-2 * log_errors.detach()).exp() * graph.mask
        points = atoms[:, CA].detach()
        offsets = gather(points, graph.neighbours) - points[:, None]
        tolerance = TRAINING_TOLERANCE if self.training else TOLERANCE
        angle_errors = angle_errors * (3 * torch.tanh(self.joints(nodes)[:, 0] / 3)).exp()
        turns = LeastSquaresRotations.apply(
            change, weights, angle_errors, points, F.normalize(offsets, dim=-1), graph, tolerance
        )
        return rotate_at_ca(atoms, turns, graph.packing), restraints


def rotate_at_ca(atoms: Tensor, turns: Tensor, packing: Packing) -> Tensor:
    """Turn all that follows each CA in its segment about that CA, by (N, 3) small rotation vectors."""
    summed = packing.running_sums(turns)
    after = rotations(from_quaternions(summed / 2, summed))
    before, following = packing.along([-1, 1])[0].unbind(1)
    centres = atoms[:, CA]
    local = torch.cat([atoms, centres[following, None]], 1) - centres[:, None]
    turned = local @ after.mT
    bonds = turned[:, -1]
    moved = centres[packing.segment_start] + packing.running_sums(bonds) - bonds
    return moved[:, None] + torch.cat([local[:, N, None] @ after[before].mT, turned[:, CA:-1]], 1)


class LeastSquaresRotations(torch.autograd.Function):
    """The gradient of a least-squares solution is another solution of the same system."""

    @staticmethod
    def forward(
        context: Any,
        changes: Tensor,
        weights: Tensor,
        angle_errors: Tensor,
        points: Tensor,
        directions: Tensor,
        graph: Graph,
        tolerance: float,
    ) -> Tensor:
        packing = graph.packing
        indices = (values.cpu().numpy() for values in (graph.neighbours, packing.segment_start == packing.index))
        context.system = _System(*indices, *map(_array, (points, directions, weights, angle_errors)))
        context.rest = np.array(packing.bounds), tolerance
        scaled, stretches = _solve(context.system, _array(changes), np.zeros(points.shape), *context.rest)
        context.scaled, context.misses = scaled, _array(changes) - stretches
        return changes.new_tensor(scaled * context.system.angle_errors[:, None])

    @staticmethod
    def backward(context: Any, d_turns: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("The least-squares solution has no second derivative.")
        system = context.system
        adjoint, stretches = _solve(
            system, np.zeros_like(system.weights), _array(d_turns) * system.angle_errors[:, None], *context.rest
        )
        d_angle_errors = 2 * (adjoint * context.scaled).sum(-1) / np.maximum(system.angle_errors, 1e-12)
        return *map(d_turns.new_tensor, (stretches * system.weights, stretches * context.misses, d_angle_errors)), *[
            None
        ] * 4


def _array(values: Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().cpu().numpy(), np.float64)


class _System(NamedTuple):
    neighbours: np.ndarray
    is_start: np.ndarray
    points: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    angle_errors: np.ndarray


@kernel
def _stretch(
    system: _System, scaled: np.ndarray, moves: np.ndarray, stretches: np.ndarray, start: int, stop: int
) -> None:
    """How much each edge grows when the joints turn by `scaled` times their angle_errors."""
    neighbours, is_start, points, directions, _, angle_errors = system
    a = b = c = x = y = z = 0.0
    for i in range(start, stop):
        if is_start[i]:
            a = b = c = x = y = z = 0.0
        else:
            u, v, w = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1], points[i, 2] - points[i - 1, 2]
            x, y, z = x + b * w - c * v, y + c * u - a * w, z + a * v - b * u
        moves[i, 0], moves[i, 1], moves[i, 2] = x, y, z
        a, b, c = (
            a + angle_errors[i] * scaled[i, 0],
            b + angle_errors[i] * scaled[i, 1],
            c + angle_errors[i] * scaled[i, 2],
        )
    for i in range(start, stop):
        x, y, z = moves[i, 0], moves[i, 1], moves[i, 2]
        for k in range(neighbours.shape[1]):
            j = np.uint64(neighbours[i, k])
            stretches[i, k] = (
                directions[i, k, 0] * (moves[j, 0] - x)
                + directions[i, k, 1] * (moves[j, 1] - y)
                + directions[i, k, 2] * (moves[j, 2] - z)
            )


@kernel
def _add_torques(
    system: _System, stretches: np.ndarray, forces: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """The transpose of `_stretch`, on the weighted stretches."""
    neighbours, is_start, points, directions, weights, angle_errors = system
    forces[start:stop] = 0
    for i in range(start, stop):
        x = y = z = 0.0
        for k in range(neighbours.shape[1]):
            j, tension = np.uint64(neighbours[i, k]), weights[i, k] * stretches[i, k]
            u, v, w = tension * directions[i, k, 0], tension * directions[i, k, 1], tension * directions[i, k, 2]
            forces[j, 0], forces[j, 1], forces[j, 2] = forces[j, 0] + u, forces[j, 1] + v, forces[j, 2] + w
            x, y, z = x + u, y + v, z + w
        forces[i, 0], forces[i, 1], forces[i, 2] = forces[i, 0] - x, forces[i, 1] - y, forces[i, 2] - z
    a = b = c = x = y = z = 0.0
    for i in range(stop - 1, start - 1, -1):
        out[i, 0], out[i, 1], out[i, 2] = (
            out[i, 0] + angle_errors[i] * a,
            out[i, 1] + angle_errors[i] * b,
            out[i, 2] + angle_errors[i] * c,
        )
        if is_start[i]:
            a = b = c = x = y = z = 0.0
        else:
            x, y, z = x + forces[i, 0], y + forces[i, 1], z + forces[i, 2]
            u, v, w = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1], points[i, 2] - points[i - 1, 2]
            a, b, c = a + v * z - w * y, b + w * x - u * z, c + u * y - v * x


@kernel
def _solve(
    system: _System, changes: np.ndarray, torques: np.ndarray, bounds: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The z of (I + JᵀWJ) z = JᵀW changes + torques, and J z, for the J of `_stretch`, a structure at a time."""
    solution, residual, stretches = np.zeros_like(torques), torques.copy(), np.empty_like(changes)
    direction, product, work = np.empty_like(torques), np.empty_like(torques), np.empty_like(torques)
    for structure in range(len(bounds) - 1):
        start, stop = bounds[structure], bounds[structure + 1]
        _add_torques(system, changes, work, residual, start, stop)
        z, r, p, q = (
            solution[start:stop].ravel(),
            residual[start:stop].ravel(),
            direction[start:stop].ravel(),
            product[start:stop].ravel(),
        )
        p[:], square = r, (r * r).sum()
        enough = square * tolerance**2
        for _ in range(MAX_ITERATIONS):
            if square <= enough:
                break
            q[:] = p
            _stretch(system, direction, work, stretches, start, stop)
            _add_torques(system, stretches, work, product, start, stop)
            rate, previous, square = square / (p * q).sum(), square, 0.0
            for at in range(len(z)):
                z[at], r[at] = z[at] + rate * p[at], r[at] - rate * q[at]
                square += r[at] ** 2
            for at in range(len(z)):
                p[at] = r[at] + square / previous * p[at]
        _stretch(system, solution, work, stretches, start, stop)
    return solution, stretches
