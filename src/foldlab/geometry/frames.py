"""Rigid frames as (..., 4, 4) matrices that take local coordinates to global ones. `a @ b` composes them."""

import torch
from torch import Tensor
from torch.nn import functional as F


def make_frames(rotations: Tensor, origins: Tensor) -> Tensor:
    """From (..., 3, 3) and (..., 3)."""
    last_row = torch.eye(4, dtype=origins.dtype, device=origins.device)[3:].expand(*origins.shape[:-1], 1, 4)
    return torch.cat([torch.cat([rotations, origins[..., None]], -1), last_row], -2)


def rotations(frames: Tensor) -> Tensor:
    return frames[..., :3, :3]


def origins(frames: Tensor) -> Tensor:
    return frames[..., :3, 3]


def from_axes(origin: Tensor, x_axis: Tensor, in_plane: Tensor) -> Tensor:
    """Gram-Schmidt on two (..., 3) directions, the second towards +y (AlphaFold2 supplement, Algorithm 21)."""
    x = F.normalize(x_axis, dim=-1)
    y = F.normalize(in_plane - (in_plane * x).sum(-1, keepdim=True) * x, dim=-1)
    return make_frames(torch.stack([x, y, torch.linalg.cross(x, y)], -1), origin)


def from_quaternions(vector_part: Tensor, origin: Tensor, real_part: Tensor | None = None) -> Tensor:
    """The rotation of the quaternion (a, b, c, d), normalised. `a` is (..., 1), and by default 1 (Algorithm 23)."""
    identity = torch.eye(3, dtype=origin.dtype, device=origin.device)
    column = vector_part[..., None, :]
    cross = torch.linalg.cross(identity.expand(*vector_part.shape, 3), column.expand(*vector_part.shape, 3))
    square = vector_part.square().sum(-1)[..., None, None]
    real = 1 if real_part is None else real_part[..., None]
    return make_frames(
        (identity * (real**2 - square) + 2 * (column.mT * column + real * cross)) / (real**2 + square), origin
    )


def turn_about_x(angles: Tensor) -> Tensor:
    """From (..., 2) unit sines and cosines (Algorithm 25)."""
    sine, cosine = angles.unbind(-1)
    zero, one = torch.zeros_like(sine), torch.ones_like(sine)
    rows = [one, zero, zero, zero, zero, cosine, -sine, zero, zero, sine, cosine, zero, zero, zero, zero, one]
    return torch.stack(rows, -1).unflatten(-1, (4, 4))


def invert(frames: Tensor) -> Tensor:
    return make_frames(rotations(frames).mT, -(origins(frames)[..., None] * rotations(frames)).sum(-2))


def to_global(frames: Tensor, points: Tensor) -> Tensor:
    """(..., P, 3) points, P to each frame."""
    return points @ rotations(frames).mT + origins(frames)[..., None, :]


def to_local(frames: Tensor, points: Tensor) -> Tensor:
    """(..., P, 3) points, P to each frame."""
    return (points - origins(frames)[..., None, :]) @ rotations(frames)


def compose_along(steps: Tensor) -> Tensor:
    """Running products of (..., L, 4, 4) frames, in log L rounds."""
    reach = 1
    while reach < steps.shape[-3]:
        steps = torch.cat([steps[..., :reach, :, :], steps[..., :-reach, :, :] @ steps[..., reach:, :, :]], -3)
        reach *= 2
    return steps
