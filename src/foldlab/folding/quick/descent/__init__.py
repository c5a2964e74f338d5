"""A chain that suits the network's restraints and has no clashes, by descent on its torsions. It uses no labels."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foldlab.base.kernels import kernel
from foldlab.base.workers import map_threads
from foldlab.folding.quick.descent.potential import Conformation, Potential, to_angles
from foldlab.folding.quick.restraints import Restraints
from foldlab.folding.quick.settings import Descent
from foldlab.geometry.measuring import TORSIONS

MEMORY, MAX_TURN, BACKTRACKING = 10, 0.5, 0.3
START_SHARPNESS = 1.5
LONG = 384
"""In residues. A longer chain's starts share the cores, and shorter chains have a core each."""


class Stage(NamedTuple):
    steps: float
    clash: float
    """Both as shares of their settings."""
    mass: float
    """Light atoms let whole parts swing into place. Heavy ones keep the fold while clashes are undone."""


COARSE, FINE = Stage(0.4, 0, 0.002), (Stage(0.25, 0.03, 0.03), Stage(0.35, 1, 0.1))


def fold(restraints: Restraints, aatype: Tensor, settings: Descent) -> Tensor:
    """(1, L, 7, 2) torsions for a batch of one chain, on the CPU. The best of several coarse descents is refined."""
    if not settings.steps:
        return restraints.torsions()
    potential, generator = Potential(restraints, aatype, settings), torch.Generator().manual_seed(0)
    shares = (restraints.backbone.log_weights[0] * START_SHARPNESS).softmax(-1)
    drawn = (torch.multinomial(shares, 1, generator=generator).T for _ in range(settings.starts - 1))
    starts = [to_angles(restraints.torsions(own)) for own in (None, *drawn)]
    spread = partial(map_threads, threads=torch.get_num_threads()) if aatype.shape[1] > LONG else map
    ends = spread(lambda angles: _descend(potential, angles, COARSE, settings), starts)
    current = min(ends, key=lambda end: end.energy)
    for stage in FINE:
        current = _descend(potential, current.angles, stage, settings)
    angles = torch.from_numpy(current.angles).view(1, -1, TORSIONS)
    return torch.stack([angles.sin(), angles.cos()], -1).float()


def _descend(potential: Potential, angles: np.ndarray, stage: Stage, settings: Descent) -> Conformation:
    """L-BFGS, whose first guess at the curvature is the chain's inertia. SciPy's and torch's cannot take one."""
    evaluate = partial(potential.evaluate, clash=stage.clash * settings.clash)
    current, scale, rate = evaluate(angles), 1.0, None
    history, kept = np.empty((MEMORY, 2, len(angles))), 0
    for _ in range(round(stage.steps * settings.steps)):
        if rate is None:
            rest, shares = _first_loop(current.gradient, history, kept)
            direction = _second_loop(scale * potential.precondition(current, rest, stage.mass), history, kept, shares)
            rate = MAX_TURN / max(MAX_TURN, np.abs(direction).max())
        tried = evaluate(current.angles - rate * direction)
        if tried.energy >= current.energy:
            rate *= BACKTRACKING
            continue
        move, change = tried.angles - current.angles, tried.gradient - current.gradient
        if move @ change > 1e-10:
            history[kept % MEMORY], kept = (move, change), kept + 1
            scale = move @ change / (change @ potential.precondition(current, change, stage.mass))
        current, rate = tried, None
    return current


@kernel
def _first_loop(gradient: np.ndarray, history: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The first of L-BFGS's two loops, over a ring of moves and their changes of the gradient."""
    rest, shares = gradient.copy(), np.empty(MEMORY)
    for step in range(kept - 1, max(0, kept - MEMORY) - 1, -1):
        move, change = history[step % MEMORY, 0], history[step % MEMORY, 1]
        shares[step % MEMORY] = _dot(move, rest) / _dot(move, change)
        _add(rest, -shares[step % MEMORY], change)
    return rest, shares


@kernel
def _second_loop(direction: np.ndarray, history: np.ndarray, kept: int, shares: np.ndarray) -> np.ndarray:
    for step in range(max(0, kept - MEMORY), kept):
        move, change = history[step % MEMORY, 0], history[step % MEMORY, 1]
        _add(direction, shares[step % MEMORY] - _dot(change, direction) / _dot(move, change), move)
    return direction


@kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@kernel
def _add(sums: np.ndarray, factor: float, values: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at] += factor * values[at]
