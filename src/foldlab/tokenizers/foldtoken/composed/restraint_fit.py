"""Fitting a composed chain to the distance restraints that the network predicts.

A small error in one step swings all that follows, which frame passing cannot undo: it moves a residue one edge at a
time. So each edge restrains its CA distance, with a weight, and each CA is a joint with an expected angular error.
The least-squares rotations are found by conjugate gradients, whose products take linear time along a chain.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.base.kernels import kernel
from foldlab.geometry.frames import from_quaternions, rotations
from foldlab.structure.residues import CA, N
from foldlab.tokenizers.foldtoken.layers.blockgat import zeroed
from foldlab.tokenizers.foldtoken.layers.graph import Graph
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.settings import Architecture

TOLERANCE, MAX_ITERATIONS = 1e-5, 500


class RestraintFit(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.edges, self.joints = zeroed(size.edge_width, 3), zeroed(size.width, 1)

    def forward(self, atoms: Tensor, nodes: Tensor, edges: Tensor, graph: Graph, angle_errors: Tensor) -> Tensor:
        """`angle_errors` (N,) is how far each step may be off, in radians. Segments keep their starts."""
        if not angle_errors.any():
            return atoms
        changes, log_errors, trust = self.edges(edges).unbind(-1)
        # Edges err together, so each deserves less weight than its own error suggests.
        weights = (trust - 1).sigmoid() * (-8 * torch.tanh(log_errors / 4)).exp() * graph.mask
        angle_errors = angle_errors * (3 * torch.tanh(self.joints(nodes)[:, 0] / 3)).exp()
        return rotate_at_ca(
            atoms, least_squares_turns(changes, weights, angle_errors, atoms[:, CA], graph), graph.packing
        )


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


def least_squares_turns(changes: Tensor, weights: Tensor, angle_errors: Tensor, points: Tensor, graph: Graph) -> Tensor:
    """(N, 3) rotation vectors at the joints `points`, by which the (N, K) edges grow by about `changes`."""
    directions = F.normalize(gather(points, graph.neighbours) - points[:, None], dim=-1)
    wanted, *rest = (
        part.double().contiguous().numpy() for part in (changes, points, directions, weights, angle_errors)
    )
    system = _System(graph.neighbours.numpy(), (graph.packing.segment_start == graph.packing.index).numpy(), *rest)
    return changes.new_tensor(_solve(system, wanted) * system.angle_errors[:, None])


class _System(NamedTuple):
    neighbours: np.ndarray
    is_start: np.ndarray
    points: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    angle_errors: np.ndarray


@kernel
def _stretch(system: _System, scaled: np.ndarray, moves: np.ndarray, stretches: np.ndarray) -> None:
    """How much each edge grows when the joints turn by `scaled` times their angle_errors."""
    neighbours, is_start, points, directions, _, angle_errors = system
    a = b = c = x = y = z = 0.0
    for i in range(len(points)):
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
    for i in range(len(points)):
        x, y, z = moves[i, 0], moves[i, 1], moves[i, 2]
        for k in range(neighbours.shape[1]):
            j = np.uint64(neighbours[i, k])
            stretches[i, k] = (
                directions[i, k, 0] * (moves[j, 0] - x)
                + directions[i, k, 1] * (moves[j, 1] - y)
                + directions[i, k, 2] * (moves[j, 2] - z)
            )


@kernel
def _add_torques(system: _System, stretches: np.ndarray, forces: np.ndarray, out: np.ndarray) -> None:
    """The transpose of `_stretch`, on the weighted stretches."""
    neighbours, is_start, points, directions, weights, angle_errors = system
    forces[:] = 0
    for i in range(len(points)):
        x = y = z = 0.0
        for k in range(neighbours.shape[1]):
            j, tension = np.uint64(neighbours[i, k]), weights[i, k] * stretches[i, k]
            u, v, w = tension * directions[i, k, 0], tension * directions[i, k, 1], tension * directions[i, k, 2]
            forces[j, 0], forces[j, 1], forces[j, 2] = forces[j, 0] + u, forces[j, 1] + v, forces[j, 2] + w
            x, y, z = x + u, y + v, z + w
        forces[i, 0], forces[i, 1], forces[i, 2] = forces[i, 0] - x, forces[i, 1] - y, forces[i, 2] - z
    a = b = c = x = y = z = 0.0
    for i in range(len(points) - 1, -1, -1):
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
def _solve(system: _System, changes: np.ndarray) -> np.ndarray:
    """The z of (I + JᵀWJ) z = JᵀW changes, for the J of `_stretch`."""
    solution, residual, stretches = np.zeros_like(system.points), np.zeros_like(system.points), np.empty_like(changes)
    direction, product, work = np.empty_like(solution), np.empty_like(solution), np.empty_like(solution)
    _add_torques(system, changes, work, residual)
    z, r, p, q = solution.ravel(), residual.ravel(), direction.ravel(), product.ravel()
    p[:], square = r, (r * r).sum()
    enough = square * TOLERANCE**2
    for _ in range(MAX_ITERATIONS):
        if square <= enough:
            break
        q[:] = p
        _stretch(system, direction, work, stretches)
        _add_torques(system, stretches, work, product)
        rate, previous, square = square / (p * q).sum(), square, 0.0
        for at in range(len(z)):
            z[at], r[at] = z[at] + rate * p[at], r[at] - rate * q[at]
            square += r[at] ** 2
        for at in range(len(z)):
            p[at] = r[at] + square / previous * p[at]
    return solution
