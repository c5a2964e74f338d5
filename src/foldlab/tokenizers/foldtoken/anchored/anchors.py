"""Anchors: one coordinate for each residue, along the structure's own principal axes in turn."""

import numpy as np
import torch
from torch import Tensor

from foldlab.structure.residues import CA, C, O
from foldlab.tokenizers.foldtoken.packing import Packing

SMALLEST_SCALE, SCALES_PER_DOUBLING = 4.0, 4
"""A scale is half of the anchors' extent along an axis, in Å, rounded up to this grid."""
_ROUNDING = 1e-3


def principal_axes(atoms: np.ndarray) -> np.ndarray:
    """(3, 3) as columns, of the N, CA and C among (L, 4, 3) atoms. They turn with the structure."""
    centred = atoms[:, :O].reshape(-1, 3) - atoms[:, :O].mean((0, 1))
    # The ramp is uneven along the chain. It parts the equal moments of a symmetric complex, and gives each axis a way.
    ramp = np.linspace(0, 1, len(centred)) ** 1.5
    axes = np.linalg.eigh(centred.T * (1 + ramp / 4) @ centred)[1][:, ::-1]
    axes = axes * np.where(ramp @ centred @ axes < 0, -1, 1)
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    return axes


def on_grid(scales: np.ndarray, rounding: np.ufunc = np.ceil) -> np.ndarray:
    steps = rounding(SCALES_PER_DOUBLING * np.log2(np.maximum(scales / SMALLEST_SCALE, 1)))
    return (SMALLEST_SCALE * 2 ** (steps / SCALES_PER_DOUBLING)).astype(np.float32)


def anchor_axes(length: int) -> np.ndarray:
    return np.arange(length) % 3


def bounding_box(anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (3,) middle and scales of (L,) anchors in Å."""
    low, high = np.array([(own.min(), own.max()) for own in (anchors[axis % len(anchors) :: 3] for axis in range(3))]).T
    # The middle is an edge between cells, where rounding would choose the token of a lone anchor.
    return (low + high) / 2 - _ROUNDING, on_grid((high - low) / 2)


def measure_anchors(atoms: Tensor, directions: Tensor, packing: Packing) -> Tensor:
    """(N,) in Å along (N, 3) directions, of the mean of each CA, the C before it and the CA after it.

    An axis is measured at every third residue, which mistakes a helix's winding for a slow wave. The mean damps it.
    """
    residues, present = packing.along([-1, 1])
    before = torch.where(present[:, :1], atoms[residues[:, 0], C], atoms[:, CA])
    return ((before + atoms[:, CA] + atoms[residues[:, 1], CA]) * directions).sum(-1) / 3
