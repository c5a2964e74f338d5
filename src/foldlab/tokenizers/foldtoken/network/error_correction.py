"""Layers that read steps along the chain, and the one that finds and corrects wrong tokens."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foldlab.nn.linear import FastLinear
from foldlab.tokenizers.foldtoken.network.blockgat import zeroed
from foldlab.tokenizers.foldtoken.packing import Packing, gather
from foldlab.tokenizers.foldtoken.quantizer import SIZES
from foldlab.tokenizers.foldtoken.step_codes import POSE_WIDTH, poses

STEP_FEATURES = 12 + POSE_WIDTH + 1
_REACHES = (1, 2, 1, 4)


def step_features(steps: Tensor) -> Tensor:
    return torch.cat([steps / 2, poses(steps) * 3, torch.ones_like(steps[:, :1])], -1)


class WindowLayers(nn.Module):
    """Residual convolutions within segments, which together see up to twelve residues each way."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.reaches = _REACHES[:layers]
        self.start = FastLinear(9 * inputs, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers + 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(FastLinear(3 * width, width), nn.GELU(), FastLinear(width, width)) for _ in range(layers)
        )

    def forward(self, features: Tensor, packing: Packing) -> Tensor:
        def window(values: Tensor, offsets: range) -> Tensor:
            residues, present = packing.along(offsets)
            return gather(F.pad(values, (0, 0, 0, 1)), residues.masked_fill(~present, len(values))).flatten(1)

        hidden = self.start(window(features, range(-4, 5)))
        for reach, norm, block in zip(self.reaches, self.norms, self.blocks, strict=False):
            hidden = hidden + block(window(norm(hidden), range(-reach, reach + 1, reach)))
        return self.norms[-1](hidden)


class Corrections(NamedTuple):
    """What the error corrector makes of N tokens."""

    hidden: Tensor
    error_logits: Tensor
    """The log-odds that the token is wrong, if one in a hundred is."""
    replacement: Tensor
    """(N, 12) the step that its neighbours call for."""
    refined: Tensor
    """(N, 12) its own step, moved within its cell towards what they call for."""


class ErrorCorrector(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = WindowLayers(STEP_FEATURES + 2, width, len(_REACHES))
        self.heads = zeroed(width, 25)

    def hidden(self, steps: Tensor, sizes: Tensor, searched: Tensor, packing: Packing) -> Tensor:
        fineness = (sizes / SIZES[0]).log2() / 3.5 - 1
        return self.layers(
            torch.cat([step_features(steps), fineness[:, None], searched[:, None] * 2.0 - 1], -1), packing
        )

    def read(self, hidden: Tensor, steps: Tensor, cells: Tensor, usual_step: Tensor) -> Corrections:
        error_logits, replacement, shift = self.heads(hidden).split([1, 12, 12], -1)
        return Corrections(hidden, error_logits[:, 0] - 4, usual_step + replacement, steps + shift * cells[:, None])
