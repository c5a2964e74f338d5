"""The five reconstruction losses (Equations 20 and 21).

Each is a mean squared error, as a share of what a random chain scores. Four are taken after a superposition, for which
a set of atoms is needed only through 17 sums. Those add up, so a pair of windows costs no more than one residue.
"""

from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor

from foldlab.structure.superposition import best_rotations
from foldlab.tokenizers.foldtoken.layers.graph import nearest_residues
from foldlab.tokenizers.foldtoken.packing import Packing, gather

TERMS = ("global", "fragment", "pair", "neighbour", "distance")
FRAGMENT = 7
UNIT = 0.187
"""The authors' factor, in which Equation 13's thresholds are meant."""
_ATOM_STEP = 1.559


def random_chain(length: int, generator: np.random.Generator) -> np.ndarray:
    """(L, 4, 3) from Chroma's globular prior: a random walk of atoms, drawn in to a protein's radius of gyration."""
    variance = (2.0 * length**0.4) ** 2 / 3
    moves = generator.normal(0, _ATOM_STEP, (4 * length, 3))
    moves[0] *= variance**0.5 / _ATOM_STEP
    return lfilter([1], [1, -np.sqrt(max(0, 1 - _ATOM_STEP**2 / variance))], moves, axis=0).reshape(-1, 4, 3)


def moments(model: Tensor, truth: Tensor) -> Tensor:
    """(N, 17) float64 over each residue's atoms: both sums, the products, the squares, and the count."""
    x, y = model.double(), truth.double()
    squares = (x.square() + y.square()).sum((1, 2))[:, None]
    return torch.cat([x.sum(1), y.sum(1), (x.mT @ y).flatten(1), squares, torch.full_like(squares, x.shape[1])], -1)


class _SuperposedError(torch.autograd.Function):
    """At the best rotation the error does not change with it. So the gradient needs no derivative of an eigenvector,
    and stays finite where points coincide or lie in a line."""

    @staticmethod
    def forward(context: Any, sums: Tensor) -> Tensor:
        x, y, products, squares, count = sums.split([3, 3, 9, 1, 1], -1)
        x, y = x / count, y / count
        covariances = products / count - (x[:, :, None] * y[:, None]).flatten(1)
        turns = sums.new_tensor(best_rotations(covariances.cpu().numpy())).view(-1, 3, 3).mT.contiguous()
        context.save_for_backward(x, y, turns, count)
        spread = squares[:, 0] / count[:, 0] - torch.cat([x, y], -1).square().sum(-1)
        return spread - 2 * (turns.flatten(1) * covariances).sum(-1)

    @staticmethod
    def backward(context: Any, d_error: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            raise RuntimeError("The superposed error has no second derivative.")
        x, y, turns, count = context.saved_tensors
        d_x, d_y = (turns @ y[..., None])[..., 0] - x, (x[:, None] @ turns)[:, 0] - y
        parts = [d_x, d_y, -turns.flatten(1), torch.full_like(count, 0.5), torch.zeros_like(count)]
        return torch.cat(parts, -1) * (2 * d_error[:, None] / count)


def superposed_error(sums: Tensor) -> Tensor:
    """(...) the mean squared distance in Å² after the best superposition, from (..., 17) summed moments."""
    return _SuperposedError.apply(sums.flatten(0, -2)).view(sums.shape[:-1])


def _distances(points: Tensor) -> Tensor:
    """Softened, so that points which coincide have a gradient."""
    centred = points - points.mean(0)
    squares = centred.square().sum(-1)
    return (torch.addmm(squares[:, None] + squares, centred, centred.T, alpha=-2).clamp(min=0) + 0.01).sqrt()


class Reconstruction:
    """The losses against (N, 4, 3) true atoms. Neighbours are the truth's, by the centres of the residues."""

    def __init__(self, truth: Tensor, reference: Tensor, packing: Packing, neighbours: int) -> None:
        self.truth, self.packing = truth, packing
        self.neighbours, self.mask = nearest_residues(truth.mean(1), packing, neighbours)
        self.window = packing.along(range(-(FRAGMENT // 2), FRAGMENT // 2 + 1))[0]
        self.distances = [_distances(part) for part in truth.mean(1).split(packing.lengths)]
        self.divisors = self.errors(reference) / UNIT

    def errors(self, atoms: Tensor) -> Tensor:
        """(5, B) in Å²."""
        packing, own = self.packing, moments(atoms, self.truth)
        windows = gather(own, self.window).sum(1)
        pairs = superposed_error(windows[:, None] + gather(windows, self.neighbours))
        around = (self.mask[:, None].double() @ gather(own, self.neighbours))[:, 0]
        local = [superposed_error(windows), (pairs * self.mask).sum(1) / self.mask.sum(1), superposed_error(around)]
        centres = atoms.mean(1).split(packing.lengths)
        distance = [
            (_distances(part) - true).square().mean() for part, true in zip(centres, self.distances, strict=True)
        ]
        return torch.stack(
            [superposed_error(packing.means(own)), *map(packing.means, local), torch.stack(distance)]
        ).float()

    def __call__(self, layers: list[Tensor]) -> Tensor:
        """(layers, 5, B)."""
        return torch.stack([self.errors(atoms) for atoms in layers]) / self.divisors
