"""The solver's answer as the network takes it, and the solver as a differentiable function."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from foldlab.tokenizers.foldtoken.anchored.solver import Evidence, Solution


class Start(NamedTuple):
    """The solver's answer for N residues, with what it was asked. Lengths are in Å."""

    solutions: list[Solution]
    atoms: Tensor
    trusted: Tensor
    nodes: Tensor
    directions: Tensor
    """(N, 3) each anchor's axis."""
    anchors: Tensor
    half_widths: Tensor

    @property
    def uncertainty(self) -> Tensor:
        """(N, 1) about how far off each atom is along one axis."""
        return 0.2 + self.half_widths[:, None] / 2

    @classmethod
    def of(cls, solved: Sequence[tuple[Evidence, np.ndarray, Solution]], device: torch.device) -> Self:
        """From each structure's evidence, scales and solution."""
        parts = [
            (
                found.atoms,
                found.trusted,
                one.steps,
                np.eye(3)[one.axes],
                *(np.array([one.anchors, one.half_widths]) * scales[one.axes]),
            )
            for one, scales, found in solved
        ]
        columns = (torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True))
        tensors = ((column.float() if column.is_floating_point() else column).to(device) for column in columns)
        return cls([found for *_, found in solved], *tensors)

    def response(self, forces: Tensor) -> Tensor:
        """(N, 4, 3) how far the atoms give way to forces on them."""
        return _Response.apply(forces, self.solutions)

    def gradient_path(self, steps: Tensor, anchors: Tensor) -> Tensor:
        """(N, 4, 3) zeros, which carry a gradient from the atoms to the (N, 12) steps and the (N,) anchors."""
        return _GradientPath.apply(steps, anchors, self.solutions)


def _by_structure(solutions: Sequence[Solution], values: Tensor) -> Iterator[tuple[Solution, np.ndarray]]:
    parts = values.detach().double().cpu().split([len(found.trusted) for found in solutions])
    return zip(solutions, (part.numpy() for part in parts), strict=True)


class _Response(torch.autograd.Function):
    """A symmetric linear map, and so its own gradient."""

    @staticmethod
    def forward(context: Any, forces: Tensor, solutions: Sequence[Solution]) -> Tensor:
        context.solutions = solutions
        return forces.new_tensor(
            np.concatenate([found.response(own) for found, own in _by_structure(solutions, forces)])
        )

    @staticmethod
    def backward(context: Any, d_moves: Tensor) -> tuple[Tensor, None]:
        return _Response.apply(d_moves, context.solutions), None


class _GradientPath(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, steps: Tensor, anchors: Tensor, solutions: Sequence[Solution]) -> Tensor:
        context.solutions = solutions
        return steps.new_zeros(len(steps), 4, 3)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_atoms: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [found.gradients(own) for found, own in _by_structure(context.solutions, d_atoms)]
        return *(d_atoms.new_tensor(np.concatenate(column)) for column in zip(*gradients, strict=True)), None
