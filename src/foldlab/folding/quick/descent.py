"""A chain that suits the network's own beliefs and has no clashes, by descent on its torsions. It uses no labels."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foldlab.folding.quick.beliefs import Beliefs
from foldlab.folding.quick.landscape import Landscape, Point, to_angles
from foldlab.folding.quick.settings import Descent
from foldlab.geometry.measuring import TORSIONS

MEMORY, MAX_TURN, RETREAT = 10, 0.5, 0.3
START_SHARPNESS = 1.5


class Stage(NamedTuple):
    steps: float
    clash: float
    """Both as shares of their settings."""
    mass: float
    """Light atoms let whole parts swing into place. Heavy ones keep the fold while clashes are undone."""


COARSE, FINE = Stage(0.4, 0, 0.002), (Stage(0.25, 0.03, 0.03), Stage(0.35, 1, 0.1))


def fold(beliefs: Beliefs, aatype: Tensor, settings: Descent) -> Tensor:
    """(1, L, 7, 2) torsions for a batch of one chain, on the CPU. The best of several coarse descents is refined."""
    if not settings.steps:
        return beliefs.torsions()
    landscape, generator = Landscape(beliefs, aatype, settings), torch.Generator().manual_seed(0)
    shares = (beliefs.backbone.log_weights[0] * START_SHARPNESS).softmax(-1)
    drawn = (torch.multinomial(shares, 1, generator=generator).T for _ in range(settings.starts - 1))
    ends = (_descend(landscape, to_angles(beliefs.torsions(own)), COARSE, settings) for own in (None, *drawn))
    point = min(ends, key=lambda end: end.energy)
    for stage in FINE:
        point = _descend(landscape, point.angles, stage, settings)
    angles = torch.from_numpy(point.angles).view(1, -1, TORSIONS)
    return torch.stack([angles.sin(), angles.cos()], -1).float()


def _descend(landscape: Landscape, angles: np.ndarray, stage: Stage, settings: Descent) -> Point:
    """L-BFGS, whose first guess at the curvature is the chain's inertia. SciPy's and torch's cannot take one."""
    at = partial(landscape.at, clash=stage.clash * settings.clash)
    point, history, scale, rate = at(angles), deque[tuple[np.ndarray, np.ndarray]](maxlen=MEMORY), 1.0, None
    for _ in range(round(stage.steps * settings.steps)):
        if rate is None:
            direction = _direction(point.gradient, history, partial(landscape.response, point, mass=stage.mass), scale)
            rate = MAX_TURN / max(MAX_TURN, np.abs(direction).max())
        tried = at(point.angles - rate * direction)
        if tried.energy >= point.energy:
            rate *= RETREAT
            continue
        move, change = tried.angles - point.angles, tried.gradient - point.gradient
        if move @ change > 1e-10:
            history.append((move, change))
            scale = move @ change / (change @ landscape.response(point, change, stage.mass))
        point, rate = tried, None
    return point


def _direction(
    gradient: np.ndarray,
    history: deque[tuple[np.ndarray, np.ndarray]],
    guess: Callable[[np.ndarray], np.ndarray],
    scale: float,
) -> np.ndarray:
    shares = []
    for move, change in reversed(history):
        shares.append(move @ gradient / (move @ change))
        gradient = gradient - shares[-1] * change
    direction = scale * guess(gradient)
    for move, change in history:
        direction += move * (shares.pop() - change @ direction / (move @ change))
    return direction
