"""Layers that read along the chain."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.geometry.frames import from_axes, origins, rotations
from foldlab.nn.linear import FastLinear
from foldlab.tokenizers.foldtoken.packing import Packing

POSE_WIDTH = 12
STEP_FEATURES = 12 + POSE_WIDTH + 1
SHIFT_WEIGHT = 0.1
"""Per Å, against a rotation's entries. A step's turn swings the whole chain, and its shift does not."""
REACHES = (1, 2, 1, 4)


def step_frames(steps: Tensor) -> Tensor:
    """(..., 4, 4) the frames that (..., 12) steps lead to."""
    carbon, _, nitrogen, alpha = steps.unflatten(-1, (4, 3)).unbind(-2)
    return from_axes(alpha, alpha - nitrogen, carbon - nitrogen)


def poses(steps: Tensor) -> Tensor:
    """(..., 12) unit vectors, whose cosines tell how alike those frames are."""
    frames = step_frames(steps)
    return F.normalize(torch.cat([rotations(frames).flatten(-2), origins(frames) * SHIFT_WEIGHT], -1), dim=-1)


def step_features(steps: Tensor) -> Tensor:
    return torch.cat([steps / 2, poses(steps) * 3, torch.ones_like(steps[:, :1])], -1)


class WindowLayers(nn.Module):
    """Residual convolutions within segments, which together see up to twelve residues each way."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.reaches = REACHES[:layers]
        self.start = FastLinear(9 * inputs, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers + 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(FastLinear(3 * width, width), nn.GELU(), FastLinear(width, width)) for _ in range(layers)
        )

    def forward(self, features: Tensor, packing: Packing) -> Tensor:
        hidden = self.start(packing.window(features, 4).flatten(1))
        for reach, norm, block in zip(self.reaches, self.norms, self.blocks, strict=False):
            hidden = hidden + block(packing.window(norm(hidden), reach, reach).flatten(1))
        return self.norms[-1](hidden)
