"""The layers that find and correct wrong tokens."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from foldlab.tokenizers.foldtoken.layers.blockgat import zeroed
from foldlab.tokenizers.foldtoken.layers.windows import REACHES, STEP_FEATURES, WindowLayers, step_features
from foldlab.tokenizers.foldtoken.packing import Packing
from foldlab.tokenizers.foldtoken.paper.quantizer import SIZES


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
        self.layers = WindowLayers(STEP_FEATURES + 2, width, len(REACHES))
        self.heads = zeroed(width, 25)

    def hidden(self, steps: Tensor, sizes: Tensor, searched: Tensor, packing: Packing) -> Tensor:
        fineness = (sizes / SIZES[0]).log2() / 3.5 - 1
        return self.layers(
            torch.cat([step_features(steps), fineness[:, None], searched[:, None] * 2.0 - 1], -1), packing
        )

    def read(self, hidden: Tensor, steps: Tensor, cells: Tensor, usual_step: Tensor) -> Corrections:
        error_logits, replacement, shift = self.heads(hidden).split([1, 12, 12], -1)
        return Corrections(hidden, error_logits[:, 0] - 4, usual_step + replacement, steps + shift * cells[:, None])
